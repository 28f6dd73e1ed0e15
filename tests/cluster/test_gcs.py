"""The auditor through gcsfs, on an emulator of Google Cloud Storage."""

import gzip
import importlib.util
import json
import urllib.request
import uuid

import pytest

from t2t_guard import AuditError, audit, storage
from tests.cluster import proxy
from tests.cluster.corpus import GOOD, LEAK, VOCABULARY, report_json, write_troubled_corpus
from tests.cluster.seaweed import HOST, free_ports
from tests.support.installed import import_or_skip

emulator = import_or_skip("gcp_storage_emulator.server")
# Not imported yet: it reads its settings as it loads, and conftest.py has still to set them.
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("gcsfs"), reason="needs gcsfs")


class Bucket:
    def __init__(self, server_url):
        self._server_url, self._name = server_url, uuid.uuid4().hex
        self.url = f"gs://{self._name}"
        self._post("storage/v1/b", json.dumps({"name": self._name}).encode(), "application/json")

    def put(self, name, content, **metadata):
        edge = uuid.uuid4().hex.encode()
        parts = {b"application/json": json.dumps({"name": name, **metadata}).encode(), b"binary/octet-stream": content}
        body = b"".join(b"--%s\r\nContent-Type: %s\r\n\r\n%s\r\n" % (edge, *part) for part in parts.items())
        target = f"upload/storage/v1/b/{self._name}/o?uploadType=multipart"
        self._post(target, body + b"--%s--" % edge, f"multipart/related; boundary={edge.decode()}")
        return f"{self.url}/{name}"

    def _post(self, target, body, content_type):
        request = urllib.request.Request(f"{self._server_url}/{target}", body, {"Content-Type": content_type})
        urllib.request.urlopen(request).close()


@pytest.fixture(scope="module")
def _server():
    (port,) = free_ports(1)
    with emulator.create_server(HOST, port, in_memory=True), proxy.Proxy(port) as front:
        yield front
        front.shutdown()


@pytest.fixture
def network(_server, monkeypatch):
    import fsspec

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", _server.url)
    for protocol in ("gs", "gcs"):
        monkeypatch.setitem(fsspec.config.conf, protocol, {"token": "anon", "endpoint_url": _server.url})
    _server.reset()
    return _server


@pytest.fixture
def bucket(network):
    return Bucket(f"http://{HOST}:{network.upstream_port}")


def test_a_bucket_gives_the_report_of_its_local_copy(bucket, tmp_path):
    write_troubled_corpus(tmp_path)
    (tmp_path / "other/found by content #1").rename(tmp_path / "other/found #one")  # To gcsfs, #1 is a generation.
    for path in tmp_path.rglob("*"):
        if path.is_file():
            bucket.put(f"data/{path.relative_to(tmp_path).as_posix()}", path.read_bytes())
    url = f"{bucket.url}/data"
    assert report_json(audit(url, workers=2), url) == report_json(audit(tmp_path, workers=1), tmp_path)


def test_a_refusal_is_named_and_not_retried(bucket, network):
    with storage.open_file(bucket.put("a.tfrecord", GOOD)) as stream:
        network.harm = lambda request: proxy.FORBIDDEN
        with pytest.raises(PermissionError, match="check the credentials"):
            stream.read(10)
    assert len(network.ranges()) == 1
    with pytest.raises(AuditError, match=r"check the credentials$"):
        audit(f"{bucket.url}/a.tfrecord", vocab_size=100)


@pytest.mark.parametrize("folder", ["", "data/", "data/sub/"])
@pytest.mark.parametrize("has_marker", [False, True])
def test_keys_with_two_slashes_are_unchecked(bucket, folder, has_marker):
    bucket.put("data/a.tfrecord", GOOD)
    bucket.put(f"{folder}/b.tfrecord", LEAK)
    if has_marker and folder:
        bucket.put(folder, b"")
    report = audit(bucket.url, vocab_size=100)
    assert (report.status, report.records, len(report.unchecked)) == ("incomplete", 1, 1)
    with pytest.raises(AuditError, match="keys with //"):
        audit(f"{bucket.url}/**/*.tfrecord", vocab_size=100)


def test_folder_markers_raise_no_alarm(bucket):
    for name in ("data/", "data/empty/", "data/sub/"):
        bucket.put(name, b"")
    bucket.put("data/sub/a.tfrecord", GOOD)
    assert audit(f"{bucket.url}/data", vocab_size=100).status == "clean"


def test_an_object_with_a_content_encoding_is_unchecked_with_the_command_that_clears_it(bucket):
    bucket.put("a.tfrecord", GOOD)
    url = bucket.put("b.tfrecord", gzip.compress(LEAK), contentEncoding="gzip")
    report = audit(bucket.url, vocab_size=100)
    assert (report.status, [entry.file for entry in report.unchecked]) == ("incomplete", [url])
    assert f"--clear-content-encoding {url}" in json.dumps(report.to_dict())


def test_a_vocabulary_is_read_from_a_bucket_that_refuses_absent_keys(bucket, network):
    shard, vocabulary = bucket.put("a.tfrecord", GOOD), bucket.put("v/vocab.txt", VOCABULARY)
    network.harm = lambda request: proxy.FORBIDDEN if "prefix=" in request.target else proxy.NO_HINTS
    report = audit(shard, vocab_file=vocabulary)
    assert (report.status, {feature.vocab_size for feature in report.features}) == ("clean", {100})


def test_an_object_replaced_during_the_read_raises(bucket):
    url = bucket.put("big", bytes(2**18))
    with pytest.raises(OSError, match="changed while"), storage.open_file(url) as stream:
        stream.read(10)
        bucket.put("big", b"1" * 2**18)
        stream.read(2**18)
