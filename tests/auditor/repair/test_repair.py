"""What a repair writes. test_tensorflow_agrees.py has TensorFlow read it."""

import gzip
import json
import zlib

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.manifest import Manifest, ManifestFeature, parse_manifest, vocabulary_hash
from tests.support import tfr
from tests.support.records import SHARD, VOCAB, contents, flipped, framed, good_records, run_audit, write, write_vocab

GOOD = framed(*good_records(20))
QUARANTINE = "t2t_guard_quarantine"


@pytest.fixture
def source(tmp_path):
    write_vocab(tmp_path / "in")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def changes(out):
    return [json.loads(line) for line in (out / "repair-log.jsonl").read_text().splitlines()][1:]


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({}, [5, -1, -1, 1], [5, 1, 0, 0]),
        ({}, [5, 1, -1, -1], [5, 1, 0, 0]),
        ({}, [5, 6, -100], [5, 6, 0]),
        ({}, [-1, -1, 5, 1], [0, 0, 5, 1]),
        ({}, [-1, 5, -1, 1], [0, 5, 1, 0]),
        ({}, [7] * 200 + [-1] * 200, [7] * 200 + [0] * 200),
        ({"repair_mode": "strip"}, [-1, 5, -1, -1, 1], [5, 1]),
        ({"unknown_id": 2}, [5, -1, 100, 7, -1, 1], [5, 2, 2, 7, 1, 0]),
    ],
)
def test_a_mended_record_keeps_its_feature_order_and_has_shortest_varints(source, out, scanner, options, before, after):
    def record(ids, spelling=tfr.CANONICAL):
        return framed(tfr.example([("z", [3000]), ("inputs", ids), ("a", [4000])], spelling))  # No positions.

    write(source / SHARD, GOOD + record(before) + GOOD)
    report = audit(source, repair_dir=out, **options)

    assert (out / SHARD).read_bytes() == GOOD + record(after) + GOOD
    assert (report.status, report.repair.mended, report.repair.quarantined) == ("clean", 1, 0)


def test_padded_varints_are_shortened_in_a_mended_list_and_kept_in_a_good_record(source, out, scanner):
    wide = tfr.Spelling(value_width=3)
    good = framed(tfr.example({"inputs": [5, 6, 1]}, wide)) * 9
    write(source / SHARD, good + framed(tfr.example({"inputs": [5, -1]}, wide)) * 9 + good)
    audit(source, repair_dir=out)
    assert (out / SHARD).read_bytes() == good + framed([5, 0]) * 9 + good


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({}, [5, -1, 7, 1]),
        ({}, [100, -1]),
        ({}, b"not an Example"),
        ({"repair_mode": "drop"}, [5, -1]),
        *(
            (options, record)
            for options in ({}, {"repair_mode": "strip"}, {"unknown_id": 2})
            for record in ([-1], [-1, -1], [-1, -1, 1], {"inputs": [5, 6, -1], "labels": [-1, 6, -1]})
        ),
    ],
)
def test_no_label_is_invented_and_what_is_not_mended_is_quarantined(source, out, scanner, options, record):
    write(source / SHARD, GOOD + framed(record) + GOOD)
    report = audit(source, repair_dir=out, vocab_size=100, **options)
    (change,) = changes(out)

    assert (report.status, (out / SHARD).read_bytes()) == ("clean", GOOD * 2)
    assert (out / change["quarantine"]).read_bytes() == framed(record)
    assert (change["action"], change["file"], change["record"], change["offset"]) == ("drop", SHARD, 20, len(GOOD))


def test_the_copy_is_a_whole_data_dir_and_the_source_is_untouched(source, out):
    write(source / SHARD, GOOD + framed([5, -1], [100]))
    write(source / "p-dev-00000-of-00001", GOOD)
    write(source / "sub" / "extra.tfrecord", GOOD)
    before = contents(source)
    audit(source, repair_dir=out, vocab_size=100)

    assert contents(source) == before
    assert set(contents(out)) == {*before, "manifest.p.json", "repair-log.jsonl", f"{QUARANTINE}/00001.records"}
    assert parse_manifest((out / "manifest.p.json").read_bytes()).shards == {SHARD: 21, "p-dev-00000-of-00001": 20}
    assert audit(out, vocab_size=100).records == 61


