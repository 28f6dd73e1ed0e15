"""Loaders, and live models and tokenizers."""

import pytest

from t2t_guard import audit, load_rules
from tests.objects.helpers import FLAGS, assert_clean, chats, found, padded, too_large
from tests.support.stores import STORES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from tests.objects.tiny_models import llama, make_tokenizer  # noqa: E402


def collate(records):
    return {name: torch.from_numpy(values) for name, values in padded(records).items()}


def tensors(records):
    return TensorDataset(*collate(records).values())


def padded_lists(records):
    whole = padded(records)
    return [{name: values[row].tolist() for name, values in whole.items()} for row in range(len(records))]


LOADERS = {
    "own collator": lambda records: DataLoader(records, 8, collate_fn=collate),
    "workers": lambda records: DataLoader(records, 8, collate_fn=collate, num_workers=1, persistent_workers=True),
    "tuples": lambda records: DataLoader(tensors(records), 6),
    "dataset of tuples": tensors,
    "transposed lists": lambda records: DataLoader(padded_lists(records), 8),
    "no batches": lambda records: DataLoader(records, None),
    "no collator": lambda records: DataLoader(records, 4, collate_fn=list),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_each_loader_gives_the_same_records(kind):
    assert_clean(audit(LOADERS[kind](chats()), **FLAGS), 40)
    assert found(audit(LOADERS[kind](chats(bad=(3, 39))), **FLAGS)) == too_large(3, 39)


@pytest.mark.parametrize("has_own_generator", [False, True])
def test_the_next_pass_of_a_shuffled_loader_is_the_one_that_was_audited(has_own_generator):
    generator = torch.Generator().manual_seed(0) if has_own_generator else None
    loader = DataLoader(chats(bad=[3]), 8, shuffle=True, collate_fn=collate, generator=generator)
    report = audit(loader, **FLAGS)
    rows = [row for batch in loader for row in batch["input_ids"]]
    assert found(report) == too_large(*(number for number, row in enumerate(rows) if 100 in row))


def test_a_loader_that_accelerate_prepared_stays_off_the_device_and_keeps_its_epoch():
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader

    def loader():
        shuffled = DataLoader(chats(), 8, shuffle=True, collate_fn=collate)
        return prepare(shuffled, "meta", 1, 0, put_on_device=True, use_seedable_sampler=True, data_seed=0)

    audited = loader()
    assert_clean(audit(audited, **FLAGS), 40)  # Tensors on the meta device have no values to read.
    assert audited.iteration == 0
    assert list(audited.batch_sampler) == list(loader().batch_sampler)


def test_tensors_of_any_type_are_read():
    batch = collate(chats(8))
    batch.update(attention_mask=batch["attention_mask"].bfloat16(), weights=torch.ones(8, requires_grad=True))
    assert_clean(audit([batch], **FLAGS), 8)


def rules_of(source):
    return {name: (rule.vocab_size, rule.allow) for name, rule in load_rules(source).items()}


def schema_of(report):
    return found(report), [(one.name, one.role, one.vocab_size) for one in report.features], report.datasets[0].task


@pytest.mark.parametrize("form", ["plain", "peft", "meta"])
def test_live_objects_give_the_schema_of_their_saved_folder(form, tmp_path):
    tokenizer, model = make_tokenizer(), llama(vocab_size=100)
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    for saved in (tokenizer, model):
        saved.save_pretrained(tmp_path / "model")
    if form == "peft":
        peft = pytest.importorskip("peft")
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
    model = model.to("meta") if form == "meta" else model
    assert rules_of(model) == rules_of(tmp_path / "model")
    assert rules_of(tokenizer) == rules_of(tmp_path / "tokenizer")
    records = chats(bad=[3])
    expected = schema_of(audit(records, checkpoint=tmp_path / "model"))
    assert too_large(3)[0] in expected[0]
    assert schema_of(audit(records, model=model, tokenizer=tokenizer)) == expected


def test_live_objects_bound_files_too(tmp_path):
    path = STORES["jsonl"].written(tmp_path / "data", chats(bad=[3]))
    live = {"model": llama(vocab_size=100), "tokenizer": make_tokenizer()}
    assert too_large(3, file=str(path))[0] in found(audit(path, **live))
    assert audit(path.parent, repair_dir=tmp_path / "copy", force=True, **live).records == 39


def test_a_live_model_takes_no_tokenizer_from_the_working_directory(tmp_path, monkeypatch):
    make_tokenizer().save_pretrained(tmp_path)
    monkeypatch.chdir(tmp_path)
    for source in (chats(), [tuple(padded(chats()).values())]):
        assert not any(sample.decoded for sample in audit(source, model=llama(vocab_size=100)).samples)
