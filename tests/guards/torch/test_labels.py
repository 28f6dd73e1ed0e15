import pickle

import pytest

from t2t_guard import BadIdError, guard_embeddings, guard_loss
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")

pytestmark = pytest.mark.filterwarnings("error:t2t_guard")

IDS = torch.tensor([[5, 6, 7], [4, 5, 6]])
SMALL = {"vocab_size": 10, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def build(name, **options):
    model_class = getattr(transformers, name)
    return model_class(model_class.config_class(**{**SMALL, "pad_token_id": 0, **options})).eval()


def guarded(model):
    guard_embeddings(model)
    return model


@pytest.mark.parametrize(
    "name, ids, shape, width",
    [
        ("BertForSequenceClassification", IDS, (2,), 3),
        ("LlamaForSequenceClassification", IDS, (2,), 3),
        ("BertForTokenClassification", IDS, (2, 3), 3),
        ("BertForMultipleChoice", IDS.expand(4, 2, 3).contiguous(), (4,), 2),
        ("BertForNextSentencePrediction", IDS, (2,), 2),
        ("BertForMaskedLM", IDS, (2, 3), 10),
        ("GPT2LMHeadModel", IDS, (2, 3), 10),
        ("LlamaForCausalLM", IDS, (2, 3), 10),
        ("T5ForConditionalGeneration", IDS, (2, 3), 10),
    ],
)
def test_last_label_passes_with_the_same_loss_and_the_next_is_named(name, ids, shape, width):
    model = build(name, num_labels=3, decoder_start_token_id=0)
    labels = torch.full(shape, width - 1)
    labels[0] = -100
    expected = model(input_ids=ids, labels=labels).loss
    assert torch.equal(guarded(model)(input_ids=ids, labels=labels).loss, expected)
    labels[1] = width
    for each in (model, pickle.loads(pickle.dumps(guarded(build(name, num_labels=3))))):
        with pytest.raises(BadIdError, match=rf"{name} labels\[1(,0)?\] = {width} is not in \[0, {width}\)"):
            each(input_ids=ids, labels=labels)


def test_classes_from_one_are_diagnosed_but_an_added_token_is_not_taken_for_them():
    with pytest.raises(BadIdError, match=r"predicts 3 classes\)\.\n.*subtract 1"):
        guarded(build("BertForSequenceClassification", num_labels=3))(IDS, labels=torch.tensor([1, 3]))
    model = guarded(build("LlamaForCausalLM"))
    with pytest.raises(BadIdError, match=r"predicts 10 tokens\)\.\n.*resize_token_embeddings"):
        model(IDS, labels=IDS + 3)
    model.resize_token_embeddings(11, mean_resizing=False)
    assert model(IDS, labels=IDS + 3).loss.isfinite()


def test_image_classifier_without_a_table_has_its_labels_checked():
    model = guarded(build("ViTForImageClassification", image_size=4, patch_size=2))
    with pytest.raises(BadIdError, match=r"labels\[0\] = 2 "):
        model(torch.zeros(1, 3, 4, 4), labels=torch.tensor([2]))


@pytest.mark.parametrize(
    "options, labels",
    [
        ({"num_labels": 1}, [-3.5, 80.0]),
        ({"num_labels": 1}, [-3, 80]),
        ({"num_labels": 2, "problem_type": "regression"}, [[-3, 80], [1, 2]]),
        ({"num_labels": 2}, [[0.3, 0.7], [1.0, 1.0]]),
    ],
)
def test_regression_and_soft_labels_pass(options, labels):
    model = guarded(build("BertForSequenceClassification", **options))
    assert model(IDS, labels=torch.tensor(labels)).loss.isfinite()


def test_head_that_was_replaced_by_hand_is_followed():
    model = guarded(build("BertForSequenceClassification"))
    model.classifier, model.num_labels = torch.nn.Linear(8, 5), 5
    assert model(IDS, labels=torch.tensor([0, 4])).loss.isfinite()
    with pytest.raises(BadIdError, match="predicts 5 classes"):
        model(IDS, labels=torch.tensor([0, 5]))


def test_ignore_index_of_the_call_is_honoured():
    labels = torch.tensor([[5, -1, 7], [4, 5, 6]])
    assert guarded(build("LlamaForCausalLM"))(IDS, labels=labels, ignore_index=-1).loss.isfinite()


def test_model_with_a_loss_of_its_own_is_named_as_unchecked_and_raises_no_alarm():
    class Tagger(transformers.BertForTokenClassification):
        def forward(self, input_ids, labels):
            logits = super().forward(input_ids).logits
            return torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, ignore_index=-1)

    with pytest.warns(UserWarning, match="Tagger labels are not checked.*guard_loss"):
        guarded(Tagger(transformers.BertConfig(**SMALL)))(IDS, torch.tensor([[0, 1, -1]] * 2))


def test_language_model_with_a_marker_of_its_own_runs_and_guard_loss_checks_what_reaches_its_loss():
    class MarkedForCausalLM(transformers.LlamaForCausalLM):
        def forward(self, input_ids, labels):
            return super().forward(input_ids, labels=labels.masked_fill(labels == -101, -100))

    model, labels = guarded(MarkedForCausalLM(transformers.LlamaConfig(**SMALL))), torch.tensor([[5, -101, 7]] * 2)
    with pytest.warns(UserWarning, match=r"labels are not checked.*guard_loss\(model\)"):
        assert model(IDS, labels=labels).loss.isfinite()
    assert guard_loss(model)(IDS, labels=labels).loss.isfinite()
    with pytest.raises(BadIdError, match=r"= 10 is not in \[0, 10\)"):
        model(IDS, labels=IDS + 3)


