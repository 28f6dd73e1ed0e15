"""A sliding view of a stream. It grows as bytes arrive, never because a length field says so."""

import os
import threading
from typing import Any, Callable

# Large enough that workers seldom wait for the GIL, and small enough for the cache. Each worker holds one.
SMALL_CHUNK_BYTES = 2**18
CHUNK_BYTES = 2**20 if (os.cpu_count() or 1) <= 64 else SMALL_CHUNK_BYTES
_LARGE_BYTES = 16 * 2**20
# Keeps memory bounded whatever the number of workers.
_large_windows = threading.Semaphore(2)


class Window:
    def __init__(self, stream: Any, offset: int, before_read: Callable[[], None], chunk: int) -> None:
        self.offset = offset
        self._stream = stream
        self._before_read = before_read
        self._chunk = chunk
        self._buffer = _new_buffer(chunk)
        self._start = self._end = 0
        self._stream_ended = False
        self._is_large = False

    def __len__(self) -> int:
        return self._end - self._start

    def view(self) -> memoryview:
        return self._buffer[self._start : self._end]

    def peek(self, size: int, skip: int = 0) -> bytes:
        return bytes(self.view()[skip : skip + size])

    def advance(self, size: int) -> None:
        self._start += size
        self.offset += size

    def fill(self, size: int) -> bool:
        """Reads until `size` bytes are in view. False if the stream ends first."""
        while self._end - self._start < size:
            if self._stream_ended:
                return False
            self._before_read()
            self._make_room(size)
            count = self._stream.readinto(self._buffer[self._end : self._end + self._chunk])
            self._end += count
            self._stream_ended = not count
        return True

    def close(self) -> None:
        self._buffer = memoryview(b"")
        if self._is_large:
            self._is_large = False
            _large_windows.release()

    def _make_room(self, size: int) -> None:
        held, capacity = self.view(), len(self._buffer)
        if len(held) == capacity:
            capacity = min(2 * capacity, size + self._chunk)
            if capacity > _LARGE_BYTES and not self._is_large:
                self._is_large = _large_windows.acquire()
            self._buffer = _new_buffer(capacity)
        elif not self._start:
            return
        self._buffer[: len(held)] = held
        self._start, self._end = 0, len(held)


def _new_buffer(size: int) -> memoryview:
    """A large one would start 16 bytes into a page, which some AMD processors fill four times more slowly."""
    return memoryview(bytearray(64 + size))[64:]
