"""The auditor on a real S3 server."""

import gzip
import json
import sys
import threading

import pytest

from t2t_guard import AuditError, audit, storage
from tests.cluster import proxy
from tests.cluster.corpus import GOOD, LEAK, VOCABULARY, report_json, run_audit, write_troubled_corpus
from tests.support.installed import import_or_skip

import_or_skip("apache_beam")
import_or_skip("s3fs")

SHARD = "p-train-00000-of-00001"


@pytest.mark.parametrize("part_bytes", [2**30, 2**15], ids=["whole", "in parts"])
def test_a_bucket_gives_the_report_of_its_local_copy(bucket, tmp_path, monkeypatch, part_bytes):
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", part_bytes)
    url = bucket.upload(write_troubled_corpus(tmp_path))
    assert report_json(audit(url, workers=2), url) == report_json(audit(tmp_path, workers=1), tmp_path)


def test_globs_and_vocabularies_are_urls_too(bucket):
    for name in ("a/x.tfrecord", "b/deep/y.tfrecord", "b/z.other"):
        bucket.put(name, GOOD)
    report = audit(f"{bucket.url}/**/*.tfrecord", vocab_file=bucket.put("v/vocab.any.subwords", VOCABULARY))
    assert [file.path for file in report.files] == [f"{bucket.url}/a/x.tfrecord", f"{bucket.url}/b/deep/y.tfrecord"]
    assert (report.status, {feature.vocab_size for feature in report.features}) == ("clean", {100})


def test_a_folder_named_twice_is_audited_once(bucket):
    url = bucket.put(SHARD, GOOD * 3)
    assert audit([bucket.url, f"{bucket.url}/", url], vocab_size=100).records == 3


@pytest.mark.parametrize("harm", [proxy.CUT, proxy.SHORT, proxy.EMPTY])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["plain", "gzip"])
def test_a_dropped_connection_is_unchecked_and_neither_truncated_nor_clean(bucket, network, harm, pack):
    bucket.put("a.tfrecord", GOOD * 5)
    url = bucket.put("b.tfrecord", pack(GOOD * 20_000))
    network.harm = lambda request: harm if request.start else None
    report = audit(bucket.url, vocab_size=100)
    assert (report.status, report.counts, report.records) == ("incomplete", {}, 5)
    assert [gap.file for gap in report.unchecked] == [url]


def test_a_subfolder_that_cannot_be_listed_is_unchecked(bucket, network):
    bucket.put("a.tfrecord", GOOD)
    bucket.put("lost/b.tfrecord", LEAK)
    network.harm = lambda request: proxy.BUSY if "lost" in request.target else None
    report = audit(bucket.url, vocab_size=100)
    assert (report.status, [gap.file for gap in report.unchecked]) == ("incomplete", [f"{bucket.url}/lost"])


def test_a_folder_that_was_emptied_raises_no_alarm(bucket):
    bucket.put("a.tfrecord", GOOD)
    bucket.put("temp/gone", b"1")
    bucket.remove("temp/gone")
    assert audit(bucket.url, vocab_size=100).status == "clean"


def test_a_missing_bucket_or_folder_is_a_usage_error(bucket):
    for url in ("s3://no-such-bucket/data", f"{bucket.url}/absent"):
        with pytest.raises(AuditError, match="no such file or directory"):
            audit(url)


def test_bad_credentials_end_the_command_with_one_line(bucket, configure_s3):
    bucket.put(SHARD, GOOD)
    configure_s3(secret="not-the-secret")
    run = run_audit(bucket.url)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "check the credentials" in run.stderr


def test_a_vocabulary_is_read_from_a_store_that_refuses_absent_keys(bucket, network):
    shard, vocabulary = bucket.put(SHARD, GOOD), bucket.put("v/vocab.txt", VOCABULARY)
    network.harm = lambda request: proxy.FORBIDDEN if "prefix=" in request.target else proxy.NO_HINTS
    report = audit(shard, vocab_file=vocabulary)
    assert (report.status, {feature.vocab_size for feature in report.features}) == ("clean", {100})


