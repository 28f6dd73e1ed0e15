"""What a store of columns must do: yield batches, and write them again with changes."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import (
    Any,
    BinaryIO,
    Callable,
    Dict,
    FrozenSet,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Union,
)

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend.edits import Edits, Sequences
from t2t_guard.auditor.formats.base import Destination, OnRead, Part, Shard
from t2t_guard.auditor.formats.columnar.faults import MAX_RECORD_IDS, Damage, Unread
from t2t_guard.auditor.formats.columnar.format import Field
from t2t_guard.auditor.formats.columnar.skimming import SKIM_BYTES, Skimmer
from t2t_guard.auditor.results.kinds import Fault

BATCH_BYTES = 4 * 2**20  # Small enough to stay in the processor's cache between reading and checking.
BATCH_ROWS = 2**16
_SAMPLED_BATCH_BYTES = 2**15
_PAGE, _CACHE_LINE = 4096, 64

# Tells which features have a rule; others need not be read closely.
# With None, each batch is whole, for a writer or for display.
IsWanted = Optional[Callable[[str], bool]]


class Batch(NamedTuple):
    """It may share memory with its reader, and is valid until the next one is asked for."""

    rows: int
    columns: Mapping[str, Column]
    edges: Any = None  # Where each row starts in the file and the last one ends, if rows have a place.
    faults: Mapping[int, Fault] = {}  # Rows that could not be decoded.
    source: Any = None  # What the writer needs.
    place: Optional[int] = None  # Where a part would start, to begin with this batch.


class Writer(ABC):
    def sequences(self, batch: Batch, rows: List[int], names: Sequence[str]) -> Dict[str, Sequences]:
        """Those of these features that the batch has, with their stored values. Only `rows` will be mended."""
        return {name: Sequences(*batch.columns[name][:2]) for name in names if name in batch.columns}

    @abstractmethod
    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        """`first` is the number of the batch's first record."""

    @abstractmethod
    def finish(self) -> None: ...

    def close(self) -> None:  # noqa: B027
        """After `finish`, or after a failure."""


class WrongGuess(Exception):
    """A reader took a file's start for all of it, or misplaced a part. The file is read again, whole and warily."""


class Reader(ABC):
    """Any method may raise Damage or Unread, which ends the file."""

    compression = "none"
    is_sampled = may_guess = False
    ruled: FrozenSet[str] = frozenset()  # The features with a rule, and their partners. None for a sample.
    parts_count_records = False  # Whether a part is a range of records.
    places_vary = False  # Whether batches begin elsewhere when the file is split otherwise.
    fields: Sequence[Field] = ()  # Of a store with a schema.
    classes: Mapping[str, int] = {}  # Those that its schema states.
    dtypes: Mapping[str, str] = {}  # The stored type of each integer feature.
    skimmer: Optional[Skimmer] = None  # In a scan, if the C extension is there.

    def __init__(self, shard: Shard, stream: BinaryIO, files: ExitStack, on_read: OnRead) -> None:
        self.shard, self.stream, self.files, self.on_read = shard, stream, files, on_read
        self.size = stream.seek(0, 2)

    def split(self, count: int) -> Sequence[Part]:
        return ()

    @abstractmethod
    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Union[Batch, Damage]]:
        """A part may reach past the end."""

    @abstractmethod
    def writer(self, destination: Destination) -> Writer: ...

    def batch_bytes(self, usual: int) -> int:
        return _SAMPLED_BATCH_BYTES if self.is_sampled else usual

    def rows_in_file(self, window: "Window", name: str, dtype: Any, position: int, offsets: Any) -> Iterator[Batch]:
        """For a store of one feature, whose values lie in order from `position` on."""
        skimmer, width, start = self.skimmer, dtype.itemsize, 0
        while start < len(offsets) - 1:
            if skimmer and skimmer.admits([name]):
                run = offsets[start : _end_of_run(offsets, start, self.batch_bytes(SKIM_BYTES) // width) + 1]
                rows = skimmer.scanner.count_rows(skimmer.ledger.records, name, dtype, self.stream, position, run)
                if rows:
                    self.on_read(int(run[rows] - run[0]) * width)
                    yield Batch(rows, {})
                    start += rows
                if rows == len(run) - 1:
                    continue
            _, rows = next(row_ranges(offsets[start:], self.batch_bytes(BATCH_BYTES) // width))
            run = offsets[start : start + rows + 1]
            edges = position + run * width
            values = window.array(int(edges[0]), dtype, int(run[-1] - run[0]))
            yield Batch(rows, {name: Column(values, run - run[0])}, edges)
            start += rows

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        """At most `limit` values of each feature."""
        return {name: column.row(row, limit) for name, column in batch.columns.items() if not column.other}


class Window:
    """Reads ranges of a file into one buffer, each over the last."""

    def __init__(self, stream: BinaryIO, on_read: OnRead = lambda size: None) -> None:
        self._stream: Any = stream
        self._on_read = on_read
        self._buffer = np.empty(0, np.uint8)

    def array(self, offset: int, dtype: Any, count: int) -> Any:
        dtype = np.dtype(dtype)
        size = count * dtype.itemsize
        if len(self._buffer) < size + _PAGE:
            room = np.empty(size + size // 8 + 2 * _PAGE, np.uint8)
            self._buffer = room[-room.ctypes.data % _PAGE :]
        # Some processors copy four times slower to an address just past the source's, within a page.
        start = offset % _PAGE // _CACHE_LINE * _CACHE_LINE
        view = self._buffer[start : start + size]
        self._stream.seek(offset)
        if self._stream.readinto(view.data) != size:
            raise OSError("it shrank while it was being read")
        self._on_read(size)
        return view.view(dtype)


def even_parts(total: int, count: int) -> List[Part]:
    edges = sorted({total * i // count for i in range(count + 1)})
    return list(zip(edges, edges[1:]))


def row_ranges(offsets: Any, max_ids: int) -> Iterator[Part]:
    """Cuts rows into runs of about `max_ids`, each of at least one row."""
    start, rows = 0, len(offsets) - 1
    while start < rows:
        stop = _end_of_run(offsets, start, max_ids)
        if offsets[stop] - offsets[start] > MAX_RECORD_IDS:
            raise Unread.long_record()
        yield start, stop
        start = stop


def _end_of_run(offsets: Any, start: int, max_ids: int) -> int:
    return max(start + 1, int(offsets.searchsorted(offsets[start] + max_ids, "right")) - 1)
