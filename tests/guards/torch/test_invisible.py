"""Whatever works on a model gives the same losses guarded. Bad data still stops it, or a warning says not."""

import copy
import functools
import io
import pickle

import pytest

from t2t_guard import BadIdError, guard_embeddings
from tests.support.installed import import_or_skip, needs_torch

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")
accelerate = import_or_skip("accelerate")
peft = import_or_skip("peft")

pytestmark = pytest.mark.filterwarnings("error:t2t_guard")
before_and_after = pytest.mark.parametrize("guard", ["before", "after"])

WORDS = ["<pad>", "<eos>", *"abcdefgh"]
IDS = torch.tensor([[5, 6, 7], [4, 5, 9]])
SMALL = {"vocab_size": len(WORDS), "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "OPTForCausalLM": {"ffn_dim": 8, "word_embed_proj_dim": 8, "num_hidden_layers": 2, "layerdrop": 0.5},
    "LlamaForCausalLM": {"intermediate_size": 8},
    "BertForMaskedLM": {"intermediate_size": 8},
}


def build(name="LlamaForCausalLM"):
    torch.manual_seed(0)
    model_class = getattr(transformers, name)
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    return model_class(model_class.config_class(**{**SMALL, **tokens, **MODELS[name]}, use_cache=False))


def saved(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def with_compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


OPERATIONS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "save": saved,
    "compile": functools.partial(torch.compile, backend="aot_eager", fullgraph=True),
    "compile forward": with_compiled_forward,
    "compile_regions": functools.partial(accelerate.utils.compile_regions, backend="eager"),
}


@before_and_after
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation_gives_the_same_loss_and_keeps_the_guard(operation, guard):
    """OPT has a plain table, one that must be watched, and dropout that goes by its own `training`."""
    expected, model = build("OPTForCausalLM").eval()(IDS, labels=IDS).loss, build("OPTForCausalLM")
    if guard == "before":
        guard_embeddings(model)
    model = OPERATIONS[operation](model).eval()
    if guard == "after":
        guard_embeddings(model)
    torch.testing.assert_close(model(IDS, labels=IDS).loss, expected)
    with pytest.raises(BadIdError, match=r"embed_tokens input\[1,2\] = 10 "):
        model(IDS + 1, labels=IDS)
    with pytest.raises(BadIdError, match=r"labels\[1,2\] = 10 "):
        model(IDS, labels=IDS + 1)


def test_shallow_copy_runs_its_own_parts():
    model = build()
    guard_embeddings(model)
    twin = copy.copy(model)
    twin._modules = {**model._modules, "lm_head": torch.nn.Linear(8, 3)}
    assert twin(IDS).logits.shape[-1] == 3


def test_guarded_models_of_one_shape_share_their_compiled_code():
    """Or a sweep would soon reach Dynamo's limit on compilations."""
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    for _ in range(2):
        model = build("OPTForCausalLM").eval()
        guard_embeddings(model)
        for _ in range(2):
            torch.compile(model, backend=backend, fullgraph=True)(IDS, labels=IDS)
    assert len(graphs) == 1


def test_compiled_regions_do_run():
    model, graphs = build("OPTForCausalLM"), []
    guard_embeddings(model)
    accelerate.utils.compile_regions(model, backend=lambda graph, _: graphs.append(graph) or graph).eval()(IDS)
    assert any("scaled_dot_product_attention" in graph.code for graph in graphs)


@pytest.mark.parametrize(
    "name, strict",
    [
        ("LlamaForCausalLM", False),
        ("BertForMaskedLM", False),
        pytest.param("OPTForCausalLM", True, marks=needs_torch(2, 13)),
    ],
)
def test_export_gives_the_same_loss_and_warns_that_it_is_unchecked(name, strict):
    model = build(name).eval()
    expected = model(IDS, labels=IDS).loss
    guard_embeddings(model)
    with pytest.warns(UserWarning, match="exported graph does not check"):
        program = torch.export.export(model, (IDS,), {"labels": IDS}, strict=strict)
    assert "t2t_guard" not in program.graph_module.code
    torch.testing.assert_close(program.module()(IDS, labels=IDS).loss, expected)


