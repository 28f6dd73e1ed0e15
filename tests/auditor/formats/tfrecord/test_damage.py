"""Damaged, compressed and foreign files."""

import gzip
import io
import itertools
import zlib

import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats.compiled import scanner_names
from tests.support import tfr
from tests.support.records import (
    SHARD,
    causes,
    flipped,
    framed,
    good_records,
    places,
    split_records,
    write,
    write_vocab,
)

PLAIN = framed(*good_records(10))
RECORDS = split_records(PLAIN)
FIVE, SIXTH, REST = b"".join(RECORDS[:5]), RECORDS[5], b"".join(RECORDS[6:])
GZIP, ZLIB, EMPTY_GZIP = gzip.compress(PLAIN), zlib.compress(PLAIN), gzip.compress(b"")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 805835\n"


def deflated(content, level=6, window=15, finish=zlib.Z_FINISH):
    stream = zlib.compressobj(level, wbits=window)
    return stream.compress(content) + stream.flush(finish)


def gzip_with_name(content):
    stream = io.BytesIO()
    with gzip.GzipFile("shard", "wb", fileobj=stream) as writer:
        writer.write(content)
    return stream.getvalue()


SOUND = {
    "two files joined": (PLAIN * 2, 20, "none"),
    "cut between records": (FIVE, 5, "none"),
    "gzip": (GZIP, 10, "gzip"),
    "gzip with a name": (gzip_with_name(PLAIN), 10, "gzip"),
    **{
        f"zlib, level {level}, window {window}": (deflated(PLAIN, level, window), 10, "zlib")
        for level, window in itertools.product((1, 6, 9), (9, 15))
    },
}
# The content, the one finding's kind and record, the records counted, and the cause.
CUT, CHANGED = "unfinished_write", "damaged_bytes"
DAMAGED = {
    "last 3 bytes gone": (PLAIN[:-3], "truncated_file", 9, 9, CUT),
    "cut in a header": (FIVE + SIXTH[:5], "truncated_file", 5, 5, CUT),
    "cut after a header": (FIVE + SIXTH[:12], "truncated_file", 5, 5, CUT),
    "cut in a payload": (FIVE + SIXTH[:20], "truncated_file", 5, 5, CUT),
    "flipped length": (FIVE + flipped(SIXTH, 0, 1) + REST, "corrupt_record", 5, 10, CHANGED),
    "flipped length checksum": (FIVE + flipped(SIXTH, 9, 1) + REST, "corrupt_record", 5, 10, CHANGED),
    "flipped payload": (FIVE + flipped(SIXTH, 20, 1) + REST, "corrupt_record", 5, 10, CHANGED),
    "flipped payload checksum": (FIVE + flipped(SIXTH, -1, 1) + REST, "corrupt_record", 5, 10, CHANGED),
    "trailing text": (PLAIN + b"the end\n", "trailing_data", None, 10, "unknown"),
    "trailing newline, which may be a cut header": (PLAIN + b"\n", "truncated_file", 10, 10, CUT),
    "trailing zeros": (PLAIN + bytes(512), "trailing_data", None, 10, CUT),
    "a record zeroed": (FIVE + bytes(len(SIXTH)) + REST, "corrupt_record", 5, 10, CUT),
    "zeros from mid-record on": ((FIVE + SIXTH[:20]).ljust(len(PLAIN), b"\0"), "corrupt_record", 5, 6, CUT),
    "writer restarted": (FIVE + SIXTH[:20] + PLAIN, "corrupt_record", 5, 16, CUT),
    **{
        f"header claims {size}": (FIVE + tfr.header(size), "truncated_file", 5, 5, CUT)
        for size in (2**20, 2**32, 2**40, 2**63, 2**64 - 1)
    },
    "two zlib streams": (ZLIB * 2, "trailing_data", None, 10, "unknown"),
    "gzip, then zeros": (GZIP + bytes(512), "trailing_data", None, 10, "unknown"),
    "gzip, then a byte": (GZIP + b"\n", "trailing_data", None, 10, "unknown"),
    "zlib, then zeros": (ZLIB + bytes(512), "trailing_data", None, 10, "unknown"),
    "gzip without its trailer": (GZIP[:-8], "truncated_file", None, 10, CUT),
    "zlib with a cut trailer": (ZLIB[:-1], "truncated_file", None, 10, CUT),
    "gzip cut in its header": (GZIP[:6], "truncated_file", None, 0, CUT),
    "gzip flushed, never closed": (deflated(FIVE, 6, 31, zlib.Z_SYNC_FLUSH), "truncated_file", None, 5, CUT),
    "gzip cut in a payload": (deflated(FIVE + SIXTH[:20], 6, 31, zlib.Z_SYNC_FLUSH), "truncated_file", 5, 5, CUT),
    "bad gzip checksum": (flipped(GZIP, -6), "corrupt_record", None, 10, CHANGED),
    "bad gzip size": (flipped(GZIP, -2), "corrupt_record", None, 10, CHANGED),
    "bad Adler-32": (flipped(ZLIB, -1), "corrupt_record", None, 10, CHANGED),
    "gzip of a flipped payload": (gzip.compress(FIVE + flipped(SIXTH, 20) + REST), "corrupt_record", 5, 10, CHANGED),
    "empty gzip member between two": (GZIP + EMPTY_GZIP + GZIP, "unusual_encoding", None, 20, "unknown"),
    "empty gzip member first": (EMPTY_GZIP + GZIP, "unusual_encoding", None, 10, "unknown"),
}
FOREIGN = {
    "git-lfs pointer": (LFS_POINTER, "not_downloaded"),
    "HTML": (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n", "not_downloaded"),
    "error message": (b"Not Found", "not_downloaded"),
    "a text file": (b"the first line of a corpus\nand the second\n", "not_record_data"),
    "zeros": (bytes(4096), "not_record_data"),
    "gzipped twice": (gzip.compress(GZIP), "not_record_data"),
    "unknown format": (deflated(PLAIN, window=-15), "not_record_data"),
    "without checksums": (b"".join(r[:8] + bytes(4) + r[12:-4] + bytes(4) for r in RECORDS), "not_record_data"),
    "without a record's frame": (tfr.example({"inputs": [1, 2, 300] * 9}), "not_record_data"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_is_clean(audit_shard, scanner, name):
    content, records, compression = SOUND[name]
    report = audit_shard(content)
    assert (report.status, report.findings) == ("clean", ())
    assert (report.records, report.files[0].compression) == (records, compression)


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_one_error_and_every_intact_record_is_counted(audit_shard, scanner, name):
    content, kind, record, records, cause = DAMAGED[name]
    report = audit_shard(content)
    assert (report.status, places(report), report.records) == ("faulty", [(kind, record)], records)
    assert causes(report) == [cause]


@pytest.mark.parametrize("name", FOREIGN)
def test_a_foreign_file_under_a_shards_name_is_named_for_what_it_is(audit_shard, scanner, name):
    content, cause = FOREIGN[name]
    report = audit_shard(content)
    assert (report.status, places(report), causes(report)) == ("faulty", [("not_tfrecord", None)], [cause])
    assert name in report.findings[0].message


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf" + PLAIN, PLAIN.decode("latin-1").encode(), framed([5, 13, 10, 1]).replace(b"\r\n", b"\n")],
    ids=["BOM added", "re-encoded as UTF-8", "CRLF turned into LF"],
)
def test_a_file_that_was_treated_as_text_is_faulty(audit_shard, scanner, content):
    assert audit_shard(content).status == "faulty"


def test_lf_turned_into_crlf_points_to_a_transfer_in_text_mode(audit_shard, scanner):
    report = audit_shard(PLAIN.replace(b"\n", b"\r\n"))
    assert (places(report)[0], causes(report)) == (("corrupt_record", 0), ["text_mode_transfer"])


@pytest.mark.parametrize("content", [GZIP * 2, gzip.compress(PLAIN[:50]) + gzip.compress(PLAIN[50:] + PLAIN)])
def test_joined_gzip_members_are_all_read_with_a_warning(audit_shard, content):
    report = audit_shard(content)
    assert (report.status, report.records, report.counts) == ("clean", 20, {"unusual_encoding": 1})
    assert "1.15" in report.findings[0].message
    assert audit_shard(content, strict=True).status == "faulty"


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x0178, 0x5E78, 0x9C78, 0xDA78])
def test_a_plain_file_that_begins_like_a_compressed_one_is_plain(audit_shard, length):
    candidates = (tfr.example({"inputs": [4], "text": [bytes(size)]}) for size in range(length - 50, length))
    report = audit_shard([next(payload for payload in candidates if len(payload) == length), [5]])
    assert (report.status, report.records, report.files[0].compression) == ("clean", 2, "none")


