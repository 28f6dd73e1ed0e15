"""Writes the repaired copy of an array or of datatrove's documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, List

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import (
    Batch,
    Changes,
    Window,
    Writer,
)
from t2t_guard.auditor.formats.columnar.rewrite import rewritten
from t2t_guard.auditor.formats.columnar.sequences import FEATURE, quarantine_rows, require_same_places
from t2t_guard.auditor.formats.flat.layout import npy_header
from t2t_guard.errors import AuditError

if TYPE_CHECKING:
    from t2t_guard.auditor.formats.arrays.npy_reader import NpyReader
    from t2t_guard.auditor.formats.flat.documents import DocumentReader


class DocumentWriter(Writer):
    def __init__(self, reader: DocumentReader, destination: Destination) -> None:
        self._reader, self._destination, self._details = reader, destination, reader.shard.details
        self._copy, self._index = destination.create(), destination.create(self._details.index_file)
        self._count = 0
        if self._details.loss:
            self._loss = Window(reader.files.enter_context(storage.open_file(self._details.loss)))
            self._new_loss = destination.create(self._details.loss)

    def write(self, batch: Batch, first: int, changes: Changes, dropped: List[int]) -> None:
        """The ids are unsigned, so there is no padding to move or strip: the loss mask only loses whole documents."""
        column = batch.columns[FEATURE]
        if self._details.loss:
            start = int(batch.edges[0]) // self._reader.dtype.itemsize
            loss = Column(self._loss.array(start, "u1", len(column.values)), column.offsets)
            self._new_loss.write(rewritten(loss, {}, dropped).values.data)
            batch = batch._replace(columns={**batch.columns, "loss": loss})
        quarantine_rows(self._destination, batch, first, dropped)
        kept = rewritten(column, changes, dropped)
        self._copy.write(kept.values.data)
        self._index.write((self._count + kept.offsets[1:]).astype("<u8").tobytes())
        self._count += len(kept.values)

    def finish(self) -> None:
        if self._reader.metadata:
            metadata = self._reader.metadata._replace(ids=self._count)
            self._destination.create(self._details.metadata).write(metadata.to_bytes())


class RowWriter(Writer):
    """The copies are in row-major order, which loads as the same array."""

    def __init__(self, reader: NpyReader, destination: Destination) -> None:
        self._reader, self._destination, self._rows = reader, destination, 0
        self._copies = {
            name: destination.create(None if path == reader.shard.path else path) for name, path in reader.paths.items()
        }
        self._header_bytes = {
            name: self._copies[name].write(npy_header(array.dtype, array.shape))
            for name, array in reader.arrays.items()
        }

    def write(self, batch: Batch, first: int, changes: Changes, dropped: List[int]) -> None:
        shard = self._reader.shard
        for name, column in batch.source.items():
            own = {row: {name: features[name]} for row, features in changes.items() if name in features}
            require_same_places(shard, column, own, dropped)
            if own and column.values.dtype.kind not in "iu":
                raise AuditError(f"cannot repair: {name} would change beside {shard.path}, but it holds no integers")
            kept = rewritten(column, own, dropped)
            if (np.diff(kept.offsets) != column.offsets[1]).any():
                raise AuditError(f"cannot repair: the rows of {shard.path} have one length. Pass --repair_mode pad")
            self._copies[name].write(kept.values.data)
        quarantine_rows(self._destination, batch._replace(columns=batch.source), first, dropped)
        self._rows += batch.rows - len(dropped)

    def finish(self) -> None:
        if self._rows < self._reader.stated_rows:
            require_same_places(self._reader.shard, None, {}, [self._rows])
        for name, array in self._reader.arrays.items():
            self._copies[name].seek(0)
            self._copies[name].write(npy_header(array.dtype, (self._rows, *array.shape[1:]), self._header_bytes[name]))
