"""What a repair may lose, and what the copy holds beside its shards."""

import json
import zlib

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.manifest import Manifest, ManifestFeature, vocabulary_hash
from tests.auditor.plan.test_every_file import OPAQUE, POINTER
from tests.support import tfr
from tests.support.decoding import records_of
from tests.support.records import SHARD, contents, flipped, framed, good_records, run_audit, write, write_vocab

GOOD, THOUSAND = framed(*good_records(40)), framed(*good_records(1000))
_deflater = zlib.compressobj(wbits=31)
# After its first records comes a block of no known type, and much that cannot be inflated.
BROKEN_GZIP = _deflater.compress(THOUSAND) + _deflater.flush(zlib.Z_FULL_FLUSH) + b"\x07" + OPAQUE * 9


def manifest(shards, vocabulary=None, content=b""):
    features = {"inputs": ManifestFeature(100, (), vocabulary)}
    return Manifest("p", features, {vocabulary: vocabulary_hash(content)} if vocabulary else {}, shards).to_bytes()


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("files", "stated"),
    [
        ({SHARD: THOUSAND, "p-dev-00000-of-00001": framed([5, 1], *[[5, -7, 1]] * 99)}, "p-dev lost 99 of 100 records"),
        ({SHARD: THOUSAND[:700] + bytes(len(THOUSAND) - 700)}, f"of {len(THOUSAND):,} bytes"),
        ({f"p-train-{i:05d}-of-00010": POINTER if i else GOOD for i in range(10)}, "p-train lost 360 of 400 records"),
        ({SHARD: framed(*good_records(10)), "manifest.p.json": manifest({SHARD: 1000})}, "lost 990 of 1,000 records"),
        ({SHARD: GOOD, "manifest.p.json": manifest({SHARD: 40, "p-dev-00000-of-00001": 7})}, "p-dev lost 7 of 7"),
        ({"a.tfrecord.gz": BROKEN_GZIP}, "bytes"),
    ],
)
def test_losing_over_a_tenth_of_a_split_needs_force_and_is_stated(source, out, files, stated):
    for name, content in files.items():
        write(source / name, content)
    with pytest.raises(AuditError, match="would lose over a tenth"):
        audit(source, vocab_size=100, repair_dir=out)
    assert not out.exists()
    assert stated in str(audit(source, vocab_size=100, repair_dir=out, force=True))


def test_mapping_many_ids_past_the_bound_to_unknown_needs_force(source, out):
    write(source / SHARD, [[5, 150, 1]] * 20)
    with pytest.raises(AuditError, match="bound is probably wrong"):
        audit(source, vocab_size=100, repair_dir=out, unknown_id=2)


@pytest.mark.parametrize("name", ["vocabs/v.tokens", "../shared/v.tokens"])
def test_a_changed_vocabulary_in_another_folder_stays_stale(source, tmp_path, name):
    write(source / SHARD, GOOD)
    write_vocab(source, name=name)
    write(source / "manifest.p.json", manifest({SHARD: 40}, name, b"old"))
    assert audit(source, repair_dir=tmp_path / "far" / "out").counts == {"stale_data": 1}


def test_the_copy_has_the_sources_vocabularies_links_and_notes(source, out):
    write(source / "v2" / SHARD, GOOD + framed([5, -1]))
    (source / "latest").symlink_to("v2")
    others = {"en/vocab.txt": b"one\n", "de/vocab.txt": b"eins\n", "README.md": b"About.\n", "v2/val.bin": OPAQUE}
    for name, content in {**others, "v2/all.md5": b"0" * 32, "model.safetensors": OPAQUE}.items():
        write(source / name, content)
    report = audit(source, vocab_size=100, repair_dir=out)

    assert {name: contents(out)[name] for name in others} == others
    assert (out / "latest").is_symlink() and len(records_of(out / "latest" / SHARD)) == 41
    assert "The copy leaves out model.safetensors and v2/all.md5. The log says why." in report.notes
    assert report.status == "incomplete"  # val.bin is no better checked than it was.


def test_the_shard_lengths_of_tensorflow_datasets_follow_the_copy(source, out):
    for index, content in enumerate([GOOD + framed([5, -7]), GOOD]):
        write(source / f"d-train.tfrecord-{index:05d}-of-00002", content)
    info = {"name": "d", "splits": [{"name": "train", "shardLengths": ["41", "40"]}], "version": "1.0.0"}
    write(source / "dataset_info.json", json.dumps(info).encode())
    audit(source, vocab_size=100, repair_dir=out)

    info["splits"][0]["shardLengths"] = ["40", "40"]
    assert json.loads((out / "dataset_info.json").read_text()) == info


def test_an_earlier_copy_inside_the_source_is_left_out(source, out):
    write(source / SHARD, GOOD + framed([5, -1]))
    audit(source, vocab_size=100, repair_dir=source / "first")
    report = audit(source, vocab_size=100, repair_dir=out)

    assert (report.records, sorted(contents(out))) == (41, [SHARD, "repair-log.jsonl"])
    assert "holds an earlier repair" in " ".join(report.notes)


INNER = framed([66, 1], [77, 1])


@pytest.mark.parametrize("blob", [[INNER], [b"x", INNER, INNER], [b"prefix" + INNER]], ids=len)
@pytest.mark.parametrize("index", [0, 5, 9])
def test_records_inside_a_record_with_a_damaged_header_are_not_data(source, out, scanner, blob, index):
    outer = framed({"inputs": [4, 1], "blob": blob})
    write(source / SHARD, THOUSAND + flipped(outer, index) + GOOD)
    report = audit(source, vocab_size=100, repair_dir=out)
    assert ((out / SHARD).read_bytes(), report.repair.quarantined) == (THOUSAND + GOOD, 1)


@pytest.mark.parametrize("ruin", [lambda outer: bytes(20) + outer[20:] + GOOD, lambda outer: outer[:-30]])
def test_records_inside_a_ruined_or_cut_record_are_not_data(source, out, ruin):
    write(source / SHARD, THOUSAND + ruin(framed(tfr.example({"inputs": [4, 1], "blob": [INNER * 2]}))))
    audit(source, vocab_size=100, repair_dir=out)
    assert [66, 1] not in [record["inputs"] for record in records_of(out / SHARD)]


def test_a_report_cannot_take_the_place_of_a_file_of_the_copy(source, out):
    write(source / "a.dat", GOOD)
    write(source / "notes.json", b"{}")
    for name in ("a.dat", "notes.json", "repair-log.jsonl"):
        assert run_audit(source, "--vocab_size=100", "--repair_dir", out, "--json", out / name).returncode == 2
        assert not out.exists()