def test_the_audit_goes_on_past_damage_and_says_what_tensorflow_would_lose(tmp_path, scanner):
    write(tmp_path / "p-train-00000-of-00002", FIVE + flipped(SIXTH, 20, 1) + REST + framed([100]))
    write(tmp_path / "p-train-00001-of-00002", PLAIN + framed([5, -1]))
    report = audit(tmp_path, vocab_size=100)

    assert places(report) == [("corrupt_record", 5), ("id_too_large", 10), ("padding_leak", 10)]
    assert [finding.offset for finding in report.findings] == [len(FIVE), len(PLAIN), len(PLAIN)]
    assert report.findings[0].file.endswith("00000-of-00002")
    assert "TensorFlow stops here, and loses 6 records" in report.findings[0].message


def test_a_gzipped_shard_is_an_error_only_for_a_tensor2tensor_problem(audit_shard, tmp_path):
    content = gzip.compress(PLAIN + framed([100]))
    assert audit_shard(content).counts == {"id_too_large": 1}
    assert audit_shard(content, problem="p").counts == {"id_too_large": 1, "wrong_compression": 1}
    write_vocab(tmp_path)
    report = audit_shard(GZIP)
    assert (report.status, causes(report)) == ("faulty", ["compressed_shard"])
    assert "GZIP" in report.findings[0].message


