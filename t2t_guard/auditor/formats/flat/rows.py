"""NumPy arrays of two or more dimensions. A record is a row."""

from functools import reduce
from operator import mul
from typing import Any, Iterator, Optional, Sequence

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import MAX_RECORD_IDS, Unread, cut, trailing
from t2t_guard.auditor.formats.columnar.reader import (
    BATCH_ROWS,
    Batch,
    IsWanted,
    Reader,
    Window,
    Writer,
    even_parts,
)
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.columnar.skimming import SKIM_BYTES
from t2t_guard.auditor.formats.flat.layout import HEAD_BYTES, npy_layout
from t2t_guard.auditor.formats.flat.writer import RowWriter
from t2t_guard.formatting import plural

_COLUMN_MAJOR_BYTES = 16 * 2**20  # Each batch of such a file costs a read for every column.


class RowReader(Reader):
    parts_count_records = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.stream.seek(0)
        self.layout = npy_layout(self.stream.read(HEAD_BYTES))
        self.feature, self.dtype = self.shard.details.feature, np.dtype(self.layout.dtype)
        self.dtypes = {self.feature: self.dtype.name}
        self.rows, *self.row_shape = self.layout.shape or (0,)
        self._length = reduce(mul, self.row_shape, 1)
        if self._length > MAX_RECORD_IDS:
            raise Unread.long_record()
        self._row_bytes = self._length * self.dtype.itemsize
        self._whole_rows = min(self.rows, (self.size - self.layout.start) // self._row_bytes) if self._length else 0
        if self.layout.is_column_major and self._whole_rows < self.rows:
            self._whole_rows = 0

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self._whole_rows, count)

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Batch]:
        window, layout = Window(self.stream, self.on_read), self.layout
        start, stop = part or (0, self._whole_rows)
        size = _COLUMN_MAJOR_BYTES if layout.is_column_major else SKIM_BYTES
        step = max(1, min(BATCH_ROWS, self.batch_bytes(size) // max(1, self._row_bytes)))
        for first in range(start, min(stop, self._whole_rows), step):
            rows = min(step, stop - first, self._whole_rows - first)
            offsets, at = np.arange(rows + 1) * self._length, layout.start + first * self._row_bytes
            if layout.is_column_major:
                yield Batch(rows, {self.feature: Column(self._transposed(window, first, rows), offsets)})
            else:
                yield from self.rows_in_file(window, self.feature, self.dtype, at, offsets)
        end = layout.start + self.rows * self._row_bytes
        if stop >= self._whole_rows and self.size < end:
            message = f"The file ends after {self._whole_rows:,} of its {plural(self.rows, 'row')}."
            raise cut(message, layout.start + self._whole_rows * self._row_bytes)
        if stop >= self._whole_rows and self.size > end:
            raise trailing(f"The array is followed by {plural(self.size - end, 'byte')}, which NumPy skips.", end)

    def writer(self, destination: Destination) -> Writer:
        return RowWriter(self, destination)

    def _transposed(self, window: Window, first: int, rows: int) -> Any:
        if rows == self.rows:
            columns = window.array(self.layout.start, self.dtype, rows * self._length)
        else:
            columns = np.empty((self._length, rows), self.dtype)
            for index in range(self._length):
                at = self.layout.start + (index * self.rows + first) * self.dtype.itemsize
                columns[index] = window.array(at, self.dtype, rows)
        return columns.reshape(*reversed(self.row_shape), rows).T.ravel()


VERBS = Columns(RowReader)
