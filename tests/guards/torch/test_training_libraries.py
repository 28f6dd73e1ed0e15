"""The guard under accelerate, PEFT and the Trainer, which all rebuild parts of a model."""

import pytest

from t2t_guard import BadIdError, guard_embeddings
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")
accelerate = import_or_skip("accelerate")
peft = import_or_skip("peft")
hooks = accelerate.hooks

pytestmark = pytest.mark.filterwarnings("error:t2t_guard")

GOOD = {"input_ids": [5, 6, 9], "labels": 2}
FAULTS = {
    r"word_embeddings.* input\[\d,1\] = 10 is not in \[0, 10\) \(the word table": {**GOOD, "input_ids": [5, 10, 9]},
    r"labels\[\d\] = 3 is not in \[0, 3\)": {**GOOD, "labels": 3},
    r"position table has 8 rows.*\n.*truncate": {**GOOD, "input_ids": [5] * 9},
}


def classifier():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=10, max_position_embeddings=8, num_labels=3, **sizes)
    return transformers.BertForSequenceClassification(config)


def with_lora(model, **options):
    return peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", r=2, **options))


def run(model, example):
    return model(**{name: torch.tensor([value]) for name, value in example.items()}).loss


def assert_is_guarded(model):
    assert run(model, GOOD).isfinite()
    for message, example in FAULTS.items():
        with pytest.raises(BadIdError, match=message):
            run(model, example)


def hook_everything(model, **options):
    for module in model.modules():
        hooks.add_hook_to_module(module, hooks.ModelHook(), **options)


@pytest.mark.parametrize("guard_first", [False, True])
@pytest.mark.parametrize(
    "change",
    [hook_everything, lambda model: hook_everything(model, append=True), hooks.remove_hook_from_submodules],
    ids=["replace", "append", "remove"],
)
def test_guard_survives_a_change_of_accelerates_hooks_and_can_still_be_removed(change, guard_first):
    model = classifier()
    handle = guard_embeddings(model) if guard_first else None
    hook_everything(model)
    with handle or guard_embeddings(model):
        change(model)
        assert_is_guarded(model.forward)  # As PEFT calls it, past PyTorch's own hooks.
    with pytest.raises(IndexError, match="index out of range in self"):
        run(model, {**GOOD, "input_ids": [10]})


def test_model_with_a_device_map_and_offloaded_weights_stays_guarded_through_lora(tmp_path):
    classifier().save_pretrained(tmp_path)
    places = {"bert.embeddings": "disk", "bert.encoder": "cpu", "bert.pooler": "cpu", "classifier": "cpu"}
    model = transformers.BertForSequenceClassification.from_pretrained(
        tmp_path, device_map=places, offload_folder=str(tmp_path / "offload")
    )
    handle = guard_embeddings(model)
    assert model.bert.embeddings.word_embeddings.weight.is_meta
    assert handle.tables["BertForSequenceClassification.bert.embeddings.word_embeddings"] == 10
    assert_is_guarded(model)
    assert_is_guarded(with_lora(model))


def test_resizing_a_table_that_has_a_hook_keeps_the_guard():
    model = classifier()
    hook_everything(model)
    handle = guard_embeddings(model)
    model.resize_token_embeddings(12, mean_resizing=False)
    assert handle.tables["BertForSequenceClassification.bert.embeddings.word_embeddings"] == 12
    with pytest.raises(BadIdError, match=r"= 12 is not in \[0, 12\)"):
        run(model.forward, {**GOOD, "input_ids": [11, 12]})


@pytest.mark.parametrize("guard_first", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["word_embeddings", "position_embeddings"]},
        {"modules_to_save": ["word_embeddings", "position_embeddings"]},
        {"trainable_token_indices": {"word_embeddings": [5]}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_tables_that_peft_wraps_are_checked_before_and_after_merging(options, guard_first):
    model = classifier()
    if guard_first:
        guard_embeddings(model)
    model = with_lora(model, **options)
    if not guard_first:
        guard_embeddings(model)
    assert_is_guarded(model)
    assert_is_guarded(model.merge_and_unload())


@pytest.mark.parametrize("compiled", [False, True])
def test_labels_are_checked_though_peft_calls_forward_directly(compiled):
    model = classifier()
    guard_embeddings(model)
    model = with_lora(model)
    model = torch.compile(model, backend="aot_eager") if compiled else model
    with pytest.raises(BadIdError, match=r"labels\[0\] = 3 "):
        run(model, {**GOOD, "labels": 3})


@pytest.mark.parametrize("guard_first", [False, True])
@pytest.mark.parametrize("method", ["PromptTuningConfig", "PrefixTuningConfig"])
def test_prompt_learning_is_checked_and_raises_no_alarm(method, guard_first):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=10, **sizes))
    if guard_first:
        guard_embeddings(model)
    model = peft.get_peft_model(model, getattr(peft, method)(task_type="CAUSAL_LM", num_virtual_tokens=2))
    if not guard_first:
        guard_embeddings(model)
    assert run(model, {**GOOD, "labels": [5, 6, 9]}).isfinite()
    with pytest.raises(BadIdError, match=r"labels\[0,\d\] = 10 "):
        run(model, {**GOOD, "labels": [5, 6, 10]})


def test_model_that_is_guarded_inside_pefts_wrapper_is_checked():
    model = classifier()
    wrapper = with_lora(model)
    guard_embeddings(model)
    assert_is_guarded(wrapper)


def test_guard_survives_mixed_precision_and_its_removal():
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
    try:
        model = classifier()
        guard_embeddings(model)
        assert_is_guarded(accelerator.prepare(model))
        assert_is_guarded(accelerator.unwrap_model(model, keep_fp32_wrapper=False))
    finally:
        accelerate.state.AcceleratorState._reset_state(True)


def train(folder, examples, guard):
    model = with_lora(classifier())
    if guard:
        guard_embeddings(model)
    arguments = transformers.TrainingArguments(
        str(folder), per_device_train_batch_size=1, num_train_epochs=2, logging_steps=1, use_cpu=True, report_to=[]
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=[{**one, "unused": "text"} for one in examples])
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_trainer_with_lora_gives_the_same_losses_as_without_the_guard(tmp_path):
    examples = [{"input_ids": [5, number, 9], "labels": number % 3} for number in range(4)]
    losses = train(tmp_path, examples, guard=True)
    assert len(losses) == 8
    assert losses == train(tmp_path, examples, guard=False)


@pytest.mark.parametrize("message", FAULTS, ids=["token", "label", "length"])
def test_trainer_with_lora_stops_with_our_message(tmp_path, message):
    with pytest.raises(BadIdError, match=message):
        train(tmp_path, [GOOD, FAULTS[message], GOOD], guard=True)
