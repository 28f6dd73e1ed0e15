"""Real runs of transformers' and TRL's trainers."""

import copy

import numpy as np
import pytest

from t2t_guard import audit
from tests.objects.helpers import assert_clean, found

trl = pytest.importorskip("trl")
import transformers  # noqa: E402
from datasets import Dataset  # noqa: E402

from tests.objects.tiny_models import llama, make_tokenizer, texts, turns  # noqa: E402

COUNT = 48


def settings(folder):
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
    sizes = {"max_steps": 3, "per_device_train_batch_size": 4, "gradient_checkpointing": False}
    return {"output_dir": str(folder), "use_cpu": True, "bf16": False, **quiet, **sizes}


def tokenised(tokenizer, count=COUNT, seed=0):
    own = texts(count, seed)
    return Dataset.from_dict({"text": own, **tokenizer([text + " <eos>" for text in own])})


def stock(folder, dataset=None, collator=None, pad="<pad>", kind=transformers.Trainer, model=None, **more):
    tokenizer = make_tokenizer(pad)
    return kind(
        model or llama(),
        transformers.TrainingArguments(**settings(folder), **more),
        collator or transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        tokenised(tokenizer) if dataset is None else dataset,
        tokenised(tokenizer, 12, seed=1) if dataset is None else None,
        processing_class=tokenizer,
    )


def masked_lm(folder):
    tokenizer = make_tokenizer()
    tokenizer.add_special_tokens({"mask_token": "rare99"})
    transformers.set_seed(0)
    config = transformers.BertConfig(
        vocab_size=100, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, seed=5)
    arguments = transformers.TrainingArguments(**settings(folder))
    return transformers.Trainer(transformers.BertForMaskedLM(config), arguments, collator, tokenised(tokenizer))


def raw_text(folder, ending=" <eos>"):
    tokenizer = make_tokenizer()
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)

    def tokenise(rows):
        return collator([tokenizer(row["text"] + ending) for row in rows])

    return stock(folder, Dataset.from_dict({"text": texts(COUNT)}), tokenise, remove_unused_columns=False)


def with_trl(name, folder, columns, model=None, **more):
    arguments = getattr(trl, f"{name}Config")(**settings(folder), **more)
    reference = {"ref_model": llama()} if name in ("DPO", "KTO") else {}
    return getattr(trl, f"{name}Trainer")(
        model or llama(),
        args=arguments,
        train_dataset=Dataset.from_dict(columns),
        processing_class=make_tokenizer(),
        **reference,
    )


PROMPTS, ANSWERS, OTHERS = turns("user", COUNT, 1), turns("assistant", COUNT, 2), turns("assistant", COUNT, 3)
CHATS = {"messages": [prompt + answer for prompt, answer in zip(PROMPTS, ANSWERS)]}
PAIRS = {"prompt": PROMPTS, "chosen": ANSWERS, "rejected": OTHERS}
TRAINERS = {
    "Trainer": stock,
    "list": lambda folder: stock(folder, tokenised(make_tokenizer()).to_list()),
    "stream": lambda folder: stock(folder, tokenised(make_tokenizer()).to_iterable_dataset(4).shuffle(seed=0)),
    "masked LM": masked_lm,
    "raw text": raw_text,
    "flattening": lambda folder: stock(folder, None, transformers.DataCollatorWithFlattening()),
    "SFT": lambda folder: with_trl("SFT", folder, CHATS),
    "SFT on completions": lambda folder: with_trl("SFT", folder, {"prompt": PROMPTS, "completion": ANSWERS}),
    "SFT packed": lambda folder: with_trl("SFT", folder, CHATS, packing=True, max_length=64),
    "SFT wrapped": lambda f: with_trl("SFT", f, CHATS, packing=True, packing_strategy="wrapped", max_length=64),
    "SFT padding-free": lambda folder: with_trl("SFT", folder, CHATS, padding_free=True, max_length=None),
    "DPO": lambda folder: with_trl("DPO", folder, PAIRS),
    "KTO": lambda f: with_trl("KTO", f, {"prompt": PROMPTS, "completion": ANSWERS, "label": [True, False] * 24}),
    "reward": lambda f: with_trl("Reward", f, PAIRS, llama(transformers.LlamaForSequenceClassification, num_labels=1)),
}


def losses(trainer):
    trainer.train()
    return [step["loss"] for step in trainer.state.log_history if "loss" in step]


