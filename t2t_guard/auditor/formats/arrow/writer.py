"""Writes the repaired copy of an Arrow or Parquet file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Dict, List, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from t2t_guard.auditor.checks.mend.edits import Edits, Sequences
from t2t_guard.auditor.formats.arrow.editing import FixedShape, edited, sequences_of, taken
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.faults import first_line
from t2t_guard.auditor.formats.columnar.reader import Batch, Writer
from t2t_guard.errors import AuditError

if TYPE_CHECKING:
    from t2t_guard.auditor.formats.arrow.ipc import ArrowReader
    from t2t_guard.auditor.formats.arrow.parquet import ParquetReader

_ROW_GROUP_BYTES = 32 * 2**20  # In a repaired copy.


class _TableWriter(Writer):
    def __init__(self, reader: ArrowReader | ParquetReader, destination: Destination) -> None:
        self._reader: Any = reader
        self._destination, self._leaves = destination, {leaf.name: leaf for leaf in reader.leaves}
        self._open: Dict[str, Any] = {}

    def sequences(self, batch: Batch, rows: List[int], names: Sequence[str]) -> Dict[str, Sequences]:
        leaves = (self._leaves[name] for name in names if name in self._leaves)
        return {leaf.name: sequences_of(batch.source.column(leaf.column), leaf) for leaf in leaves}

    def close(self) -> None:
        for writer in self._open.values():
            writer.close()

    def _repaired(self, source: Any, edits: Edits, dropped: List[int]) -> Any:
        arrays, path = source.columns, self._reader.shard.path
        for name, edit in edits.items():
            leaf = self._leaves[name]
            index = source.schema.get_field_index(leaf.column)
            try:
                arrays[index] = edited(arrays[index], leaf.steps, edit)
            except FixedShape:
                raise AuditError(f"cannot repair: {name} has a fixed shape in {path}. Pass --repair_mode pad") from None
            except pa.ArrowException:
                raise AuditError(
                    f"cannot repair: the mended {name} of {path} does not fit its type, {arrays[index].type}. "
                    "Pass --repair_mode drop"
                ) from None
        changed = pa.RecordBatch.from_arrays(arrays, schema=source.schema)
        return taken(changed, np.delete(np.arange(source.num_rows), dropped)) if dropped else changed

    def _writer(self, content: str) -> Any:
        if content not in self._open:
            sink = self._destination.create() if content == "copy" else self._destination.quarantine(content)
            self._open[content] = self._new_writer(sink)
        return self._open[content]

    def _new_writer(self, sink: Any) -> Any:
        raise NotImplementedError


class ParquetWriter(_TableWriter):
    def __init__(self, reader: ParquetReader, destination: Destination) -> None:
        super().__init__(reader, destination)
        self._pending: Dict[str, List[Any]] = {"copy": [], "records": []}
        self._footer = reader.open_file().metadata
        self._columns = [self._footer.schema.column(index) for index in range(self._footer.num_columns)]
        self._has_int96 = any(column.physical_type == "INT96" for column in self._columns)
        if self._has_int96:
            self._read_times_exactly()

    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        if batch.place is not None:  # Row groups stay as they were, unless they are large.
            self._flush("copy")
        self._pending["copy"].append(self._repaired(batch.source, edits, dropped))
        if dropped:
            self._pending["records"].append(taken(batch.source, np.array(dropped)))
        for content, pending in self._pending.items():
            if sum(source.get_total_buffer_size() for source in pending) > _ROW_GROUP_BYTES:
                self._flush(content)

    def finish(self) -> None:
        for content in self._pending:
            self._flush(content)
        self._writer("copy")

    def _flush(self, content: str) -> None:
        table = pa.Table.from_batches(self._pending[content], self._reader.schema)
        self._pending[content] = []
        if table.num_rows:
            self._writer(content).write_table(table)

    def _new_writer(self, sink: Any) -> Any:
        metadata = self._footer.metadata or {}
        can_add_metadata = hasattr(pq.ParquetWriter, "add_key_value_metadata")  # From pyarrow 17 on.
        writer = pq.ParquetWriter(
            sink,
            self._reader.schema if can_add_metadata else self._reader.schema.with_metadata(metadata),
            compression=self._reader.compression,
            write_page_checksum=True,
            use_deprecated_int96_timestamps=self._has_int96,
            use_compliant_nested_type=not any(".list.item" in column.path for column in self._columns),
            store_schema=not can_add_metadata,
        )
        if can_add_metadata and metadata:
            writer.add_key_value_metadata(metadata)
        return writer

    def _read_times_exactly(self) -> None:
        """pyarrow reads Spark's INT96 times as nanoseconds, which overflow after the year 2262."""
        reader = self._reader
        names = [column.path for column in self._columns if column.physical_type == "INT96"]
        fine, coarse = (reader.open_file(coerce_int96_timestamp_unit=unit) for unit in ("ns", "us"))
        overflows = has_nanoseconds = False
        for name in names:
            for pair in zip(*(file.iter_batches(columns=[name], use_threads=False) for file in (fine, coarse))):
                nanoseconds, microseconds = (_times(batch.column(0)) for batch in pair)
                overflows |= bool((np.abs(microseconds) >= 2**63 // 1000).any())
                has_nanoseconds |= bool((nanoseconds != microseconds * 1000).any())
        if (overflows and has_nanoseconds) or any(one.logical_type.type == "TIMESTAMP" for one in self._columns):
            raise AuditError(
                f"cannot repair: pyarrow would change the INT96 times in {names[0]} of {reader.shard.path}. "
                "Write the file again with another type of time"
            )
        if overflows:
            reader.use_file(coarse)


def _times(array: Any) -> Any:
    while not pa.types.is_timestamp(array.type):
        array = array.field(0) if pa.types.is_struct(array.type) else array.flatten()
    return array.drop_null().cast(pa.int64()).to_numpy()


class ArrowWriter(_TableWriter):
    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        try:
            self._writer("copy").write_batch(self._repaired(batch.source, edits, dropped))
        except pa.ArrowInvalid as error:
            path = self._reader.shard.path
            raise AuditError(f"cannot repair {path}: {first_line(error)}. Pass --repair_mode drop") from None
        if dropped:
            self._writer("records").write_batch(taken(batch.source, np.array(dropped)))

    def finish(self) -> None:
        self._writer("copy")

    def _new_writer(self, sink: Any) -> Any:
        reader = self._reader
        codec = None if reader.compression == "none" else reader.compression
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False, emit_dictionary_deltas=True)
        return (pa.ipc.new_file if reader.is_file else pa.ipc.new_stream)(sink, reader.schema, options=options)