def test_records_past_damage_are_salvaged_and_the_damage_is_kept(source, out, scanner):
    corrupt, cut = flipped(framed([5, 1]), 3), framed([6, 1])[:-3]
    write(source / SHARD, GOOD + corrupt + GOOD + cut)
    report = audit(source, repair_dir=out)

    assert (report.status, (out / SHARD).read_bytes()) == ("clean", GOOD * 2)
    assert (out / QUARANTINE / "00000.damaged").read_bytes() == corrupt + cut
    assert [(c["kinds"], c["bytes"]) for c in changes(out)] == [
        (["corrupt_record"], len(corrupt)),
        (["truncated_file"], len(cut)),
    ]
    assert "cannot be counted" in report.notes[0]


@pytest.mark.parametrize("library", [gzip, zlib])
def test_compression_is_kept_unless_tensor2tensor_must_read_the_shard(source, out, library):
    for name in (SHARD, "other.tfrecord"):
        write(source / name, library.compress(GOOD + framed([5, -1])))
    report = audit(source, repair_dir=out, vocab_size=100)

    assert report.status == "clean"
    assert (out / SHARD).read_bytes() == library.decompress((out / "other.tfrecord").read_bytes())
    assert (out / SHARD).read_bytes() == GOOD + framed([5, 0])


def test_dropping_over_a_tenth_is_refused_unless_forced(source, out):
    write(source / SHARD, good_records(17) + [[100]] * 2)
    refused = run_audit(source, "--repair_dir", out)

    assert (refused.returncode, "bound is probably wrong" in refused.stderr) == (2, True)
    assert list(out.parent.iterdir()) == [source]
    assert run_audit(source, "--repair_dir", out, "--force").returncode == 0
    write(source / SHARD, good_records(18) + [[100]] * 2)
    assert audit(source, repair_dir=out / "exactly_a_tenth").repair.quarantined == 2


def test_the_exit_code_and_the_json_are_those_of_the_copy(tmp_path, out):
    write(tmp_path / "in" / SHARD, [[5, -1]])
    outcome = run_audit(tmp_path / "in", "--repair_dir", out, "--json", out / "report.json")
    report = json.loads((out / "report.json").read_text())

    assert (outcome.returncode, report["status"], report["files"][0]["path"]) == (3, "incomplete", str(out / SHARD))


def test_the_destination_must_be_new_or_empty_and_not_the_source(source, out):
    write(source / SHARD, GOOD)
    (out.parent / "link").symlink_to(source)
    for destination in (source, out.parent / "link"):
        with pytest.raises(AuditError, match="is the source"):
            audit(source, repair_dir=destination)
    write(out / "notes", b"mine")
    with pytest.raises(AuditError, match="not empty"):
        audit(source, repair_dir=out)
    (out / "notes").unlink()
    assert audit(source, repair_dir=out).status == "clean"


def test_a_repair_cannot_make_a_changed_vocabulary_look_fresh(source, out):
    write(source / SHARD, GOOD)
    features = {"inputs": ManifestFeature(100, (), VOCAB)}
    write(source / "manifest.p.json", Manifest("p", features, {VOCAB: vocabulary_hash(b"old")}, {SHARD: 20}).to_bytes())
    assert audit(source, repair_dir=out).counts == {"stale_data": 1}


def test_an_unknown_id_outside_the_table_is_refused(source, out):
    write(source / SHARD, [[5, -1, 7]])
    with pytest.raises(AuditError, match=r"--unknown_id 100 is itself not in \[0, 100\)"):
        audit(source, repair_dir=out, unknown_id=100)
