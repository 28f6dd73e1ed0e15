"""A remote file as a stream that reads ahead. It gives one version's bytes, all of them, or raises."""

import errno
import io
import os
import weakref
from collections import deque
from concurrent.futures import Future
from typing import Any, Deque, NamedTuple, Optional, Tuple

from t2t_guard.storage.drivers import Info, fresh_info
from t2t_guard.storage.entry import CHANGED
from t2t_guard.storage.failures import Permanent, with_retries
from t2t_guard.storage.ranges import ranges_of

FIRST_BLOCK_BYTES = 64 * 2**10
MAX_BLOCK_BYTES = 4 * 2**20
_GROWTH = 4
# Blocks in flight, shared by the open streams. Each may always have one, and more streams get smaller ones.
_SHARED_BLOCKS = 4
_MIN_SHARE_BYTES = 2**19
# What drivers call a file's version, the most telling first.
_VERSION_KEYS = (
    "generation",
    "blob_id",
    "xet_hash",
    "ETag",
    "etag",
    "mtime",
    "LastModified",
    "last_modified",
    "Last-Modified",
)
_TOO_MANY_BYTES = "; the server ignores byte ranges, or sends a Content-Encoding, so audit a local copy"

_open_streams: "weakref.WeakSet[RemoteFile]" = weakref.WeakSet()


class _Request(NamedTuple):
    start: int
    end: int
    answer: "Future[bytes]"


class RemoteFile(io.RawIOBase):
    def __init__(self, filesystem: Any, path: str, info: Info) -> None:
        self._filesystem, self._path = filesystem, path
        self._ranges = ranges_of(filesystem, path)
        self._requests: Deque[_Request] = deque()
        self._size, self._version = int(info["size"]), _version(info)
        self._position = self._block_start = 0
        self._block = memoryview(b"")
        self._next_block_bytes = FIRST_BLOCK_BYTES
        self._unconfirmed_blocks = 0  # Taken since the version was last seen unchanged.
        _open_streams.add(self)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self.closed:
            raise ValueError("read from a closed file")
        room = memoryview(buffer).cast("B")
        wanted, done = max(0, min(len(room), self._size - self._position)), 0
        while done < wanted:
            position = self._position + done
            if not 0 <= position - self._block_start < len(self._block):
                self._load_block(position, wanted - done)
            skip = position - self._block_start
            count = min(wanted - done, len(self._block) - skip)
            room[done : done + count] = self._block[skip : skip + count]
            done += count
        self._position += done
        return done

    def __exit__(self, error_type: Any, *_: Any) -> None:
        try:
            if error_type is None and self._unconfirmed_blocks > 1:  # The reader stopped before the end.
                self._confirm_version()
        finally:
            self.close()

    def close(self) -> None:
        self._cancel_requests()
        self._ranges.release()
        self._block = memoryview(b"")
        _open_streams.discard(self)
        super().close()

    def _load_block(self, start: int, wanted: int) -> None:
        """Reading ahead begins with the second block in a row, so a glance at a header stays cheap."""
        is_sequential = bool(self._block) and start == self._block_start + len(self._block)
        self._block = memoryview(b"")
        if not is_sequential:
            self._cancel_requests()
            self._next_block_bytes = max(FIRST_BLOCK_BYTES, wanted)
        if not self._requests:
            self._request(start)
        if is_sequential:
            self._read_ahead(self._requests[-1].end)
        block = self._await(self._requests.popleft())
        end = start + len(block)
        self._unconfirmed_blocks += 1
        if end == self._size:
            self._confirm_version()
        elif is_sequential:
            self._read_ahead(self._requests[-1].end if self._requests else end)
        self._block_start, self._block = start, memoryview(block)

    def _read_ahead(self, start: int) -> None:
        limit = min(self._ranges.max_pending, max(1, _SHARED_BLOCKS // max(1, len(_open_streams))))
        while start < self._size and len(self._requests) < limit:
            start = self._request(start)

    def _request(self, start: int) -> int:
        share = MAX_BLOCK_BYTES * _SHARED_BLOCKS // max(_SHARED_BLOCKS, len(_open_streams))
        size = min(self._next_block_bytes, max(share, _MIN_SHARE_BYTES))
        end = min(start + size, self._size)
        self._next_block_bytes = size * _GROWTH
        self._requests.append(_Request(start, end, self._ranges.fetch(start, end)))
        return end

    def _await(self, request: _Request) -> bytes:
        start, end = request.start, request.end
        answer: Optional[Future[bytes]] = request.answer

        def attempt() -> bytes:
            nonlocal answer
            if answer is None:
                self._require_same_version()  # A shrunken file explains a failure better than the failure.
            awaited, answer = answer or self._ranges.fetch(start, end), None
            block = awaited.result()
            if len(block) != end - start:
                hint = _TOO_MANY_BYTES if len(block) > end - start else ""
                raise OSError(errno.EIO, f"asked for {end - start:,} bytes at {start:,}, got {len(block):,}{hint}")
            return block

        return with_retries(attempt)

    def _confirm_version(self) -> None:
        with_retries(self._require_same_version)
        self._unconfirmed_blocks = 0

    def _require_same_version(self) -> None:
        self._cancel_requests()
        self._ranges.release()
        if _version(fresh_info(self._filesystem, self._path)) != self._version:
            raise Permanent(errno.ESTALE, CHANGED)

    def _cancel_requests(self) -> None:
        while self._requests:
            self._requests.pop().answer.cancel()


def _version(info: Info) -> Tuple[Any, Any]:
    return info.get("size"), next((info[key] for key in (*_VERSION_KEYS, "created") if info.get(key)), None)
