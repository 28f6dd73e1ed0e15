"""Reads a few records from places spread over a file."""

from bisect import bisect_right
from contextlib import closing
from typing import Any, Iterator, List, Optional, Tuple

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
from t2t_guard.auditor.results.tally import FileScan

_CHUNK_BYTES = 2**15
_LANDMARK_BYTES = 2**19 + 2**18
_MAX_RUN_BYTES = 2**22


class LandmarkListener(Listener):
    """Notes where some records start, so that a sample can jump near any record."""

    needs_records = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.landmarks: List[Tuple[int, int]] = []

    def on_records(self, first_record: int, count: int, records: memoryview, offset: int) -> None:
        if offset >= (self.landmarks[-1][1] if self.landmarks else 0) + _LANDMARK_BYTES:
            self.landmarks.append((first_record, offset))


def sample_records(shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
    with storage.open_file(shard.path) as raw, closing(_Cursor(shard)) as cursor:
        compression = compression_of(raw.read(HEAD_BYTES))
        if compression != "none":  # It can be read only from its start.
            cursor.jump(Inflater(raw, compression), 0)
            yield from cursor.take(0, places * count)
            return
        records, landmarks = (scan.records, [(0, 0), *scan.landmarks]) if scan else (0, [(0, 0)])
        is_small = records <= places * count
        for first in [0] if is_small else [records * i // places for i in range(places)]:
            number, offset = landmarks[bisect_right(landmarks, (first, 2**63)) - 1]
            if cursor.number < number:
                raw.seek(offset)
                cursor.jump(raw, number)
            yield from cursor.take(first, places * count if is_small else count)


class _Cursor:
    """Steps from record to record, and stops at damage."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self.number = shard, -1
        self._window = Window(None, 0, lambda: None, 0)

    def jump(self, stream: Any, number: int) -> None:
        self.close()
        self._window, self.number = Window(stream, 0, lambda: None, _CHUNK_BYTES), number

    def close(self) -> None:
        self._window.close()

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