def tokenizer():
    tokenizers = import_or_skip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate([*WORDS, "new"])}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<eos>")


def make_trainer(kind, model, last, folder, lora=False, **options):
    """`last` ends each example: a label for the first two kinds, and a word for the others."""
    options.update(output_dir=str(folder), per_device_train_batch_size=2, max_steps=2, logging_steps=1, use_cpu=True)
    options.update(report_to=[], save_strategy="no", disable_tqdm=True, learning_rate=0.1)
    rows = [{"input_ids": [2, 3, first, 5], "labels": [2, 3, first, last]} for first in (4, 6)]
    if kind == "Trainer":
        return transformers.Trainer(model, transformers.TrainingArguments(**options), train_dataset=rows)
    trl, datasets = import_or_skip("trl"), import_or_skip("datasets")
    if kind == "DPO":
        rows = [{"prompt": "a b", "chosen": f" {first} {last}", "rejected": " h g"} for first in "cd"]
    elif kind == "KTO":
        rows = [{"prompt": "a b", "completion": f" {first} {last}", "label": first == "c"} for first in "cd"]
    return getattr(trl, f"{kind}Trainer")(
        model,
        args=getattr(trl, f"{kind}Config")(bf16=False, **options),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer(),
        peft_config=peft.LoraConfig(task_type="CAUSAL_LM", r=2) if lora else None,
        **({} if kind == "SFT" else {"ref_model": build()}),
    )


def train(kind, guard, last, folder, **options):
    model = build()
    if guard == "before":
        guard_embeddings(model)
    trainer = make_trainer(kind, model, last, folder, **options)
    if guard == "after":
        guard_embeddings(trainer.model)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_trainer_that_keeps_the_labels_from_the_model_is_named_as_unchecked(tmp_path):
    with pytest.warns(UserWarning, match="labels are not checked: with label_smoothing_factor"):
        losses = train("Trainer", "before", 9, tmp_path, label_smoothing_factor=0.1)
    assert losses == train("Trainer", None, 9, tmp_path, label_smoothing_factor=0.1)


UNGUARDED_LOSSES = {}
BAD_LABELS = {-1: r"labels\[0,3\] = -1 ", 60000: r"labels\[0,3\] = 60000 "}
BAD_WORD = {"new": r"= 10 is not in \[0, 10\)"}
COMPILED = {"torch_compile": True, "torch_compile_backend": "eager"}


@before_and_after
@pytest.mark.parametrize(
    "kind, options, good, bad",
    [
        ("Trainer", {}, 9, BAD_LABELS),
        ("SFT", {}, 9, BAD_LABELS),
        ("SFT", {"lora": True}, 9, {-1: BAD_LABELS[-1]}),
        ("SFT", COMPILED, 9, {-1: BAD_LABELS[-1]}),
        ("DPO", {}, "e", BAD_WORD),
        ("KTO", {}, "e", BAD_WORD),
    ],
    ids=["Trainer", "SFT", "SFT with LoRA", "SFT compiled", "DPO", "KTO"],
)
def test_trainer_gives_the_same_losses_and_stops_on_bad_data(tmp_path, kind, options, good, bad, guard):
    losses = train(kind, guard, good, tmp_path, **options)
    assert len(losses) == 2
    if (kind, *options) not in UNGUARDED_LOSSES:
        UNGUARDED_LOSSES[(kind, *options)] = train(kind, None, good, tmp_path, **options)
    assert losses == UNGUARDED_LOSSES[(kind, *options)]
    for last, message in bad.items():
        with pytest.raises(BadIdError, match=message):
            train(kind, guard, last, tmp_path, **options)
