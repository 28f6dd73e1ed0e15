"""Tells pyarrow's complaints about a file's bytes from failures to read them. It raises OSError for both."""

import os
from contextlib import contextmanager
from typing import Any, BinaryIO, Callable, Iterator, Optional

import pyarrow as pa

from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, first_line


class WatchedStream:
    """Remembers its own failure."""

    closed = False

    def __init__(self, stream: BinaryIO, on_read: OnRead = lambda size: None) -> None:
        self._stream: Any = stream
        self._on_read = on_read
        self._failure: Optional[BaseException] = None
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        with self._watching():
            data = bytes(self._stream.read(size))
            self._on_read(len(data))
            return data

    def readinto(self, room: Any) -> int:
        with self._watching():
            return int(self._stream.readinto(room))

    def close(self) -> None:
        """Its opener does that."""

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise

    @contextmanager
    def decoding(self, damage: Callable[[str], Damage]) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if self._failure:
                raise self._failure from None
            if isinstance(error, OSError) and error.errno:  # From a file that pyarrow opened itself.
                raise OSError(error.errno, os.strerror(error.errno)) from None
            if isinstance(error, MemoryError):
                raise MemoryError from None
            if isinstance(error, pa.ArrowNotImplementedError):
                raise Unread(f"uses a feature that pyarrow does not read: {first_line(error)}") from None
            raise damage(first_line(error)) from None
