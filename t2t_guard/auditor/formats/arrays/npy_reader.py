"""`.npy` files of two or more dimensions, alone or side by side. A record is a row."""

from typing import Any, Dict, List, Sequence

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend.edits import Edits, Sequences, kept_rows
from t2t_guard.auditor.formats.arrays.files import ArrayFile
from t2t_guard.auditor.formats.arrays.reader import TableReader
from t2t_guard.auditor.formats.arrays.tables import Feature, Table
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.faults import MAX_RECORD_IDS, Unread, cut, trailing
from t2t_guard.auditor.formats.columnar.reader import Batch, Writer
from t2t_guard.auditor.formats.columnar.rewrite import quarantine_rows
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.flat.array import misaligned, product
from t2t_guard.auditor.formats.flat.layout import npy_header
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural


class NpyReader(TableReader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        details = self.shard.details
        self.paths = {details.feature: self.shard.path, **dict(details.other_features)}
        streams = [self.stream, *(self.files.enter_context(storage.open_file(p)) for _, p in details.other_features)]
        self._files = {name: ArrayFile(stream, self.on_read) for name, stream in zip(self.paths, streams)}
        self.arrays = {name: file.arrays[0][1] for name, file in self._files.items()}
        self.stated_rows = self.arrays[details.feature].shape[0]
        for name, array in self.arrays.items():
            if product(array.shape[1:]) > MAX_RECORD_IDS:
                raise Unread.long_record()
            if array.shape[0] != self.stated_rows:
                other, own = storage.basename(self.paths[name]), plural(self.stated_rows, "row")
                raise misaligned(f"The file has {own}, but {other} has {array.shape[0]:,}.")
        rows = min(map(self._whole_rows, self.arrays))
        features = [
            Feature(name, self._files[name], [array.sliced(0, rows)], is_scalar=len(array.shape) == 1)
            for name, array in self.arrays.items()
        ]
        self.use([Table(rows, features)])

    def check_rest(self) -> None:
        for name, array in self.arrays.items():
            size, end = self._files[name].size, array.start + array.size * array.width
            is_first = self.paths[name] == self.shard.path
            which = "The file" if is_first else storage.basename(self.paths[name])
            if size < end:
                rows = self._whole_rows(name)
                message = f"{which} ends after {rows:,} of its {plural(self.stated_rows, 'row')}."
                raise cut(
                    message, array.start + rows * array.size // self.stated_rows * array.width if is_first else None
                )
            if size > end:
                message = f"{which} has {plural(size - end, 'byte')} after its array, which NumPy skips."
                raise trailing(message, end)

    def writer(self, destination: Destination) -> Writer:
        return RowWriter(self, destination)

    def _whole_rows(self, name: str) -> int:
        array = self.arrays[name]
        row_bytes = product(array.shape[1:]) * array.width
        rows = min(self.stated_rows, (self._files[name].size - array.start) // row_bytes) if row_bytes else 0
        return 0 if array.strides and rows < self.stated_rows else rows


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


VERBS = Columns(NpyReader)
