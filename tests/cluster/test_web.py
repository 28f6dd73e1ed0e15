"""Files on a web server. It is here because the driver needs aiohttp, which comes with s3fs."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from t2t_guard import AuditError, audit, storage
from tests.cluster import proxy
from tests.cluster.corpus import GOOD, LEAK, write_files
from tests.cluster.seaweed import HOST
from tests.support.installed import import_or_skip

import_or_skip("apache_beam")
import_or_skip("s3fs")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Python's own server, which ignores byte ranges, behind the proxy."""
    monkeypatch.setattr("t2t_guard.storage.failures.FIRST_PAUSE_SECONDS", 0)
    write_files(tmp_path, {"small.tfrecord": GOOD + LEAK, "large.tfrecord": GOOD * 10_000})
    with ThreadingHTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory=str(tmp_path))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with proxy.Proxy(server.server_port) as front:
            yield front
            front.shutdown()
        server.shutdown()


def test_a_named_file_is_audited(site):
    report = audit(f"{site.url}/small.tfrecord", vocab_size=100)
    assert (report.records, report.counts) == (2, {"padding_leak": 1})


def test_a_server_that_ignores_ranges_leaves_a_file_unchecked(site):
    report = audit(f"{site.url}/large.tfrecord", vocab_size=100)
    assert (report.status, report.counts) == ("incomplete", {})


@pytest.mark.parametrize("path", ["", "*.tfrecord"])
def test_an_index_page_is_not_trusted_as_a_listing(site, path):
    with pytest.raises(AuditError, match="name each file"):
        audit(f"{site.url}/{path}")


def test_only_not_found_means_that_a_file_is_missing(site):
    assert not storage.is_file(f"{site.url}/absent")
    site.harm = lambda request: proxy.BUSY
    with pytest.raises(OSError, match=r"503.*tried 3 times"):
        storage.is_file(f"{site.url}/small.tfrecord")
