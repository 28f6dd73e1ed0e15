"""The libraries that people train with write the source, and load the repaired copy."""

import json
import warnings

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from tests.support.stores import load_parquet, token_records, write_jsonl, write_parquet

FLAGS = {"vocab_size": 100, "pad_id": 0, "eos_id": 1}


def faulty_and_repaired():
    rows = [record["tokens"][row % 9 :] for row, record in enumerate(token_records())]
    repaired = [*rows[:7], [5, 6, 1, 0, 0], *rows[8:20], *rows[21:]]
    rows[7], rows[20] = [5, 6, -1, -1, 1], [5, 100, 1]
    return rows, repaired


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return pytest.importorskip("datasets")


def dataset_of(datasets, rows):
    features = {"input_ids": datasets.List(datasets.Value("int32")), "label": datasets.ClassLabel(names=["no", "yes"])}
    features.update(text=datasets.Value("string"), box=datasets.Array2D((2, 2), "int32"))
    columns = {"input_ids": rows, "label": [row[0] % 2 for row in rows], "text": [f"from {row[0]}" for row in rows]}
    return datasets.Dataset.from_dict({**columns, "box": [[[1, 2], [3, 4]]] * len(rows)}, datasets.Features(features))


def lengths(row):
    return {"length": len(row["input_ids"])}


def test_datasets_loads_a_repaired_dataset_dict_and_maps_it_afresh(datasets, tmp_path):
    rows, repaired = faulty_and_repaired()
    splits = {"train": dataset_of(datasets, rows), "validation": dataset_of(datasets, rows[:5])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "data", num_shards={"train": 3, "validation": 1})
    datasets.load_from_disk(tmp_path / "data").map(lengths)
    assert audit(tmp_path / "data", repair_dir=tmp_path / "copy", **FLAGS).status == "clean"
    loaded = datasets.load_from_disk(tmp_path / "copy")
    assert loaded["train"].features == splits["train"].features
    assert loaded["train"].to_list() == dataset_of(datasets, repaired).to_list()
    assert loaded["validation"].to_list() == splits["validation"].to_list()
    assert list(loaded.map(lengths)["train"]["input_ids"]) == repaired


@pytest.mark.parametrize("suffix", ["parquet", "json"])
def test_datasets_loads_repaired_parquet_and_json(suffix, datasets, tmp_path):
    rows, repaired = faulty_and_repaired()
    written = dataset_of(datasets, rows).remove_columns(["box"] * (suffix == "json"))  # `to_json` garbles an Array2D.
    getattr(written, f"to_{suffix}")(tmp_path / f"train.{suffix}")
    assert audit(tmp_path / f"train.{suffix}", repair_dir=tmp_path / "copy", **FLAGS).status == "clean"
    load = getattr(datasets.Dataset, f"from_{suffix}")
    source, copy = (load(str(tmp_path / one / f"train.{suffix}"), cache_dir=tmp_path / "cache") for one in ("", "copy"))
    kept = source.select([row for row in range(len(rows)) if row != 20]).to_list()
    assert copy.to_list() == [{**old, "input_ids": ids} for old, ids in zip(kept, repaired)]
    assert copy.features == source.features


def test_a_saved_copy_has_a_new_fingerprint_so_no_cache_gives_the_bad_rows_back(datasets, tmp_path):
    rows, repaired = faulty_and_repaired()
    del rows[20]
    dataset_of(datasets, rows).save_to_disk(tmp_path / "data")
    dataset_of(datasets, rows[:2]).save_to_disk(tmp_path / "other")

    def mapped(name):
        joined = datasets.concatenate_datasets([datasets.load_from_disk(tmp_path / one) for one in ("other", name)])
        return list(joined.map(lengths)["input_ids"])[2:]

    assert mapped("data") == rows
    audit(tmp_path / "data", repair_dir=tmp_path / "copy", **FLAGS)
    assert mapped("copy") == repaired


CARD = """---
dataset_info:
  splits:
  - name: train
    num_bytes: 9000
    num_examples: 60
---
It has `num_examples: 60`.
"""