def test_subclass_that_hands_its_labels_on_is_checked():
    class LoggedForCausalLM(transformers.LlamaForCausalLM):
        def forward(self, input_ids, labels=None):
            return super().forward(input_ids, labels=labels if labels is None else labels.to(self.device))

    with pytest.raises(BadIdError, match=r"LoggedForCausalLM labels\[0,2\] = 10 "):
        guarded(LoggedForCausalLM(transformers.LlamaConfig(**SMALL)))(IDS, IDS + 3)


def test_csm_trains_with_its_own_marker():
    sizes = {**SMALL, "num_key_value_heads": 2, "num_codebooks": 2}
    codec = {"model_type": "mimi", "num_quantizers": 2, "codebook_size": 8, "codebook_dim": 8, "num_filters": 2}
    codec.update(SMALL, num_key_value_heads=2, vector_quantization_hidden_dimension=8, upsample_groups=8)
    config = transformers.CsmConfig(
        **sizes,
        text_vocab_size=30,
        audio_token_id=20,
        audio_eos_token_id=21,
        pad_token_id=0,
        codebook_pad_token_id=9,
        depth_decoder_config={**sizes, "backbone_hidden_size": 8},
        codec_config=codec,
    )
    model = transformers.CsmForConditionalGeneration(config).eval()
    batch = {
        "input_ids": torch.tensor([[5, 20, 20, 21]]),
        "labels": torch.tensor([[-100, -101, 20, 21]]),
        "input_values": torch.rand(1, 1, 3840),
        "input_values_cutoffs": torch.tensor([[3840]]),
    }
    expected = model(**batch).loss
    with pytest.warns(UserWarning, match="Csm.* labels are not checked"):
        assert torch.equal(guarded(model)(**batch).loss, expected)


def test_deberta_ignores_any_negative_label_but_none_past_its_classes():
    model = guarded(build("DebertaV2ForSequenceClassification", num_labels=3, pooler_hidden_size=8))
    assert model(IDS, labels=torch.tensor([-1, 2])).loss.isfinite()
    with pytest.raises(BadIdError, match=r"labels\[1\] = 3 "):
        model(IDS, labels=torch.tensor([-1, 3]))


def test_shift_labels_are_checked():
    model = guarded(build("LlamaForCausalLM"))
    assert model(IDS, labels=IDS, shift_labels=IDS + 2).loss.isfinite()
    with pytest.raises(BadIdError, match=r"LlamaForCausalLM shift_labels\[0,2\] = 10 "):
        model(IDS, labels=IDS, shift_labels=IDS + 3)


@pytest.mark.parametrize("name", ["BertForQuestionAnswering", "LlamaForQuestionAnswering"])
@pytest.mark.parametrize("argument", ["start_positions", "end_positions"])
def test_answer_must_lie_inside_the_input(name, argument):
    model, answers = build(name), dict.fromkeys(["start_positions", "end_positions"], torch.tensor([-1, 2]))
    expected = model(IDS, **answers).loss
    assert torch.equal(guarded(model)(IDS, **answers).loss, expected)
    with pytest.raises(BadIdError, match=rf"{argument}\[1\] = 3 is not in \[0, 3\) \(the input has 3 tokens\)"):
        model(IDS, **{**answers, argument: torch.tensor([0, 3])})


def test_labels_far_past_the_head_are_not_first_told_to_resize():
    with pytest.raises(BadIdError, match=r"\nThe ids reach 7000, far past the end"):
        guarded(build("LlamaForCausalLM"))(IDS, labels=IDS * 1000)


def test_direct_call_of_forward_is_checked_and_a_compiled_one_is_named_as_unchecked():
    model = guarded(build("LlamaForCausalLM"))
    with pytest.warns(UserWarning, match="labels of LlamaForCausalLM are not checked: it was compiled without"):
        torch.compile(model.forward, backend="eager")(IDS, labels=IDS)
    for _ in range(2):
        assert model(IDS, labels=IDS).loss == model.forward(IDS, labels=IDS).loss
        with pytest.raises(BadIdError, match=r"labels\[0,2\] = 10 "):
            model.forward(IDS, labels=IDS + 3)


def test_later_hook_that_mends_the_labels_stops_no_run():
    model = guarded(build("LlamaForCausalLM"))
    model.register_forward_pre_hook(
        lambda _, args, kwargs: (args, {"labels": kwargs["labels"].abs()}), with_kwargs=True
    )
    with pytest.warns(UserWarning, match="A later hook may mend"):
        model(IDS, labels=-IDS)
    assert model(IDS, labels=-IDS).loss.isfinite()
    with pytest.raises(BadIdError, match=r"labels\[0,2\] = 10 "):
        model(IDS, labels=-IDS - 3)


def test_batch_with_no_label_left_warns():
    with pytest.warns(UserWarning, match="LlamaForCausalLM labels holds only the ignored -100"):
        guarded(build("LlamaForCausalLM"))(IDS, labels=torch.full_like(IDS, -100))


def test_compiled_model_checks_its_labels_in_one_graph():
    model = guarded(build("BertForTokenClassification"))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(IDS, labels=IDS % 2).loss, model(IDS, labels=IDS % 2).loss)
    with pytest.raises(BadIdError, match=r"labels\[0,0\] = 5 "):
        compiled(IDS, labels=IDS)


def test_guarded_model_generates_the_same_text():
    model = build("LlamaForCausalLM")
    expected = model.generate(IDS, max_new_tokens=3, do_sample=False)
    assert torch.equal(guarded(model).generate(IDS, max_new_tokens=3, do_sample=False), expected)
