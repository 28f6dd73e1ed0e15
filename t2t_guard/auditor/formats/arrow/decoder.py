"""Has pyarrow decode messages whose framing has been checked."""

from collections import deque
from typing import Any, Deque, List

import pyarrow as pa

from t2t_guard.auditor.formats.arrow import messages, tables
from t2t_guard.auditor.formats.arrow.messages import Message
from t2t_guard.auditor.formats.columnar.reader import Window


class _Feed:
    """The file that pyarrow reads: only messages that have been checked."""

    closed = False

    def __init__(self) -> None:
        self.pieces: Deque[Any] = deque()

    def read(self, size: int) -> Any:
        piece = self.pieces.popleft() if self.pieces and size else b""
        if len(piece) > size:
            self.pieces.appendleft(piece[size:])
        return piece[:size]

    def close(self) -> None:
        self.pieces.clear()


class Decoder:
    def __init__(self, schema: bytes, window: Window) -> None:
        self._schema, self._window = schema, window
        self._feed, self._has_dictionaries = _Feed(), False
        self._library: Any = None

    def decode(self, message: Message) -> List[Any]:
        """A batch shares the window's memory. A dictionary waits for the next batch."""
        body = self._window.array(message.body, "u1", message.body_size).data
        is_dictionary = message.kind == messages.DICTIONARY
        self._has_dictionaries |= is_dictionary
        self._feed.pieces.extend(filter(len, (message.head, bytes(body) if is_dictionary else body)))
        if is_dictionary:
            return []
        source = self.take()
        if source is None:
            raise pa.ArrowInvalid("Its dictionaries are missing")
        tables.validate(source)
        return [source]

    def take(self) -> Any:
        """Has pyarrow read all that waits. None if that held no batch."""
        if not self._feed.pieces:
            return None
        try:
            if self._library is None:
                self._feed.pieces.appendleft(self._schema)
                options = pa.ipc.IpcReadOptions(use_threads=False)
                self._library = pa.ipc.open_stream(pa.PythonFile(self._feed, "r"), options=options)
            return self._library.read_next_batch()
        except StopIteration:
            return None
        except (pa.ArrowException, OSError):
            if not self._has_dictionaries:
                self._library = None  # After a bad header it would refuse every good batch too.
            raise
        finally:
            self._feed.pieces.clear()