@pytest.mark.parametrize("name", ["part-0.parquet", "corpus.jsonl", "data/train-00000-of-00001.parquet"])
def test_load_dataset_loads_the_copy_and_the_source_with_a_manifest(name, datasets, tmp_path):
    (rows, repaired), source, copy = faulty_and_repaired(), tmp_path / "source", tmp_path / "copy"
    (source / name).parent.mkdir(parents=True)
    (write_jsonl if name.endswith("jsonl") else write_parquet)(source / name, [{"input_ids": ids} for ids in rows])
    (source / "README.md").write_text(CARD)
    vocabulary = tmp_path / "vocab.json"
    vocabulary.write_text(json.dumps({f"w{id_}": id_ for id_ in range(100)}))

    def loaded(folder):
        return list(datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))["train"]["input_ids"])

    flags = {"vocab_file": vocabulary, "pad_id": 0, "eos_id": 1, "write_manifest": True}
    assert audit(source, repair_dir=copy, **flags).status == "clean"
    assert loaded(copy) == repaired
    assert (copy / "README.md").read_text() == CARD.replace("60", "59", 1)
    assert audit(source, allow={"input_ids": [-1, 100]}, **flags).status == "clean"
    assert list(source.rglob("manifest.*")) and loaded(source) == rows


def test_an_array_of_a_fixed_shape_is_padded_and_never_stripped(datasets, tmp_path):
    features = datasets.Features({"input_ids": datasets.Array2D((2, 3), "int32")})
    datasets.Dataset.from_dict({"input_ids": [[[5, 1, -1], [6, -1, 1]]]}, features).save_to_disk(tmp_path / "data")
    with pytest.raises(AuditError, match="fixed shape"):
        audit(tmp_path / "data", repair_dir=tmp_path / "copy", repair_mode="strip", **FLAGS)
    audit(tmp_path / "data", repair_dir=tmp_path / "copy", **FLAGS)
    assert datasets.load_from_disk(tmp_path / "copy").to_list() == [{"input_ids": [[5, 1, 0], [6, 1, 0]]}]


@pytest.mark.parametrize("kind", ["parquet", "ipc", "ipc_stream"])
def test_polars_loads_the_repaired_copy_of_what_it_wrote(kind, tmp_path):
    polars, (rows, repaired) = pytest.importorskip("polars"), faulty_and_repaired()

    def frame_of(rows):
        texts = [f"a text that is not inlined, from {row[0]}" for row in rows]
        return polars.DataFrame(
            {"text": texts, "input_ids": rows, "kind": polars.Series(texts, dtype=polars.Categorical)}
        )

    getattr(frame_of(rows), f"write_{kind}")(tmp_path / "train", compression="zstd")
    assert audit(tmp_path / "train", repair_dir=tmp_path / "copy", **FLAGS).status == "clean"
    assert getattr(polars, f"read_{kind}")(tmp_path / "copy/train").to_dicts() == frame_of(repaired).to_dicts()
    assert kind != "parquet" or len(load_parquet(tmp_path / "copy/train")) == len(repaired)


def test_megatron_core_loads_a_repaired_dataset_with_its_documents(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        megatron = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    rows, repaired = faulty_and_repaired()
    builder = megatron.IndexedDatasetBuilder(str(tmp_path / "corpus_text_sentence.bin"), np.int32)
    for start in range(0, len(rows), 10):
        builder.add_document(np.concatenate(rows[start : start + 10]), [len(row) for row in rows[start : start + 10]])
    builder.finalize(str(tmp_path / "corpus_text_sentence.idx"))
    assert audit(tmp_path / "corpus_text_sentence.bin", repair_dir=tmp_path / "copy", **FLAGS).status == "clean"
    for mmap in (True, False):
        loaded = megatron.IndexedDataset(str(tmp_path / "copy/corpus_text_sentence"), mmap=mmap)
        assert [loaded[row].tolist() for row in range(len(loaded))] == repaired
        assert loaded.document_indices.tolist() == [0, 10, 20, 29, 39, 49, 59]
