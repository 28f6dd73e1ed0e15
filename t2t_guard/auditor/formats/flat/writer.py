"""Writes the repaired copy of an array or of datatrove's documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, Dict, List, Sequence

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend.edits import NOWHERE, Edit, Edits, Sequences, kept_rows
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import (
    Batch,
    Window,
    Writer,
)
from t2t_guard.auditor.formats.columnar.rewrite import quarantine_rows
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

    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        ((name, column),) = batch.columns.items()
        if self._details.loss:
            start = int(batch.edges[0]) // self._reader.dtype.itemsize
            loss = Column(self._loss.array(start, "u1", len(column.values)), column.offsets)
            self._new_loss.write(kept_rows(loss, edits.get(name, Edit())._replace(places=NOWHERE), dropped).values.data)
            batch = batch._replace(columns={**batch.columns, "loss": loss})
        quarantine_rows(self._destination, batch.columns, first, dropped)
        kept = kept_rows(column, edits.get(name), dropped)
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

    def sequences(self, batch: Batch, rows: List[int], names: Sequence[str]) -> Dict[str, Sequences]:
        shapes = {name: self._reader.arrays[name].shape for name in names if name in batch.source}
        return {name: _sequences(batch.source[name], shape) for name, shape in shapes.items()}

    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        if any(len(edit.removed) for edit in edits.values()):
            path = self._reader.shard.path
            raise AuditError(f"cannot repair: the rows of {path} have one length. Pass --repair_mode pad")
        for name, column in batch.source.items():
            self._copies[name].write(kept_rows(column, edits.get(name), dropped).values.data)
        quarantine_rows(self._destination, batch.source, first, dropped)
        self._rows += batch.rows - len(dropped)

    def finish(self) -> None:
        for name, array in self._reader.arrays.items():
            self._copies[name].seek(0)
            self._copies[name].write(npy_header(array.dtype, (self._rows, *array.shape[1:]), self._header_bytes[name]))


def _sequences(column: Column, shape: Sequence[int]) -> Sequences:
    pieces = np.arange(0, len(column.values) + 1, shape[-1]) if len(shape) > 2 and shape[-1] > 1 else None
    return Sequences(column.values, column.offsets, pieces)