@pytest.mark.parametrize("nothing", [b"", EMPTY_GZIP, zlib.compress(b"")])
def test_an_empty_shard_is_a_warning_unless_its_whole_split_is_empty(tmp_path, nothing):
    write(tmp_path / "p-dev-00000-of-00001", PLAIN)
    write(tmp_path / "p-train-00000-of-00002", nothing)
    write(tmp_path / "p-train-00001-of-00002", PLAIN)
    some = audit(tmp_path, vocab_size=100)
    write(tmp_path / "p-train-00001-of-00002", nothing)
    every = audit(tmp_path, vocab_size=100)

    assert (some.status, some.counts) == ("clean", {"empty_shard": 1})
    assert (every.status, every.counts, causes(every)) == ("faulty", {"empty_shard": 2}, ["nothing_written"])


SMALL = framed(*good_records(4))
GZIP_TIME_AND_SYSTEM = set(range(4, 10))


def passes(tmp_path, content):
    return audit(write(tmp_path / SHARD, content), vocab_size=100, workers=1).status != "faulty"


def test_every_cut_is_reported_except_a_plain_one_between_records(tmp_path, scanner):
    boundaries = list(itertools.accumulate(map(len, split_records(SMALL))))
    assert [size for size in range(len(SMALL) + 1) if passes(tmp_path, SMALL[:size])] == boundaries
    for content in (gzip.compress(SMALL), zlib.compress(SMALL)):
        assert [size for size in range(len(content) + 1) if passes(tmp_path, content[:size])] == [len(content)]


@pytest.mark.parametrize("mask", [0xFF, *(1 << bit for bit in range(8))])
def test_every_flipped_byte_of_a_plain_file_is_reported(tmp_path, scanner, mask):
    assert [index for index in range(len(SMALL)) if passes(tmp_path, flipped(SMALL, index, mask))] == []


def test_every_flipped_byte_of_a_gzip_file_is_reported_except_those_without_data(tmp_path, scanner):
    content = gzip.compress(SMALL)
    assert {index for index in range(len(content)) if passes(tmp_path, flipped(content, index))} == GZIP_TIME_AND_SYSTEM


@pytest.mark.parametrize("has_isal", [True, False])
def test_a_flipped_bit_of_a_gzip_file_passes_only_if_zlib_still_inflates_the_same(tmp_path, monkeypatch, has_isal):
    if not has_isal:
        monkeypatch.setattr("t2t_guard.auditor.formats.compression._isal", lambda: None)
    monkeypatch.setenv("T2T_GUARD_SCANNER", scanner_names()[0])
    content = gzip.compress(SMALL)
    for index, bit in itertools.product(range(len(content)), range(8)):
        changed = flipped(content, index, 1 << bit)
        try:
            is_harmless = zlib.decompress(changed, 31) == SMALL
        except zlib.error:
            is_harmless = False
        assert passes(tmp_path, changed) == is_harmless, (index, bit)
