"""Which files are audited, passed over or unchecked, and what is imported for that."""

import gzip
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from t2t_guard import audit
from tests.support.stores import STORES, TFRECORD, token_records, write_arrow, write_jsonl, write_parquet

RAW_TEXT = [
    [{"text": "Some words.", "id": 7, "source_id": 10**6, "label": -1}],
    [{"inputs": "Translate this.", "targets": "Traduis ceci."}],
    [{"tokens": ["Some", "words"], "ner_tags": list(range(20)), "labels": [3, 4]}],
    [{"context": "Words.", "answers": {"text": ["Words"], "answer_start": [0]}}],
    [{"step": 1, "loss": 0.5, "tokens": 10**9, "embedding": [0.5] * 32}],
]


@pytest.mark.parametrize("name", STORES)
def test_a_store_is_recognised_by_its_content_whatever_its_name(name, tmp_path):
    if name in ("megatron", "datatrove"):
        pytest.skip("its files find each other by name")
    STORES[name].written(tmp_path, token_records()).rename(tmp_path / "export")
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.records) == ("clean", 60)


def test_bystanders_raise_no_alarm(tmp_path):
    TFRECORD.written(tmp_path, token_records())
    floats = np.random.RandomState(0).normal(0, 0.02, 4096).astype(np.float32)
    arrays = {"train_embeddings": floats, "images": np.zeros((4, 8, 8), np.uint8), "train_lengths": np.arange(500)}
    arrays.update({"a_train_indexmap_9ns_doc_idx": np.arange(500), "b-train-sample_index": np.arange(500)})
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    with zipfile.ZipFile(tmp_path / "pytorch_model-00001-of-00002.bin", "w") as archive:
        archive.writestr("data.pkl", pickle.dumps({}))
    (tmp_path / "training_args.bin").write_bytes(pickle.dumps({}))
    (tmp_path / "vectors.bin").write_bytes(floats.tobytes())
    (tmp_path / "label_mask-0.npy").write_bytes(b"\1\0\1")
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": [1, 2], "suppress_tokens": list(range(500))}))
    write_jsonl(tmp_path / "train_log.jsonl", [{"event": "start", "gpus": [0, 1], "shape": [8, 512]}])
    for number, records in enumerate(RAW_TEXT):
        write_jsonl(tmp_path / f"train-{'abcde'[number]}.jsonl{'.gz' * (number % 2)}", records)
    for dtype in (None, "uint16"):
        report = audit(tmp_path, vocab_size=100, dtype=dtype)
        assert (report.status, report.findings, report.unchecked, report.records) == ("clean", (), (), 60)
        assert len(report.passed_over) == len(list(tmp_path.iterdir())) - 1


@pytest.mark.parametrize("write, suffix", [(write_parquet, "parquet"), (write_arrow, "arrow")])
@pytest.mark.parametrize("records", RAW_TEXT)
def test_a_table_of_raw_text_is_passed_over(write, suffix, records, tmp_path):
    TFRECORD.written(tmp_path, token_records())
    write(tmp_path / f"train-00000-of-00001.{suffix}", records)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, ["no column of ids" in file.reason for file in report.passed_over]) == ("clean", [True])


@pytest.mark.parametrize("name", ["parquet", "arrow stream", "jsonl"])
def test_integers_under_an_unusual_name_are_not_called_clean_and_can_be_named(name, tmp_path):
    STORES[name].written(tmp_path / "lists", [{"text": "Words.", "encoded": [5] * 20 + [500]}])
    assert [gap.flag for gap in audit(tmp_path / "lists", vocab_size=100).unchecked] == ["--vocab_size encoded=N"]
    STORES[name].written(tmp_path / "scalars", [{"item": 500, "rating": 0.5}])
    assert audit(tmp_path / "scalars", vocab_size={"item": 100}).counts == {"id_too_large": 1}


@pytest.mark.parametrize(
    "name, content",
    [
        ("train.jsonl", json.dumps({"input_ids": [5, 500]}).encode("utf-16")),
        ("train.jsonl.gz", gzip.compress(b'{"input_ids": [5, 500]}\n')[:15]),
        ("corpus.parquet", b""),
        ("corpus.arrow", b"version https://git-lfs.github.com/spec/v1\n"),
        ("train.bin", b"version https://git-lfs.github.com/spec/v1\n"),
    ],
    ids=["UTF-16", "cut gzip", "empty", "pointer", "pointer for bare ids"],
)
def test_what_may_hold_tokens_but_is_not_read_is_unchecked(name, content, tmp_path):
    TFRECORD.written(tmp_path, token_records())
    (tmp_path / name).write_bytes(content)
    report = audit(tmp_path, vocab_size=100, dtype="uint16")
    assert (report.status, [gap.file for gap in report.unchecked]) == ("incomplete", [str(tmp_path / name)])


@pytest.mark.parametrize("head", [b"PAR1", b"ARROW1\0\0", b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"])
def test_without_its_reader_a_file_is_unchecked_with_the_pip_command(head, tmp_path, monkeypatch):
    for module in ("pyarrow", "array_record"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "data").write_bytes(head + b"\1" * 100)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, ['pip install ".[formats]"' in gap.reason for gap in report.unchecked]) == (
        "incomplete",
        [True],
    )


def test_an_audit_of_tfrecords_and_raw_text_imports_no_reader(tmp_path):
    TFRECORD.written(tmp_path, token_records())
    write_jsonl(tmp_path / "raw.jsonl", RAW_TEXT[0])
    program = f"import sys, t2t_guard; t2t_guard.audit({str(tmp_path)!r}, vocab_size=100); print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "t2t_guard.auditor.formats.arrow.format" in imported
    assert not {"numpy", "pyarrow", "orjson", "array_record"} & set(imported)


@pytest.mark.parametrize("name", ["val.pkl", "val.pt", "val.blob"])
def test_a_shells_star_does_not_make_an_opaque_file_faulty(name, tmp_path):
    TFRECORD.written(tmp_path, token_records())
    (tmp_path / name).write_bytes(pickle.dumps(list(range(300))))
    assert audit(sorted(tmp_path.iterdir()), vocab_size=100).status == "incomplete"
