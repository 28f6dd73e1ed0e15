"""Hugging Face's datasets, Arrow, pandas, polars and litdata."""

import shutil

import pytest

import t2t_guard
from t2t_guard import audit
from tests.objects.helpers import FLAGS, assert_clean, chats, found, too_large
from tests.support.shared import shared_path

datasets = pytest.importorskip("datasets")
pa = pytest.importorskip("pyarrow")


def dataset_of(records):
    """In several record batches."""
    return datasets.concatenate_datasets([datasets.Dataset.from_list(records[i : i + 7]) for i in range(0, 40, 7)])


KINDS = {
    "Dataset": dataset_of,
    "torch format": lambda records: dataset_of(records).with_format("torch"),
    "IterableDataset": lambda records: dataset_of(records).to_iterable_dataset(),
    "Arrow batches": lambda records: dataset_of(records).with_format("arrow").iter(6),
    "Table": pa.Table.from_pylist,
    "RecordBatch": pa.RecordBatch.from_pylist,
    "RecordBatchReader": lambda records: pa.Table.from_pylist(records).to_reader(9),
    "pandas": lambda records: pytest.importorskip("pandas").DataFrame(records, index=range(100, 140)),
    "pandas of arrays": lambda records: pa.Table.from_pylist(records).to_pandas(),
    "polars": lambda records: pytest.importorskip("polars").DataFrame(records),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_same_records(kind):
    assert_clean(audit(KINDS[kind](chats()), **FLAGS), 40)
    assert found(audit(KINDS[kind](chats(bad=(3, 39))), **FLAGS)) == too_large(3, 39)
    assert_clean(audit(KINDS[kind](chats(bad=(3, 39))), max_records=3, **FLAGS), 3)


def test_a_dataset_is_read_as_the_user_sees_it():
    dataset = dataset_of(chats(bad=(3, 20)))
    assert_clean(audit(dataset.filter(lambda row: 100 not in row["input_ids"]), **FLAGS), 38)
    assert_clean(audit(dataset.select(range(4, 20)), **FLAGS), 16)
    assert_clean(audit(dataset.with_format(None, columns=["labels"]), **FLAGS), 40)
    for view in (dataset.shuffle(0), dataset.select([39, 3, 3, 20, 0]), dataset.select(range(2, 30))):
        assert found(audit(view, **FLAGS)) == too_large(*(i for i, row in enumerate(view) if 100 in row["input_ids"]))
    mended = dataset.with_transform(
        lambda rows: {"input_ids": [[min(i, 99) for i in ids] for ids in rows["input_ids"]]}
    )
    assert_clean(audit(mended, **FLAGS), 40)
    assert mended.format["type"] == "custom"


def test_splits_keep_their_names_and_classes():
    features = datasets.Features(input_ids=datasets.List(datasets.Value("int32")), label=datasets.ClassLabel(3))
    split = datasets.Dataset.from_dict({"input_ids": [[5, 6, 1], [7, 1]], "label": [2, -1]}, features)
    report = audit(datasets.DatasetDict(train=split, test=split.select([1])), vocab_size=100)
    assert {(one.kind, one.file) for one in report.findings} == {
        ("padding_leak", "train"),
        ("unlabelled_split", "test"),
    }
    assert {one.vocab_size for one in report.features if one.name == "label"} == {3}


def test_a_table_is_not_copied():
    table = pa.concat_tables([pa.Table.from_pylist(chats(2000))] * 20)
    pool = pa.proxy_memory_pool(pa.default_memory_pool())
    previous = pa.default_memory_pool()
    pa.set_memory_pool(pool)
    try:
        assert audit(datasets.Dataset(table, fingerprint="a"), vocab_size=100).records == 40_000
    finally:
        pa.set_memory_pool(previous)
    assert pool.max_memory() < table.nbytes // 100


def test_an_iterable_dataset_keeps_its_place():
    dataset = dataset_of(chats()).to_iterable_dataset(4).shuffle(seed=0)
    before = dataset.state_dict()
    audit(dataset, **FLAGS)
    assert (dataset.state_dict(), dataset.epoch) == (before, 0)


def test_litdata_is_audited_with_the_line_that_the_report_prints(tmp_path):
    litdata = pytest.importorskip("litdata")
    numpy = pytest.importorskip("numpy")
    cache = litdata.streaming.Cache(str(tmp_path), chunk_size=16)
    for index, record in enumerate(chats(bad=[21])):
        cache[index] = {name: numpy.array(values) for name, values in record.items()}
    cache.done()
    cache.merge()
    report = audit(tmp_path, **FLAGS)
    assert report.status == "incomplete"
    line = report.unchecked[0].reason.partition("in Python: ")[2]
    report = eval(line, {"t2t_guard": t2t_guard, "litdata": litdata})
    assert (report.records, found(report)) == (40, too_large(21))

    def first_epoch(is_audited):
        dataset = litdata.StreamingDataset(str(tmp_path), shuffle=True)
        if is_audited:
            audit(dataset, **FLAGS)
        return [record["input_ids"].tolist() for record in dataset]

    assert first_epoch(True) == first_epoch(False)


def test_a_real_litdata_stream_is_audited_in_blocks_of_the_size_that_training_takes(tmp_path):
    litdata = pytest.importorskip("litdata")
    folder = shutil.copytree(shared_path("stores/litdata/tokens_faulty"), tmp_path / "data")
    line = audit(folder, vocab_size=50257).unchecked[0].reason.partition("in Python: ")[2]
    report = eval(line, {"t2t_guard": t2t_guard, "litdata": litdata, "TRAINING_BLOCK_SIZE": 32})
    assert (report.records, [one.record for one in report.findings]) == (109, [14, 52])


def test_a_dataset_dict_shows_validation_rows_that_are_in_training():
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_list([{"id": n, "input_ids": list(range(40 + n, 60 + n))} for n in range(30)])
    splits = datasets.DatasetDict(train=rows.select(range(26)), validation=rows.select([29, 25, 28, 27]))
    (overlap,) = audit(splits, vocab_size=100).findings
    assert (overlap.kind, overlap.file, overlap.record) == ("split_overlap", "validation", 1)
