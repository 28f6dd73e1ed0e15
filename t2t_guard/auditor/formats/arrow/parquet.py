"""Reads and writes Parquet. Every page is decoded, since the footer's statistics cannot see later damage."""

import os
from functools import partial
from typing import Any, Dict, Iterator, List, Optional, Sequence, Union

import pyarrow as pa
import pyarrow.parquet as pq

from t2t_guard import storage
from t2t_guard.auditor.formats.arrow import tables
from t2t_guard.auditor.formats.arrow.library import WatchedStream
from t2t_guard.auditor.formats.arrow.thrift import RowGroup, require_small_pages, row_groups
from t2t_guard.auditor.formats.arrow.writer import ParquetWriter
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import (
    MAX_METADATA_BYTES,
    MAX_RECORD_IDS,
    Damage,
    Unread,
    bad_index,
    corrupt,
    cut,
)
from t2t_guard.auditor.formats.columnar.reader import BATCH_ROWS, Batch, IsWanted, Reader, Writer, even_parts
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.stated import classes_in_schema
from t2t_guard.formatting import plural

_MAGIC, _ENCRYPTED = b"PAR1", b"PARE"
_BATCH_BYTES = 2 * 2**20  # At eight a value.
_BUFFER_BYTES, _LOCAL_BUFFER_BYTES = 2**20, 2**16


class ParquetReader(Reader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._groups = row_groups(self._read_footer())
        self._is_local = storage.descriptor_of(self.stream) is not None
        self._watched = WatchedStream(self.stream, self.on_read)
        with self._watched.decoding(lambda why: corrupt(f"The footer cannot be parsed: {why}.")):
            if self._is_local:  # pyarrow then reads without the GIL.
                source, buffer = self.files.enter_context(pa.OSFile(os.fsencode(self.stream.name))), _LOCAL_BUFFER_BYTES
            else:
                source, buffer = pa.PythonFile(self._watched, "r"), _BUFFER_BYTES
            options = {"buffer_size": buffer, "pre_buffer": False, "page_checksum_verification": True}
            self.open_file = partial(pq.ParquetFile, source, **options)
            self.use_file(self.open_file())
            self.leaves = tables.leaves_of(self.schema)
        self.compression = next((chunk.codec for group in self._groups for chunk in group.chunks), "none")
        self.classes = classes_in_schema(self.schema.metadata)
        self.fields = [leaf.field for leaf in self.leaves]
        self.dtypes = {leaf.name: leaf.dtype for leaf in self.leaves if leaf.holds_integers}

    def use_file(self, file: Any) -> None:
        self._file, self.schema, self._rows = file, file.schema_arrow, file.metadata.num_rows

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(len(self._groups), count)

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Union[Batch, Damage]]:
        features, groups = tables.Features(self.schema, is_wanted), len(self._groups)
        start, stop = part or (0, groups)
        for group in range(start, min(stop, groups)):
            try:
                yield from self._row_group(group, features)
            except Damage as damage:
                yield damage
        if stop >= groups:
            rows = sum(group.rows for group in self._groups)
            if rows != self._rows:
                raise bad_index(f"The footer counts {plural(self._rows, 'row')}, but its groups {rows:,}.")

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        return tables.record_of(batch, row, limit)

    def writer(self, destination: Destination) -> Writer:
        return ParquetWriter(self, destination)

    def _read_footer(self) -> bytes:
        self.stream.seek(max(0, self.size - 8))
        tail = self.stream.read(8)
        if tail.endswith(_ENCRYPTED):
            raise Unread("is an encrypted Parquet file")
        if not tail.endswith(_MAGIC) or self.size < 12:
            raise cut("The file does not end in a Parquet footer, without which no row can be read.", self.size)
        length = int.from_bytes(tail[:4], "little")
        if length > self.size - 8:
            raise corrupt("The footer claims to be longer than the file.")
        if length > MAX_METADATA_BYTES:
            raise Unread.over("a footer", MAX_METADATA_BYTES)
        self.stream.seek(self.size - 8 - length)
        return self.stream.read(length)

    def _row_group(self, group: int, features: tables.Features) -> Iterator[Batch]:
        listed, done = self._groups[group].rows, 0

        def damage(why: str) -> Damage:
            return corrupt(f"Row group {group:,} cannot be decoded: {why}.", records=max(0, listed - done))

        with self._watched.decoding(damage):
            size = self._batch_rows(self._groups[group])
            for source in self._file.iter_batches(size, [group], use_threads=False) if listed else ():
                tables.validate(source)
                yield features.batch(source)._replace(place=None if done else group)
                done += source.num_rows
                self.on_read(self.size * source.num_rows // max(done, self._rows) if self._is_local else 0)
            if done != listed:
                raise damage(f"it holds {plural(done, 'row')}, and the footer says {listed:,}")

    def _batch_rows(self, group: RowGroup) -> int:
        values = 1
        for chunk in group.chunks:
            if chunk.values > MAX_RECORD_IDS * max(1, group.rows):
                raise Unread.long_record()
            require_small_pages(self.stream, chunk, is_brief=self.is_sampled or storage.is_url(self.shard.path))
            values += max(0, chunk.values, chunk.decoded_size // 8)
        return max(1, min(BATCH_ROWS, group.rows * self.batch_bytes(_BATCH_BYTES) // (8 * values)))


VERBS = Columns(ParquetReader)
