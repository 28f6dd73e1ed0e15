"""Reports and manifests on disk."""

import json
import shutil

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.manifest import parse_manifest
from tests.support.records import causes, contents, flipped, framed, good_records, run_audit, write, write_vocab
from tests.support.special_ids import ROBERTA

GOOD = framed(*good_records(10))


def test_a_glob_after_json_does_not_lose_its_first_file(tmp_path):
    shards = [write(tmp_path / "m" / f"{i}.tfrecord", GOOD if i else flipped(GOOD, 0)) for i in range(3)]
    before = contents(tmp_path)
    assert (run_audit("--json", *shards).returncode, contents(tmp_path)) == (2, before)


@pytest.mark.parametrize("name", ["tok/added_tokens.json", "data/notes.txt", "data/p-train.json", "other/a.bin"])
def test_an_output_replaces_nothing_among_data_or_vocabularies(tmp_path, name):
    write(tmp_path / "data/p-train-00000-of-00001", GOOD)
    vocabulary = write_vocab(tmp_path / "tok", name="vocab.txt")
    for existing, content in {"tok/added_tokens.json": b"{}", "data/notes.txt": b"a", "other/a.bin": b"\0\1"}.items():
        write(tmp_path / existing, content)
    before = contents(tmp_path)
    with pytest.raises(AuditError, match="part of the data"):
        audit(tmp_path / "data", vocab_file=vocabulary, json=tmp_path / name)
    assert contents(tmp_path) == before


def test_an_earlier_report_or_an_empty_file_is_replaced(tmp_path):
    write(tmp_path / "a.tfrecord", GOOD)
    paths = {"json": write(tmp_path / "r.json", b""), "html": tmp_path / "r.html"}
    for size, status in ((100, "clean"), (50, "faulty")):
        audit(tmp_path, vocab_size=size, **paths)
        assert json.loads(paths["json"].read_text())["status"] == status
        assert f'<body class="{status}">' in paths["html"].read_text("utf-8")


@pytest.mark.parametrize("mistake", ["--vocab_file=absent", "--vocab_sise=5", "--workers"])
def test_a_run_that_fails_leaves_no_earlier_clean_report(tmp_path, mistake):
    write(tmp_path / "data" / "a.tfrecord", GOOD)
    flags = [tmp_path / "data", "--vocab_size=100", "--json", tmp_path / "r.json", f"--html={tmp_path / 'r.html'}"]

    assert (run_audit(*flags).returncode, run_audit(*flags, mistake).returncode) == (0, 2)
    assert list(contents(tmp_path)) == ["data/a.tfrecord"]


@pytest.fixture
def recorded(tmp_path):
    record = {"input_ids": [0, 70, 2, 1], "segment_ids": [0, 0, 1, 1], "labels": [1], "label_ids": [-1, 2, 2, 2]}
    for name in ("train-0.tfrecord", "train-1.tfrecord", "dev.tfrecord"):
        write(tmp_path / "work" / "data" / name, [record] * 5)
    flags = {"vocab_size": "segment_ids=2", "allow": "label_ids=-1", "max_length": 4, "write_manifest": True}
    report = audit(tmp_path / "work" / "data", vocab_file=ROBERTA.write(tmp_path / "work" / "tok"), **flags)
    assert report.ok and report.notes[0].startswith("Wrote ")
    return shutil.move(str(tmp_path / "work"), str(tmp_path / "moved")) and tmp_path / "moved" / "data"


def test_a_written_manifest_stands_in_for_the_flags(recorded):
    feature = parse_manifest((recorded / "manifest.train.json").read_bytes()).features["input_ids"]
    report = audit(recorded)

    assert feature[:4] == (200, (), "../tok/tokenizer.json", {"pad": 1, "eos": 2, "bos": 0, "unknown": 3})
    assert (report.status, {f.name for f in report.features if f.checked}) == ("clean", {"input_ids", "segment_ids"})
    write(recorded / "dev.tfrecord", [{"input_ids": [0, 70, 70, 70, 2], "segment_ids": [2] * 5}] * 5)
    assert set(audit(recorded).counts) == {"id_too_large", "too_long"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: ROBERTA.write(data.parent / "tok", 201), "vocabulary_changed"),
        (lambda data: (data / "train-1.tfrecord").unlink(), "shards_changed"),
        (lambda data: (data / "dev.tfrecord").unlink(), "shards_changed"),
    ],
)
def test_a_written_manifest_shows_later_changes_and_is_not_overwritten(recorded, change, cause):
    change(recorded)
    before = contents(recorded)
    report = audit(recorded, write_manifest=True)

    assert (set(causes(report)), contents(recorded)) == ({cause}, before)
    assert report.notes[0] == "No manifest was written, since the data is faulty."


def test_the_advice_for_a_corpus_that_was_meant_to_change_works(recorded):
    (recorded / "dev.tfrecord").unlink()
    assert "delete the manifest" in audit(recorded).diagnoses[0].fix
    for path in recorded.glob("manifest.*.json"):
        path.unlink()
    assert audit(recorded, vocab_file=recorded.parent / "tok", allow="label_ids=-1", write_manifest=True).ok
    assert audit(recorded).ok