@pytest.mark.parametrize("name", TRAINERS)
def test_good_data_is_clean_and_trains_to_the_same_losses(name, tmp_path):
    expected = losses(TRAINERS[name](tmp_path))
    trainer = TRAINERS[name](tmp_path)
    report = audit(trainer)
    assert_clean(report)
    assert any(one.checked and one.name == "input_ids" for one in report.features)
    assert losses(trainer) == expected
    assert len(set(expected)) == 3


def blame(report):
    return [one.cause for one in report.diagnoses if one.cause in ("collator", "dataset")]


def test_a_pad_that_is_the_eos_is_found_and_blamed_on_the_collator(tmp_path):
    report = audit(stock(tmp_path, pad="<eos>"))
    assert {(one.kind, one.file) for one in report.findings} == {
        ("masked_eos", "train batches"),
        ("masked_eos", "eval batches"),
    }
    assert set(blame(report)) == {"collator"}
    assert "DataCollatorForLanguageModeling made the masked_eos" in str(report)
    assert "60 records and 60 collated rows" in str(report).partition("\n")[0]
    assert "train batches:0 reads" in str(report) and "<eos>]]" not in str(report)


def test_a_new_pad_token_without_a_row_gets_one_fix_which_works(tmp_path):
    trainer = stock(tmp_path)
    trainer.processing_class.add_special_tokens({"pad_token": "<new>"})
    trainer.data_collator.tokenizer = trainer.processing_class
    report = audit(trainer)
    (fix,) = {one.fix for one in report.diagnoses}
    assert "id_too_large" in report.counts and "resize_token_embeddings" in fix
    trainer.model.resize_token_embeddings(len(trainer.processing_class), mean_resizing=False)
    assert_clean(audit(trainer))


def with_last_id(value, count=3000, row=2500):
    rows = tokenised(make_tokenizer(), count).to_list()
    rows[row]["input_ids"].append(value)
    rows[row]["attention_mask"].append(1)
    return Dataset.from_list(rows)


def test_one_bad_record_is_found_by_its_index_and_blamed_on_the_data(tmp_path):
    report = audit(stock(tmp_path, with_last_id(100)))
    assert ("id_too_large", "train", 2500) in [one[:3] for one in found(report)]
    assert blame(report) == ["dataset"]
    assert "shifted_ids" not in [one.cause for one in report.diagnoses]


def test_a_bad_record_is_not_counted_again_in_its_batch(tmp_path):
    report = audit(stock(tmp_path, with_last_id(150)))
    assert [one[:3] for one in found(report)] == [("id_too_large", "train", 2500)]
    assert str(report).startswith("FAULTY: 1 bad of 3,000 records in 1 split (1 id_too_large).")
    assert blame(report) == ["dataset"]


def test_the_page_does_not_call_collated_rows_records(tmp_path):
    def with_a_leak(rows):
        return {"input_ids": np.array([[*row["input_ids"][:4], -1] for row in rows])}

    page = tmp_path / "page.html"
    audit(stock(tmp_path, collator=with_a_leak), html=str(page))
    assert "60 bad of 60 records and 60 collated rows" in page.read_text(encoding="utf-8")


def test_a_fault_that_the_collator_mends_is_no_alarm(tmp_path):
    collator = transformers.DataCollatorForLanguageModeling(make_tokenizer(), mlm=False)

    def without_padding(rows):
        return collator([{"input_ids": [id_ for id_ in row["input_ids"] if id_ >= 0]} for row in rows])

    report = audit(stock(tmp_path, with_last_id(-1, 1500, 1400), without_padding))
    assert_clean(report, 1500)
    assert "All of train was audited in batches, since without_padding mends its padding_leak." in report.notes


def test_labels_that_are_too_short_are_found_although_padding_hides_it(tmp_path):
    dataset = tokenised(make_tokenizer()).map(lambda row: {"labels": row["input_ids"][:-1]})
    collator = transformers.DataCollatorForSeq2Seq(make_tokenizer(), padding="max_length", max_length=20)
    assert audit(stock(tmp_path, dataset, collator)).counts["length_mismatch"] == COUNT


def test_a_collator_that_joins_prompts_and_answers_is_no_alarm_and_changes_no_record(tmp_path):
    tokenizer = make_tokenizer()
    answers = tokenised(tokenizer, seed=1)["input_ids"]
    records = [{"input_ids": ids, "labels": one} for ids, one in zip(tokenizer(texts(COUNT))["input_ids"], answers)]
    before = copy.deepcopy(records)

    def join(rows):
        for row in rows:
            answer, row["labels"] = row["labels"], [-100] * len(row["input_ids"]) + row["labels"]
            row["input_ids"] += answer
        return transformers.DataCollatorForSeq2Seq(tokenizer)(rows)

    assert_clean(audit(stock(tmp_path, records, join)), COUNT)
    assert records == before


