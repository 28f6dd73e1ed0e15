import pickle

import pytest

from t2t_guard import BadIdError, guard_embeddings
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