def test_a_refused_file_that_the_listing_shows_is_not_taken_for_absent(bucket, network):
    url = bucket.put("v/added_tokens.json", b'{"new": 100}')
    network.harm = lambda request: proxy.FORBIDDEN if ".json" in request.target else None
    assert not storage.is_file(f"{bucket.url}/v/tokenizer.json")
    with pytest.raises(PermissionError, match="access denied"):
        storage.is_file(url)


def test_an_object_with_a_content_encoding_is_read_as_it_is_stored(bucket):
    bucket.put(SHARD, gzip.compress(GOOD * 5 + LEAK), ContentEncoding="gzip")
    report = audit(bucket.url, vocab_size=100)
    assert (report.records, report.counts) == (6, {"padding_leak": 1})


def test_folders_are_listed_at_the_same_time(bucket, network):
    shards = [bucket.put(f"part{index}/{SHARD}", GOOD) for index in range(4)]
    meeting = threading.Barrier(len(shards), timeout=30)

    def hold_until_all_ask(request):
        if "prefix=" in request.target and "part" in request.target:
            meeting.wait()

    network.harm = hold_until_all_ask
    assert storage.expand_glob(f"{bucket.url}/*/p-*") == shards
    assert [file.path for file in audit(bucket.url, vocab_size=100, workers=4).files] == shards


def test_datasets_are_recognised_and_previewed_at_the_same_time(bucket, network):
    for name in ("a", "b", "c"):
        bucket.put(f"{name}.tfrecord", GOOD)
    meeting = threading.Barrier(3, timeout=30)

    def hold_until_all_ask(request):
        if request.end and network.requests.count(request) <= 2:
            meeting.wait()

    network.harm = hold_until_all_ask
    assert (audit(bucket.url, vocab_size=100, workers=1).records, meeting.broken) == (3, False)


def test_a_bucket_is_repaired_into_a_local_folder(bucket, tmp_path):
    bucket.put(SHARD, GOOD * 10_000 + LEAK)
    bucket.put("vocab.p.100.subwords", VOCABULARY)
    report = audit(bucket.url, repair_dir=tmp_path / "mended")
    assert (report.status, report.records, report.repair.mended) == ("clean", 10_001, 1)
    assert (tmp_path / "mended/vocab.p.100.subwords").read_bytes() == VOCABULARY


def test_a_repair_over_a_failing_network_leaves_no_short_copy(bucket, network, tmp_path):
    bucket.put(SHARD, GOOD * 10_000 + LEAK)
    network.harm = lambda request: proxy.SHORT if request.start else None
    with pytest.raises(AuditError, match="tried 3 times"):
        audit(bucket.url, vocab_size=100, repair_dir=tmp_path / "mended")
    assert not (tmp_path / "mended" / SHARD).exists()


def test_show_prints_a_record_of_an_object(bucket):
    url = bucket.put(SHARD, GOOD * 10_000 + LEAK + GOOD * 200_000)
    bucket.put("vocab.p.100.subwords", VOCABULARY)
    run = run_audit("--show", f"{url}:10000")
    assert (run.returncode, run.stderr) == (1, "")
    assert "-1" in run.stdout and "w3" in run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("workers", [2, 16])
def test_objects_larger_than_the_memory_limit_stream_without_touching_the_disk(bucket, workers):
    count = 100 * 2**20 // len(GOOD)
    for index in range(3):
        bucket.put(f"p-train-0000{index}-of-00003", GOOD * count)
    before = (
        "import atexit, resource, sys\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "sys.dont_write_bytecode = True\n"
        "peak = lambda: open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
        "atexit.register(lambda: print(peak(), file=sys.stderr))"
    )
    run = run_audit(bucket.url, "--vocab_size=100", f"--workers={workers}", "--json=-", before=before)
    assert (run.returncode, json.loads(run.stdout)["records"]) == (0, 3 * count)
    assert int(run.stderr) * 1024 < 150e6
