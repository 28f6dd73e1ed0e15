"""Reads sequences by their index, checking the index as it goes, and writes both files again."""

from typing import Any, Iterator, Optional, Sequence, Tuple

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import Damage, bad_index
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
from t2t_guard.auditor.formats.megatron.index import HEAD_BYTES, parse_index
from t2t_guard.auditor.formats.megatron.writer import MegatronWriter
from t2t_guard.formatting import plural

_MAX_OFFSET = 2**60  # Sums stay within int64.


class MegatronReader(Reader):
    parts_count_records = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        stream = self.files.enter_context(storage.open_file(self.shard.details.index_file))
        self.index = parse_index(stream.read(HEAD_BYTES), stream.seek(0, 2))
        self.dtype = np.dtype(self.index.dtype)
        self.dtypes = {self.shard.details.feature: self.dtype.name}
        self._index_window, self._length_window = Window(stream), Window(stream)
        self._tables = stream, self.index.lengths_at, self.index.offsets_at

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self.index.sequences, count)

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Batch]:
        window, width = Window(self.stream, self.on_read), self.dtype.itemsize
        start, stop = part or (0, self.index.sequences)
        stop, step = min(stop, self.index.sequences), self.batch_bytes(8 * BATCH_ROWS) // 8
        first, name, skimmer = start, self.shard.details.feature, self.skimmer
        while start < stop:
            if skimmer and skimmer.admits([name]):
                rows, size = skimmer.scanner.count_indexed(
                    skimmer.ledger.records, name, self.dtype, self.stream, self._tables, range(start, stop)
                )
                if rows:
                    self.on_read(size)
                    yield Batch(rows, {})
                    start += rows
                    continue
            # One more is checked than is read, since a wrong length shows only in the next one's start.
            listed, fault = self._offsets(start, min(start + step + 1, stop + 1, self.index.sequences))
            listed = listed[: min(step, stop - start) + 1]
            offsets = listed[: listed.searchsorted(self.size // width, "right")]
            yield from self.rows_in_file(window, name, self.dtype, 0, offsets)
            if len(offsets) < len(listed):
                lost = plural(self.index.sequences - start - max(len(offsets) - 1, 0), "sequence")
                raise bad_index(
                    f"The file ends after {plural(self.size, 'byte')}, but its index lists {lost} past that."
                )
            if fault and len(listed) <= min(step, stop - start):
                raise fault
            start += step
        if stop == self.index.sequences:
            self._check_end()
        self._check_documents(min(first, stop), stop)

    def writer(self, destination: Destination) -> Writer:
        return MegatronWriter(self, destination)

    def numbers(self, offset: int, dtype: str, count: int) -> Iterator[Any]:
        """One table of the index, piece by piece."""
        for first in range(0, count, BATCH_ROWS):
            at = offset + first * np.dtype(dtype).itemsize
            yield self._index_window.array(at, dtype, min(BATCH_ROWS, count - first))

    def _offsets(self, start: int, stop: int) -> Tuple[Any, Optional[Damage]]:
        """Where these sequences start and the last one ends, in ids, as far as each continues the one before."""
        index, width, before = self.index, self.dtype.itemsize, min(start, 1)
        first, count = start - before, stop - start + before
        lengths = self._length_window.array(index.lengths_at + 4 * first, "<i4", count)
        stated = self._index_window.array(index.offsets_at + 8 * first, "<i8", count)
        offsets = np.empty(count + 1, np.int64)
        offsets[0], offsets[1:] = min(max(0, int(stated[0])), _MAX_OFFSET) // width * before, lengths
        is_wrong = stated != np.cumsum(offsets, out=offsets)[:-1] * width
        if not is_wrong.any() and lengths.min() >= 0:
            return offsets[before:], None
        row = int(np.argmax(is_wrong | (lengths < 0)))
        return offsets[before:row], bad_index(
            f"The index puts sequence {first + row:,}, of {int(lengths[row]) * width:,} bytes of "
            f"{self.dtype.name}, at offset {stated[row]:,}, "
            f"but the sequences before it end at {offsets[row] * width:,}."
        )

    def _check_end(self) -> None:
        index = self.index
        offsets, fault = self._offsets(index.sequences - 1, index.sequences) if index.sequences else ([0], None)
        if fault:
            raise fault
        end = int(offsets[-1]) * self.dtype.itemsize
        if end != self.size:
            raise bad_index(f"The file has {plural(self.size, 'byte')}, but its index accounts for {end:,}.")

    def _check_documents(self, start: int, stop: int) -> None:
        """These sequences' share of the table, and the entry after it."""
        index, total, sequences = self.index, self.index.boundaries or 0, self.index.sequences
        first, end = (total * start // sequences, total * stop // sequences + 1) if sequences else (0, total)
        last, is_ordered = None, True
        for piece in self.numbers(index.boundaries_at + 8 * first, "<i8", min(end, total) - first):
            opens_well = (first or piece[0] == 0) if last is None else piece[0] >= last
            is_ordered &= bool(opens_well and (piece[1:] >= piece[:-1]).all())
            last = int(piece[-1])
        if not is_ordered or (stop == sequences and last not in (None, sequences)):
            raise bad_index(f"The index's documents do not run in order from sequence 0 to {sequences:,}.")


VERBS = Columns(MegatronReader)
