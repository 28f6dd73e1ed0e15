"""An unreliable network: an HTTP proxy on loopback that harms the requests which a test picks."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Optional

from tests.cluster.seaweed import HOST

HANG_UP = "no answer"
CUT = "the connection drops in the middle of the body"
SHORT = "half the body, with headers to match"
EMPTY = "no body, with headers to match"
BUSY = "status 503"
FORBIDDEN = "status 403"
NO_HINTS = "status 403 in place of 404"


class Request(NamedTuple):
    method: str
    target: str
    start: Optional[int]  # Of its byte range.
    end: Optional[int]


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, upstream_port):
        super().__init__((HOST, 0), _Handler)
        self.upstream_port = upstream_port
        self.url = f"http://{HOST}:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.requests = []
        self.harm = lambda request: None
        self.arrival = threading.Condition()

    def ranges(self):
        return sorted((request.start, request.end) for request in self.requests if request.end)

    def handle_error(self, request, client_address):
        """Clients hang up on the read-ahead that they no longer need."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _relay(self):
        first, _, last = self.headers.get("Range", "").partition("=")[2].partition("-")
        request = Request(self.command, self.path, *((int(first), int(last) + 1) if last else (None, None)))
        with self.server.arrival:
            self.server.requests.append(request)
            self.server.arrival.notify_all()
        harm = self.server.harm(request)
        self.close_connection = harm in (HANG_UP, CUT)
        if harm in (BUSY, FORBIDDEN):
            self._answer(503 if harm == BUSY else 403, {"Content-Length": "0"}, b"")
        elif harm != HANG_UP:
            self._answer(*self._harmed(harm))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _harmed(self, harm):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(http.client.HTTPConnection(HOST, self.server.upstream_port)) as upstream:
            upstream.request(self.command, self.path, sent or None, dict(self.headers))
            response = upstream.getresponse()
            headers, body = dict(response.getheaders()), response.read()
        if harm == NO_HINTS and response.status == 404:
            return 403, {"Content-Length": "0"}, b""
        headers.pop("Transfer-Encoding", None)
        headers.pop("Connection", None)
        if harm in (SHORT, EMPTY):
            body = body[: len(body) // 2] if harm == SHORT else b""
        if self.command != "HEAD":
            headers["Content-Length"] = str(len(body))
        return response.status, headers, body[: len(body) // 2] if harm == CUT else body

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Quiet."""
