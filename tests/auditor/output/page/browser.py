"""Drives headless Chromium over its DevTools pipe, with the standard library alone."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--remote-debugging-pipe",
)
_PATIENCE_SECONDS = 120


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    """Yields one tab."""
    profile = tempfile.mkdtemp()
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    # Chromium reads commands from descriptor 3 and answers on 4.
    with_pipes = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
    command = [*with_pipes, find_chromium(), *_FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()
    finally:
        shutil.rmtree(profile, ignore_errors=True)  # Its child processes may still be writing.


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._calls, self._address = process, b"", 0, {}
        self._events = []
        target = self._call("Target.createTarget", url="about:blank")
        self._address = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self._call(f"{domain}.enable")

    def open(self, path, width=1100, height=800, dark=False, obey_policy=True):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._call("Emulation.setEmulatedMedia", features=[scheme])
        self._call("Page.setBypassCSP", enabled=not obey_policy)
        self._events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The value of `expression` for each element `e` that matches."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.textContent")]

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")

    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def complaints(self):
        return [event["entry"]["text"] for event in self._seen("Log.entryAdded")]

    def screenshot(self, height, scale=1, top=0):
        """A PNG of `height` pixels, from `top` down."""
        clip = {"x": 0, "y": top, "width": self.evaluate("innerWidth"), "height": height, "scale": scale}
        return base64.b64decode(self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _call(self, method, **params):
        self._calls += 1
        command = {"id": self._calls, "method": method, "params": params, **self._address}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            message = self._receive()
            if message.get("id") == self._calls:
                assert "error" not in message, message
                return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], _PATIENCE_SECONDS)
            chunk = ready and os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium stopped answering"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(text))
        return self._events[-1]
