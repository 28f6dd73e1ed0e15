"""Reads a few records from places spread over a file."""

from contextlib import closing
from typing import Any, Iterator, Optional

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Sampled, Shard
from t2t_guard.auditor.formats.compiled import native
from t2t_guard.auditor.formats.compression import Inflater
from t2t_guard.auditor.formats.tfrecord.framing import (
    FRAME_BYTES,
    HEADER_BYTES,
    MAX_RECORD_BYTES,
    frame,
    payload_length,
)
from t2t_guard.auditor.formats.tfrecord.inflate import HEAD_BYTES, compression_of
from t2t_guard.auditor.formats.tfrecord.values import sampled_features
from t2t_guard.auditor.formats.tfrecord.walk import Listener
from t2t_guard.auditor.formats.tfrecord.window import Window
from t2t_guard.auditor.results.landmarks import Landmarks
from t2t_guard.auditor.results.tally import FileScan

_CHUNK_BYTES = 2**15
_LANDMARK_BYTES = 2**19 + 2**18
_MAX_RUN_BYTES = 2**22


class LandmarkListener(Listener):
    needs_records = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.landmarks, self._last = Landmarks.new(), 0

    def on_records(self, first_record: int, count: int, records: memoryview, offset: int) -> None:
        if offset >= self._last + _LANDMARK_BYTES:
            self.landmarks.add([first_record], [offset])
            self._last = offset


def sample_records(shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
    with storage.open_file(shard.path) as raw:
        compression = compression_of(raw.read(HEAD_BYTES))
        raw.seek(0)
        records, landmarks = (scan.records, scan.landmarks) if scan else (0, Landmarks())
        with closing(_Cursor(shard, raw if compression == "none" else Inflater(raw, compression))) as cursor:
            if compression != "none" or records <= places * count:  # A compressed file is read from its start.
                yield from cursor.take(0, places * count)
                return
            for first in (records * i // places for i in range(places)):
                number, offset = landmarks.before(first)
                if offset and cursor.number < number:
                    cursor.jump(offset, number)
                yield from cursor.take(first, count)


class _Cursor:
    """Steps from record to record, and stops at damage."""

    def __init__(self, shard: Shard, stream: Any) -> None:
        self._shard, self._stream, self.number = shard, stream, 0
        self._window = self._new_window()

    def jump(self, offset: int, number: int) -> None:
        self.close()
        self._stream.seek(offset)
        self._window, self.number = self._new_window(), number

    def close(self) -> None:
        self._window.close()

    def _new_window(self) -> Window:
        return Window(self._stream, 0, lambda: None, _CHUNK_BYTES)

    def take(self, first: int, count: int) -> Iterator[Sampled]:
        window, taken = self._window, 0
        while self.number < first + count and taken < _MAX_RUN_BYTES:
            if self.number < first:
                self._pass_buffered(first)
            length = payload_length(window.peek(HEADER_BYTES)) if window.fill(HEADER_BYTES) else None
            if length is None or length > MAX_RECORD_BYTES or not window.fill(length + FRAME_BYTES):
                return
            record = window.peek(length + FRAME_BYTES)
            window.advance(len(record))
            self.number += 1
            if self.number > first and frame(record[HEADER_BYTES:-4]) == record:
                taken += length
                yield Sampled(self.number - 1, sampled_features(record[HEADER_BYTES:-4], self._shard.packings))

    def _pass_buffered(self, first: int) -> None:
        if native():  # Else `take` steps over each.
            size, count = native().pass_records(self._window.view(), first - self.number)
            self._window.advance(size)
            self.number += count
