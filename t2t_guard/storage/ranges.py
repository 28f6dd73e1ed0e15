"""Fetches byte ranges of one remote file in the background."""

import asyncio
import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from t2t_guard.storage.drivers import is_concurrent, is_web


class ConcurrentRanges:
    """For object stores: each range is a request of its own, on the driver's event loop."""

    max_pending = 4

    def __init__(self, filesystem: Any, path: str) -> None:
        self._filesystem, self._path = filesystem, path
        self._settings = {}
        if is_web(filesystem):  # A server that compresses on the fly would count its ranges in other bytes.
            self._settings["headers"] = {**filesystem.kwargs.get("headers", {}), "Accept-Encoding": "identity"}

    def fetch(self, start: int, end: int) -> "Future[bytes]":
        # Despite its underscore, this is fsspec's documented name.
        request = self._filesystem._cat_file(self._path, start=start, end=end, **self._settings)
        return asyncio.run_coroutine_threadsafe(request, self._filesystem.loop)

    def release(self) -> None:
        """Nothing is held between requests."""


class SerialRanges:
    """For drivers that block, and are not thread-safe: one thread reads from one handle."""

    max_pending = 1

    def __init__(self, filesystem: Any, path: str) -> None:
        self._filesystem, self._path = filesystem, path
        self._thread: Any = None
        self._handle: Any = None

    def fetch(self, start: int, end: int) -> "Future[bytes]":
        self._thread = self._thread or ThreadPoolExecutor(1)
        return self._thread.submit(self._read, start, end)

    def release(self) -> None:
        """Leaves the driver idle. The next fetch opens the file anew."""
        if self._thread:
            self._thread.shutdown()
        if self._handle is not None:
            with contextlib.suppress(Exception):  # Its connection may be what failed.
                self._handle.close()
        self._thread = self._handle = None

    def _read(self, start: int, end: int) -> bytes:
        if self._handle is None:
            self._handle = self._filesystem.open(self._path, "rb")
        self._handle.seek(start)
        return self._handle.read(end - start)


def ranges_of(filesystem: Any, path: str) -> Any:
    return (ConcurrentRanges if is_concurrent(filesystem) else SerialRanges)(filesystem, path)
