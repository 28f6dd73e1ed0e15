import pytest

from t2t_guard import audit
from tests.objects.helpers import FLAGS, assert_clean, chats, found, padded, too_large

grain = pytest.importorskip("grain")
jax = pytest.importorskip("jax")


def test_grain_datasets_and_jax_arrays_give_the_same_records():
    records = grain.MapDataset.source(chats(bad=(3, 39)))
    batched = records.batch(8, batch_fn=padded)
    for source in (records, batched, batched.to_iter_dataset(), batched.map(jax.device_put)):
        report = audit(source, **FLAGS)
        assert (report.records, found(report)) == (40, too_large(3, 39))


def test_an_endless_dataset_has_no_length(monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.objects.sources.DEFAULT_LIMIT", 100)
    endless = grain.MapDataset.source(chats()).shuffle(0).repeat()
    assert audit(endless, **FLAGS).status == "incomplete"
    assert_clean(audit(endless, max_records=70, **FLAGS), 70)