def test_a_warning_about_the_dataset_goes_if_the_collator_mends_it(tmp_path):
    tokenizer = make_tokenizer()
    padded = tokenizer([text + " <eos>" for text in texts(COUNT)], padding=True)
    dataset = Dataset.from_dict({**padded, "labels": padded["input_ids"]})
    assert "loss_on_padding" in audit(dataset, tokenizer=tokenizer, model=llama()).counts
    assert_clean(audit(stock(tmp_path, dataset)))
    assert audit(stock(tmp_path, dataset, transformers.default_data_collator)).status == "faulty"


def test_bad_data_is_reported_although_it_breaks_the_collator(tmp_path):
    report = audit(stock(tmp_path, with_last_id(None, 40, 7)))
    assert ("null_id", "train", 7) in [one[:3] for one in found(report)]


def other_task(name, folder):
    tokenizer, sizes = make_tokenizer(), {"vocab_size": 100, "pad_token_id": 0, "eos_token_id": 1}
    dataset = tokenised(tokenizer)
    if name == "translation":
        config = transformers.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, decoder_start_token_id=0, **sizes)
        model = transformers.T5ForConditionalGeneration(config)
        dataset = dataset.add_column("labels", list(tokenised(tokenizer, seed=1)["input_ids"]))
        return stock(folder, dataset, transformers.DataCollatorForSeq2Seq(tokenizer, model), model=model)
    if name == "tags":
        dataset = dataset.map(lambda row: {"labels": [id_ % 3 for id_ in row["input_ids"][:-1]] + [-100]})
        model = llama(transformers.LlamaForTokenClassification, num_labels=3)
        return stock(folder, dataset, transformers.DataCollatorForTokenClassification(tokenizer), model=model)
    labels = [row % 3 if name == "classes" else row / 7 for row in range(COUNT)]
    model = llama(transformers.LlamaForSequenceClassification, num_labels=3 if name == "classes" else 1)
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return stock(folder, dataset.add_column("label", labels), collator, model=model)


@pytest.mark.parametrize("name", ["translation", "tags", "classes", "scores"])
def test_other_tasks_are_clean(name, tmp_path):
    assert_clean(audit(other_task(name, tmp_path)), 2 * COUNT)


def test_a_padding_free_batch_is_as_long_as_its_longest_sequence(tmp_path):
    collator = transformers.DataCollatorWithFlattening()
    loader = stock(tmp_path, None, collator).get_train_dataloader()
    assert_clean(audit(loader, model=llama(max_position_embeddings=14)))
    assert list(audit(loader, model=llama(max_position_embeddings=13)).counts) == ["too_long"]


def test_raw_text_is_audited_through_the_collator(tmp_path):
    report = audit(raw_text(tmp_path, ending=""))
    assert (report.records, list(report.counts)) == (COUNT, ["missing_eos"])


def test_columns_that_the_trainer_drops_are_not_audited(tmp_path):
    dataset = tokenised(make_tokenizer()).add_column("tokens", [[-1, 500]] * COUNT)
    assert_clean(audit(stock(tmp_path, dataset)))
    assert_clean(audit(stock(tmp_path, dataset.to_list())))


def test_a_trainer_with_a_loader_of_its_own_is_incomplete(tmp_path):
    class Own(transformers.Trainer):
        def get_train_dataloader(self):
            return super().get_train_dataloader()

    trainer = stock(tmp_path, kind=Own)
    assert "audit(trainer.get_train_dataloader(), model=trainer.model)" in audit(trainer).unchecked[0].reason
    assert_clean(audit(trainer.get_train_dataloader(), model=trainer.model), COUNT)


def test_evaluation_rows_that_are_in_training_are_found(tmp_path):
    rows = [{"input_ids": [5 + (row + 3 * i) % 40 for i in range(15 + row)]} for row in range(20)]
    trainer = stock(tmp_path, Dataset.from_list(rows[:17]))
    trainer.eval_dataset = Dataset.from_list(rows[16:])
    (overlap,) = [one for one in audit(trainer).findings if one.kind == "split_overlap"]

    assert (overlap.file, overlap.record) == ("eval", 0)
    assert overlap.message.startswith("1 of 4 records of eval (25%)")
    assert "record 16 of train." in overlap.message
