"""Files from the real writers, against what their real readers returned."""

import importlib.util
import json

import pytest

from t2t_guard import audit
from t2t_guard.cli import main
from tests.support.shared import shared_data
from tests.support.stores import pyarrow

STORES = ["arrayrecord", "datatrove", "hf_arrow", "jsonl", "llmc", "megatron", "nanogpt", "npy", "olmo", "parquet"]
DTYPES = {"nanogpt": "uint16", "olmo_core_uint16_faulty": "uint16", "olmo_core_uint32_faulty": "uint32"}


def cases_of(store):
    folder = shared_data(f"../stores/{store}").resolve()
    return [
        (name, folder / name, case) for name, case in json.loads((folder / "truth.json").read_text())["cases"].items()
    ]


@pytest.mark.parametrize("store", STORES)
def test_every_sample_agrees_with_its_real_reader(store, tmp_path):
    if store in ("hf_arrow", "parquet"):
        pyarrow()
    if store == "arrayrecord" and not importlib.util.find_spec("array_record"):
        pytest.skip("needs array-record")
    for name, path, case in cases_of(store):
        truth = case["features"]
        flags = {"vocab_size": case["vocab_size"], "dtype": DTYPES.get(store, DTYPES.get(name))}
        report = audit(path, **flags, features=["indices"] if "indices" in truth else None)
        found = {feature.name: (feature.ids, feature.min, feature.max) for feature in report.features}
        assert found == {key: (one["ids"], one["min"], one["max"]) for key, one in truth.items()}, name
        assert {report.records} == {one["records"] for one in truth.values()}, name
        for feature, one in truth.items():
            own = [finding for finding in report.findings if finding.feature == feature]
            bad = {finding.record for finding in own if finding.value is not None}
            assert sorted(bad) == one.get("bad_records_from_0", []), name
            assert report.counts.get("null_id", 0) == one.get("null_records", 0) + one.get("null_ids", 0), name
        is_wrong = any(one.get("bad_ids") for one in truth.values()) or name.endswith("cache-525b2f3124e4a88c.arrow")
        assert ("narrow_dtype" in report.counts) == (name == "uint16_wrapped"), name
        assert report.status == ("faulty" if is_wrong or name == "uint16_wrapped" else "clean"), name
        assert report.status == "faulty" or not report.findings, name


@pytest.mark.parametrize("store, words", [("mds", "MosaicML MDS"), ("litdata", "litdata")])
def test_stores_that_are_not_read_are_named(store, words):
    for name, path, _ in cases_of(store):
        report = audit(path, vocab_size=50257, dtype="int32")
        assert report.status == "incomplete", name
        assert [words in gap.reason for gap in report.unchecked] == [True] * (len(list(path.iterdir())) - 1)


def test_nanogpts_meta_file_gives_the_bound():
    report = audit(shared_data("../stores/nanogpt/char"), dtype="uint16")
    assert (report.status, {(f.vocab_size, f.vocab_source) for f in report.features}) == ("clean", {(76, "meta.pkl")})


def test_bare_ids_get_the_right_suggestion_and_a_wrong_width_is_noticed():
    samples = [("nanogpt/gpt2_bpe", "uint16", 50257), ("nanogpt/char", "uint16", 76)]
    samples += [("olmo/olmo_core_uint16_faulty", "uint16", 50257), ("olmo/olmo_core_uint32_faulty", "uint32", 250002)]
    for name, dtype, size in samples:
        path = shared_data(f"../stores/{name}")
        assert {gap.flag for gap in audit(path, vocab_size=size).unchecked} == {f"--dtype {dtype}"}
        assert "wrong_width" not in audit(path, vocab_size=size, dtype=dtype).counts
        wrong = audit(path, vocab_size=size, dtype="uint32" if dtype == "uint16" else "uint16")
        assert "wrong_width" in wrong.counts, name
        assert "wrong_dtype" in [diagnosis.cause for diagnosis in wrong.diagnoses]


def test_an_array_with_a_damaged_header_is_faulty():
    assert audit(shared_data("../stores/damaged/header.npy"), vocab_size=1000).counts == {"corrupt_record": 1}


def test_a_saved_dataset_is_shown_by_its_folder_and_lists_none_of_its_metadata(capsys):
    pyarrow()
    folder = shared_data("../stores/hf_arrow/dataset_dict")
    assert (main(["--show", f"{folder}:1", "--vocab_size=50257"]), audit(folder).passed_over) == (0, ())
    assert "train/data-00000-of-00001.arrow:1" in capsys.readouterr().out
