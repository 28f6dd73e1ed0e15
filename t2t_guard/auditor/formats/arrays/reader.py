"""Reads tables of arrays, one after another."""

from typing import Any, BinaryIO, Dict, Iterator, List, Optional, Sequence

import numpy as np

from t2t_guard.auditor.formats.arrays.files import ArrayFile, PickleFile, SafetensorsFile
from t2t_guard.auditor.formats.arrays.tables import Table, features_by_split, is_unread, tables_of
from t2t_guard.auditor.formats.arrays.zips import ZippedArrays
from t2t_guard.auditor.formats.base import Destination, OnRead, Part
from t2t_guard.auditor.formats.columnar.faults import Unread, corrupt
from t2t_guard.auditor.formats.columnar.reader import (
    BATCH_BYTES,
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
from t2t_guard.auditor.formats.signatures import ZIP, is_pickle, is_safetensors
from t2t_guard.errors import AuditError

_COLUMN_MAJOR_BYTES = 16 * 2**20  # Each batch of such an array costs a read for every column.
OPAQUE = "holds objects that are not read, since that would run a pickle"


def opened(stream: BinaryIO, on_read: OnRead = lambda size: None) -> ArrayFile:
    stream.seek(0)
    head = stream.read(16)
    if head.startswith(ZIP):
        return ZippedArrays(stream, on_read)
    if is_safetensors(head) or is_pickle(head):
        return (SafetensorsFile if is_safetensors(head) else PickleFile)(stream, on_read)
    raise corrupt("The file does not begin as its siblings do.", 0)


class TableReader(Reader):
    """Records are numbered through the tables in turn."""

    parts_count_records = True
    tables: List[Table]

    def use(self, tables: List[Table]) -> None:
        self.tables, self.rows = tables, sum(table.rows for table in tables)
        firsts = ((one.name, one.first) for table in tables for one in table.features)
        self.dtypes = {name: np.dtype(first.dtype).name for name, first in firsts if first.holds_integers}

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self.rows, count)

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Batch]:
        start, stop = part or (0, self.rows)
        for table in self.tables:
            yield from self._batches_of(table, max(0, start), min(stop, table.rows), is_wanted is None)
            start, stop = start - table.rows, stop - table.rows
        if stop >= 0:
            self.check_rest()

    def check_rest(self) -> None:
        """Raises Damage for what reading the ids did not show."""

    def _batches_of(self, table: Table, start: int, stop: int, is_shown: bool) -> Iterator[Batch]:
        lead, *others = table.features
        array = lead.first
        is_plain = not others and len(lead.pieces) == 1 and array.place is None and array.strides is None
        is_plain = is_plain and array.holds_integers and len(array.shape) == 2 and not is_shown
        is_scattered = any(one.first.steps[:1] < one.first.steps[-1:] for one in table.features)
        size = SKIM_BYTES if is_plain else _COLUMN_MAJOR_BYTES if is_scattered else BATCH_BYTES
        row_bytes = sum(one.size * one.first.width for one in table.features) // max(1, table.rows)
        step = max(1, min(BATCH_ROWS, self.batch_bytes(size) // max(1, row_bytes)))
        window = Window(self.stream, self.on_read)
        for first in range(start, stop, step):
            rows = min(step, stop - first)
            piece = next(lead.slices(first, first + rows))
            if is_plain and piece.start + rows * row_bytes <= self.size:  # The C can read these from the file.
                offsets = np.arange(rows + 1) * (piece.size // rows)
                yield from self.rows_in_file(window, lead.name, np.dtype(array.dtype), piece.start, offsets)
                continue
            both = {one.name: one.column(first, first + rows, is_shown) for one in table.features}
            is_placed = array.place is None and array.strides is None and len(lead.pieces) == 1 and len(array.shape) > 1
            yield Batch(
                rows,
                {name: column for name, (column, _) in both.items()},
                piece.start + np.arange(rows + 1) * (piece.size // rows * piece.width) if is_placed else None,
                source={name: stored for name, (_, stored) in both.items() if stored},
            )

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        floats = {name: one.row(row, limit) for name, one in batch.source.items() if batch.columns[name].other}
        return {**super().record(batch, row, limit), **floats}


class NamedArraysReader(TableReader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._file = opened(self.stream, self.on_read)
        splits = features_by_split(self._file, self.shard.details.feature)
        self._unread = [one.name for features in splits.values() for one in features if is_unread(one)]
        self.use([table for features in splits.values() for table in tables_of(features)])

    def split(self, count: int) -> Sequence[Part]:
        return () if self._file.has_checksums else super().split(count)

    def check_rest(self) -> None:
        if not self.is_sampled:
            self._file.check_rest()
        if self._unread:
            raise Unread(f"holds {self._unread[0]} as objects, and not as numbers")
        if self._file.is_opaque and not self.rows:
            raise Unread(OPAQUE)

    def writer(self, destination: Destination) -> Writer:
        raise AuditError(
            f"cannot repair: {self.shard.path} is a .{self.shard.format} file, which a repair does not write. "
            "Mend it with the library that wrote it, or leave it out with --exclude"
        )


VERBS = Columns(NamedArraysReader)
