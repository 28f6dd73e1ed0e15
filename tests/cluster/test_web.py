"""Files on a web server. It is here because the driver needs aiohttp, which comes with s3fs."""

import contextlib
import gzip
import random
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from t2t_guard import AuditError, audit, storage
from tests.cluster import proxy
from tests.cluster.corpus import GOOD, LEAK, VOCABULARY, run_audit, write_files
from tests.cluster.seaweed import HOST
from tests.support import tfr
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


def test_a_vocabulary_is_read_from_a_site_that_refuses_absent_names(site, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(VOCABULARY)
    site.harm = lambda request: proxy.NO_HINTS
    report = audit(f"{site.url}/small.tfrecord", vocab_file=f"{site.url}/vocab.txt")
    assert {feature.vocab_size for feature in report.features} == {100}


def test_a_token_before_the_host_is_neither_sent_nor_printed(site):
    run = run_audit(f"{site.url.replace('://', '://hunter2@')}/small.tfrecord", "--vocab_size=100")
    assert (run.returncode, site.requests) == (2, [])
    assert "://***@" in run.stderr and "hunter2" not in run.stderr + run.stdout


@contextlib.contextmanager
def compressing_server(content, compresses):
    """Yields a file's URL. Like nginx and the CDNs, it takes a range from the body as encoded."""
    packed = gzip.compress(content, 1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/a.tfrecord":
                self.send_error(404)
                return
            body = packed if compresses(self) else content
            first, _, last = self.headers.get("Range", "").partition("=")[2].partition("-")
            self.send_response_only(206 if last else 200)
            if body is packed:
                self.send_header("Content-Encoding", "gzip")
            body = body[int(first) : int(last) + 1] if last else body
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}/a.tfrecord"
        server.shutdown()


def varied_records(count):
    dice = random.Random(0)
    return b"".join(tfr.frame(tfr.example({"inputs": dice.choices(range(2, 100), k=30)})) for _ in range(count))


def test_a_server_that_compresses_on_request_is_asked_not_to():
    with compressing_server(varied_records(5000), lambda request: "gzip" in request.headers["Accept-Encoding"]) as url:
        report = audit(url, vocab_size=100)
    assert (report.status, report.records) == ("clean", 5000)


@pytest.mark.parametrize("methods", [("GET", "HEAD"), ("GET",)])
def test_a_server_that_always_compresses_gets_a_hint(methods, monkeypatch):
    monkeypatch.setattr("t2t_guard.storage.failures.FIRST_PAUSE_SECONDS", 0)
    server = compressing_server(varied_records(5000), lambda request: request.command in methods)
    with server as url, pytest.raises(OSError, match=r"Content-Encoding.*audit a local copy"):
        storage.read_head(url, 100)
