"""datatrove: ids in a `.ds` file, and the end of each document in a `.ds.index`."""

from typing import Any, Iterator, List, Optional, Sequence

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend.edits import NOWHERE, Edit, Edits, kept_rows
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import bad_index
from t2t_guard.auditor.formats.columnar.reader import BATCH_ROWS, Batch, IsWanted, Reader, Window, Writer, even_parts
from t2t_guard.auditor.formats.columnar.rewrite import quarantine_rows
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.flat.sidecars import read_metadata
from t2t_guard.auditor.formats.flat.widths import dtype_from_count
from t2t_guard.formatting import plural


class DocumentReader(Reader):
    parts_count_records = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        details = self.shard.details
        index = self.files.enter_context(storage.open_file(details.index_file))
        self._ends, (self._documents, rest) = Window(index), divmod(index.seek(0, 2), 8)
        if rest:
            raise bad_index("The .index file ends inside a number.")
        self._count = int(self._ends.array(8 * self._documents - 8, "<u8", 1)[0]) if self._documents else 0
        self.metadata = read_metadata(details.metadata) if details.metadata else None
        if self.metadata and self.metadata.ids != self._count:
            raise bad_index(f"The .metadata file counts {plural(self.metadata.ids, 'id')}, the .index {self._count:,}.")
        if details.loss and storage.look_up(details.loss).size != self._count:
            raise bad_index(f"The .loss file does not have one byte for each of {plural(self._count, 'id')}.")
        stated = f"<u{self.metadata.width}" if self.metadata and self.metadata.width else details.dtype
        self.dtype = np.dtype(dtype_from_count(self.size, self._count, stated, details.index_file))
        self.dtypes = {self.shard.details.feature: self.dtype.name}

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self._documents, count)

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Batch]:
        window = Window(self.stream, self.on_read)
        start, stop = part or (0, self._documents)
        step = self.batch_bytes(8 * BATCH_ROWS) // 8
        for first in range(start, min(stop, self._documents), step):
            before, count = min(first, 1), min(step, stop - first, self._documents - first)
            ends = self._ends.array(8 * (first - before), "<i8", count + before)
            offsets = ends.astype(np.int64) if before else np.append(0, ends)
            if offsets[0] < 0 or offsets[-1] > self._count or (offsets[1:] < offsets[:-1]).any():
                raise bad_index("The documents' ends in the .index file do not run in order.")
            yield from self.rows_in_file(window, self.shard.details.feature, self.dtype, 0, offsets)

    def writer(self, destination: Destination) -> Writer:
        return DocumentWriter(self, destination)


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


VERBS = Columns(DocumentReader)
