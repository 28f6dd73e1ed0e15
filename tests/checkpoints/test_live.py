"""A model in memory says what its saved folder says."""

import contextlib
import json

import pytest

from t2t_guard import audit
from t2t_guard.checkpoints import blank_frozen_rows, model_of, read_model
from t2t_guard.errors import AuditError
from tests.checkpoints.samples import facts, refusal
from tests.checkpoints.test_architectures import BY_SEQUENCE, BY_TOKEN, CAUSAL, CLASSES, MASKED, SEQ2SEQ, WORDS, build
from tests.support import records
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")
peft = import_or_skip("peft")
pytestmark = pytest.mark.filterwarnings("ignore")


def llama(head=CAUSAL, **settings):
    torch.manual_seed(0)
    return build(head, "llama", settings)


def lora(model, **settings):
    return peft.get_peft_model(model, peft.LoraConfig(**{"target_modules": ["q_proj"], "r": 2, **settings}))


@pytest.mark.parametrize(
    ("head", "kind", "task"),
    [
        (CAUSAL, "llama", "causal_lm"),
        (CAUSAL, "gpt2", "causal_lm"),
        (MASKED, "bert", "masked_lm"),
        (SEQ2SEQ, "t5", "seq2seq"),
        (SEQ2SEQ, "marian", "seq2seq"),
        ("AutoModelForSpeechSeq2Seq", "whisper", "seq2seq"),
        (BY_TOKEN, "roberta", "token_classification"),
        (BY_SEQUENCE, "bart", "sequence_classification"),
        ("AutoModelForQuestionAnswering", "bert", "question_answering"),
        ("AutoModelForMultipleChoice", "bert", "multiple_choice"),
        ("AutoModel", "t5", None),
    ],
)
def test_the_task_is_that_of_the_models_class(tmp_path, head, kind, task):
    model = build(head, kind, {})
    model.config.architectures = ["BertForMaskedLM"]  # As after loading other weights into this class.
    assert model_of(model).task == task
    model.save_pretrained(tmp_path)
    assert read_model(str(tmp_path)).task == read_model(str(tmp_path / "config.json")).task == task


def test_wrappers_and_the_meta_device_change_nothing(tmp_path):
    expected = model_of(llama())
    with torch.device("meta"):
        assert model_of(llama()) == expected
    partly_compiled = llama()
    partly_compiled.model = torch.compile(partly_compiled.model, backend="eager")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        parallel = torch.nn.parallel.DistributedDataParallel(lora(llama(), target_modules=["embed_tokens", "lm_head"]))
        for wrapped in (partly_compiled, torch.nn.DataParallel(llama()), torch.compile(parallel, backend="eager")):
            assert model_of(wrapped) == expected
        sharded = torch.distributed.fsdp.fully_shard(llama())
        assert facts(model_of(sharded)) == facts(expected)
        assert blank_frozen_rows(sharded.requires_grad_(False)) == ()
    finally:
        torch.distributed.destroy_process_group()


def test_the_weight_outranks_the_layers_own_size_unless_it_is_packed_or_one_ranks_part():
    model = torch.nn.ModuleDict({"tok_emb": torch.nn.Embedding(11, 4)})
    model["tok_emb"].weight = torch.nn.Parameter(torch.zeros(7, 4))
    assert model_of(model).tables[0].rows == 7
    model["tok_emb"].weight.tensor_model_parallel = True
    assert model_of(model).tables[0].rows == 11
    model["tok_emb"].weight = torch.nn.Parameter(torch.zeros(22, 1))
    assert model_of(model).tables[0].rows == 11


def test_a_quantized_table_and_head_keep_their_rows(tmp_path):
    model = torch.nn.ModuleDict({"tok_emb": torch.nn.Embedding(11, 4), "classifier": torch.nn.Linear(4, 3)})
    how = {"tok_emb": torch.ao.quantization.float_qparams_weight_only_qconfig}
    how["classifier"] = torch.ao.quantization.default_dynamic_qconfig
    quantized = torch.ao.quantization.quantize_dynamic(model, how)
    torch.save(quantized.state_dict(), tmp_path / "m.pt")
    assert facts(model_of(quantized)) == facts(read_model(str(tmp_path))) == facts(model_of(model))


@pytest.mark.parametrize(("model", "cause"), [("gpt2", "is a str, not"), (torch.nn.LazyLinear(3), "no matrix")])
def test_what_is_no_model_gets_one_line(model, cause):
    with pytest.raises(AuditError, match=cause):
        model_of(model)


def status(tmp_path, checkpoint, **example):
    return audit(records.write(tmp_path / "train.tfrecord", [example]), checkpoint=checkpoint).status


