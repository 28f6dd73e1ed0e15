"""Which features are ids, and where their bounds come from."""

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.manifest import Manifest, ManifestFeature, vocabulary_hash
from tests.support.records import SHARD, VOCAB, causes, write, write_vocab

RECORD = {"inputs": [5, 6, 1], "targets": [7, 1], "user": [-3, 10**12]}


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / SHARD, [RECORD] * 2)
    write_vocab(tmp_path, 100)
    return tmp_path


def write_manifest(folder, records=2):
    features = {name: ManifestFeature(80, (), VOCAB) for name in ("inputs", "targets")}
    hashes = {VOCAB: vocabulary_hash((folder / VOCAB).read_bytes())}
    write(folder / "manifest.p.json", Manifest("p", features, hashes, {SHARD: records}).to_bytes())


def bounds(folder, **flags):
    return {f.name: (f.vocab_size, f.vocab_source) for f in audit(folder, **flags).features if f.checked}


def test_a_features_flag_beats_a_flag_for_all_then_the_manifest_then_a_name(folder):
    other = write_vocab(folder / "elsewhere", 40, "vocab.txt")
    assert bounds(folder)["inputs"] == (100, VOCAB)
    write_manifest(folder)
    assert bounds(folder)["inputs"] == (80, "manifest.p.json")
    assert bounds(folder, vocab_size=60)["inputs"] == (60, "--vocab_size")
    assert bounds(folder, vocab_size=60, vocab_file={"inputs": other}) == {
        "inputs": (40, "vocab.txt"),
        "targets": (60, "--vocab_size"),
    }


def test_other_integers_are_listed_but_change_nothing_until_named(folder):
    report = audit(folder)
    user = report.features[-1]

    assert report.status == "clean"
    assert (user.name, user.checked, user.min, user.max) == ("user", False, -3, 10**12)
    assert audit(folder, vocab_size="user=10").counts == {"negative_id": 2, "id_too_large": 2}


def test_features_names_exactly_the_id_features(folder):
    assert list(bounds(folder, features="targets", vocab_size=6)) == ["targets"]


@pytest.mark.parametrize("flags", [{"features": "inputs,input"}, {"vocab_size": "input=5"}, {"allow": "input=-1"}])
def test_a_flag_that_names_an_absent_feature_is_an_error(folder, flags):
    with pytest.raises(AuditError, match="no record has a feature named input; the features are inputs, targets"):
        audit(folder, **flags)


def test_the_only_vocabulary_in_a_folder_is_offered_but_not_taken(folder):
    (folder / VOCAB).rename(folder / "vocab.other.tokens")
    report = audit(folder)

    assert report.status == "incomplete"
    assert report.unchecked[0].flag == f"--vocab_file inputs={folder / 'vocab.other.tokens'}"


def test_two_vocabularies_that_match_equally_give_no_bound(folder):
    (folder / VOCAB).unlink()
    for wish in (8192, 32768):
        write(folder / f"vocab.p.{wish}.subwords", b"".join(b"'w%d_'\n" % i for i in range(50)))
    report = audit(folder)

    assert report.status == "incomplete"
    assert "match equally" in report.unchecked[0].reason


@pytest.mark.parametrize("label", [1, 500])
def test_a_vocabulary_does_not_vouch_for_class_labels(folder, label):
    write(folder / SHARD, [{"inputs": [5, 1], "targets": [label]}] * 2)
    report = audit(folder)

    assert (report.status, [gap.flag for gap in report.unchecked]) == ("incomplete", ["--vocab_size targets=N"])
    assert audit(folder, vocab_size="targets=2").status == ("clean" if label == 1 else "faulty")


def test_an_id_feature_whose_kind_changes_between_shards_is_of_the_wrong_kind(folder):
    write(folder / "p-dev-00000-of-00001", [{**RECORD, "inputs": [b"five six"]}])
    report = audit(folder)
    assert (report.counts, causes(report)) == ({"wrong_kind": 1}, ["not_int64"])


def test_a_vocabulary_whose_words_moved_is_stale_but_new_line_endings_are_not(folder):
    write_manifest(folder)
    words = (folder / VOCAB).read_bytes()
    write(folder / VOCAB, words.replace(b"\n", b" \r\n").rstrip())
    assert audit(folder).status == "clean"
    write(folder / VOCAB, words.replace(b"w2\nw3\n", b"w3\nw2\n"))
    report = audit(folder)
    assert (report.status, report.counts, causes(report)) == ("faulty", {"stale_data": 1}, ["vocabulary_changed"])


def test_a_missing_vocabulary_is_noted_and_an_unreadable_one_ends_the_audit(folder, monkeypatch):
    write_manifest(folder)
    monkeypatch.setattr("t2t_guard.auditor.plan.planner.MAX_COMPANION_BYTES", 2000)
    write(folder / VOCAB, bytes(2001))
    with pytest.raises(AuditError, match="cannot read the vocabulary"):
        audit(folder)
    (folder / VOCAB).unlink()
    report = audit(folder)
    assert report.status == "clean"
    assert "was not compared" in report.notes[0]


def test_lost_records_and_lost_shards_are_stale(folder):
    write_manifest(folder, records=3)
    assert causes(audit(folder)) == ["shards_changed"]
    (folder / SHARD).rename(folder / "p-dev-00000-of-00001")
    report = audit(folder)
    assert "The shard is gone" in report.findings[0].message
    assert "does not list 1 shard" in report.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"[]", "not laid out"),
        (b'{"format_version": 2}', "newer"),
        (b'{"format_version": "1"}', "int in format_version"),
    ],
)
def test_a_manifest_that_cannot_be_read_ends_the_audit(folder, content, cause):
    write(folder / "manifest.p.json", content)
    with pytest.raises(AuditError, match=f"cannot read the manifest .*{cause}"):
        audit(folder)
