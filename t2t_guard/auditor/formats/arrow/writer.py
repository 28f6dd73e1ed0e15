"""Writes the repaired copy of an Arrow or Parquet file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Dict, List, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from t2t_guard.auditor.formats.arrow import tables
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.faults import (
    first_line,
)
from t2t_guard.auditor.formats.columnar.reader import (
    Batch,
    Changes,
    Writer,
)
from t2t_guard.auditor.formats.columnar.rows import refilled
from t2t_guard.errors import AuditError

if TYPE_CHECKING:
    from t2t_guard.auditor.formats.arrow.ipc import ArrowReader
    from t2t_guard.auditor.formats.arrow.parquet import ParquetReader


_ROW_GROUP_BYTES = 32 * 2**20  # In a repaired copy.


class ParquetWriter(Writer):
    def __init__(self, reader: ParquetReader, destination: Destination) -> None:
        self._reader, self._destination = reader, destination
        self._open: Dict[str, Any] = {}
        self._pending: Dict[str, List[Any]] = {"copy": [], "records": []}

    def write(self, batch: Batch, first: int, changes: Changes, dropped: List[int]) -> None:
        if batch.place is not None:  # Row groups stay as they were, unless they are large.
            self._flush("copy")
        self._pending["copy"].append(repaired(self._reader.shard.path, batch.source, changes, dropped))
        if dropped:
            self._pending["records"].append(rows_of(batch.source, dropped))
        for content, pending in self._pending.items():
            if sum(source.get_total_buffer_size() for source in pending) > _ROW_GROUP_BYTES:
                self._flush(content)

    def finish(self) -> None:
        for content in self._pending:
            self._flush(content)
        self._writer("copy")

    def close(self) -> None:
        for writer in self._open.values():
            writer.close()

    def _flush(self, content: str) -> None:
        table = pa.Table.from_batches(self._pending[content], self._reader.schema)
        self._pending[content] = []
        if table.num_rows:
            self._writer(content).write_table(table)

    def _writer(self, content: str) -> Any:
        if content not in self._open:
            sink = self._destination.create() if content == "copy" else self._destination.quarantine(content)
            schema, codec = self._reader.schema, self._reader.compression
            self._open[content] = pq.ParquetWriter(sink, schema, compression=codec, write_page_checksum=True)
        return self._open[content]


class ArrowWriter(Writer):
    def __init__(self, reader: ArrowReader, destination: Destination) -> None:
        self._reader, self._destination = reader, destination
        self._open: Dict[str, Any] = {}

    def write(self, batch: Batch, first: int, changes: Changes, dropped: List[int]) -> None:
        path = self._reader.shard.path
        try:
            self._writer("copy").write_batch(repaired(path, batch.source, changes, dropped))
        except pa.ArrowInvalid as error:
            raise AuditError(f"cannot repair {path}: {first_line(error)}. Pass --repair_mode drop") from None
        if dropped:
            self._writer("records").write_batch(rows_of(batch.source, dropped))

    def finish(self) -> None:
        self._writer("copy")

    def close(self) -> None:
        for writer in self._open.values():
            writer.close()

    def _writer(self, content: str) -> Any:
        if content not in self._open:
            reader = self._reader
            sink = self._destination.create() if content == "copy" else self._destination.quarantine(content)
            codec = None if reader.compression == "none" else reader.compression
            options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False, emit_dictionary_deltas=True)
            new = pa.ipc.new_file if reader.is_file else pa.ipc.new_stream
            self._open[content] = new(sink, reader.schema, options=options)
        return self._open[content]


def repaired(path: str, source: Any, changes: Changes, dropped: Sequence[int]) -> Any:
    """The rows that stay, with their changes. Other columns are not touched."""
    arrays, leaves = source.columns, {leaf.name: leaf for leaf in tables.leaves_of(source.schema)}
    values: Dict[str, Dict[int, Any]] = {}
    for row, features in changes.items():
        for name, ids in features.items():
            leaf = leaves[name]
            rows = values.setdefault(leaf.column, {})
            rows[row] = refilled(rows.get(row) or source.column(leaf.column)[row].as_py(), leaf.steps, iter(ids))
    for name, rows in values.items():
        index, order = source.schema.get_field_index(name), np.arange(source.num_rows)
        order[list(rows)] = source.num_rows + np.arange(len(rows))
        try:
            new = pa.array(list(rows.values()), arrays[index].type)
        except (pa.ArrowException, OverflowError):
            raise AuditError(
                f"cannot repair: the mended {name} of {path} does not fit its type, {arrays[index].type}. "
                "Pass --repair_mode drop, or for lists of a fixed size --repair_mode pad"
            ) from None
        arrays[index] = pa.concat_arrays([arrays[index], new]).take(order)
    changed = pa.RecordBatch.from_arrays(arrays, schema=source.schema)
    return rows_of(changed, np.delete(np.arange(source.num_rows), dropped)) if dropped else changed


def rows_of(source: Any, rows: Any) -> Any:
    try:
        return source.take(rows)
    except pa.ArrowNotImplementedError:  # As for string views, which polars writes.
        rows = np.asarray(rows)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        pieces = [source.slice(run[0], len(run)) for run in runs if len(run)] or [source.slice(0, 0)]
        arrays = [pa.concat_arrays([piece.column(i) for piece in pieces]) for i in range(source.num_columns)]
        return pa.RecordBatch.from_arrays(arrays, schema=source.schema)