@pytest.mark.parametrize("base_files", [["model.safetensors", "config.json"], ["config.json"]])
def test_an_adapter_has_its_bases_tables_but_for_those_that_it_holds(tmp_path, base_files):
    llama().save_pretrained(tmp_path / "base")
    plain = lora(transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base"), task_type="CAUSAL_LM")
    resized = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    resized.resize_token_embeddings(WORDS + 2)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", num_labels=CLASSES)
    adapters = {"plain": plain, "resized": lora(resized), "classifier": lora(classifier, task_type="SEQ_CLS")}
    if "model.safetensors" not in base_files:
        (tmp_path / "base/model.safetensors").unlink()
    for name, adapter in adapters.items():
        adapter.save_pretrained(tmp_path / name)
        for path in (tmp_path / name, tmp_path / name / "adapter_model.safetensors"):
            assert facts(read_model(str(path))) == facts(model_of(adapter))
    assert status(tmp_path, tmp_path / "plain", input_ids=[5, WORDS - 1]) == "clean"
    assert status(tmp_path, tmp_path / "plain", input_ids=[5, WORDS]) == "faulty"
    assert status(tmp_path, tmp_path / "resized", input_ids=[5, WORDS + 1]) == "clean"
    assert status(tmp_path, tmp_path / "classifier", input_ids=[5, 6], label=[CLASSES]) == "faulty"


@pytest.mark.parametrize("base", ["gone/model", "memory://base", None])
def test_an_adapter_whose_base_is_not_here_asks_for_it(tmp_path, base):
    lora(llama()).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "adapter_config.json").read_text())
    (tmp_path / "adapter_config.json").write_text(json.dumps({**config, "base_model_name_or_path": base}))
    assert "pass the base model" in refusal(tmp_path) and (base or "not named") in refusal(tmp_path)
    (tmp_path / "adapter_config.json").unlink()
    assert "no matrix that could be a table" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (None, ()),
        ({}, (97, 98, 99)),
        ({"modules_to_save": ["embed_tokens"]}, ()),
        ({"target_modules": ["embed_tokens"]}, ()),
        ({"trainable_token_indices": [98]}, (97, 99)),
    ],
)
def test_blank_rows_are_those_that_a_step_of_training_leaves_blank(settings, expected):
    model = llama(pad_token_id=3).to(torch.bfloat16)
    model.get_input_embeddings().weight.data[97:] *= 1e-19
    model = model if settings is None else lora(model, **settings)
    assert blank_frozen_rows(model) == expected

    ids = torch.arange(WORDS - 1, 90, -1)[None]
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr=0.1)
    model(input_ids=ids, labels=ids.roll(1)).loss.backward()
    optimizer.step()
    peaks = model.get_input_embeddings()(ids)[0].abs().amax(1)
    assert tuple(sorted(ids[0][peaks < 1e-9].tolist())) == expected


def test_no_row_is_called_blank_in_word_vectors_or_on_the_meta_device():
    vectors = torch.nn.Embedding.from_pretrained(torch.ones(9, 4).index_fill(0, torch.tensor([1]), 0))
    assert blank_frozen_rows(torch.nn.ModuleDict({"embedding": vectors})) == ()
    assert blank_frozen_rows(llama().to("meta").requires_grad_(False)) == ()


@pytest.mark.parametrize(
    ("kind", "tower", "settings"),
    [
        ("llava", "clip_vision_model", {}),
        ("llava", "clip_vision_model", {"vision_feature_select_strategy": "full"}),
        ("llava", "siglip_vision_model", {}),
        ("llava", "siglip_vision_model", {"vision_feature_select_strategy": "full"}),
        ("paligemma", "siglip_vision_model", {"projection_dim": 8}),
        ("gemma3", "siglip_vision_model", {"mm_tokens_per_image": 4}),
    ],
)
def test_an_image_takes_as_many_placeholders_as_the_model_accepts(kind, tower, settings):
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = {**small, "num_key_value_heads": 1, "head_dim": 8, "vocab_size": WORDS}
    vision = {**small, "model_type": tower, "image_size": 16, "patch_size": 4}
    parts = {"text_config": text, "vision_config": vision, "image_token_index": 9}
    model = transformers.AutoModelForImageTextToText.from_config(
        transformers.AutoConfig.for_model(kind, **parts, **settings)
    )
    described = model_of(model.eval())
    assert (described.task, described.placeholder_ids) == ("causal_lm", {"image": 9})

    def run(count):
        model(input_ids=torch.tensor([[5, *[9] * count, 6]]), pixel_values=torch.zeros(1, 3, 16, 16))

    run(described.tokens_per_image)
    with pytest.raises(ValueError, match="do not match"):
        run(described.tokens_per_image + 1)

    model.config.image_token_index = WORDS
    past_the_table = torch.tensor([[5, *[WORDS] * described.tokens_per_image, 6]])
    with contextlib.nullcontext() if described.swaps_placeholders else pytest.raises(IndexError):
        model(input_ids=past_the_table, pixel_values=torch.zeros(1, 3, 16, 16))
