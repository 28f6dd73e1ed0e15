"""Lets the C extension count rows that have no fault, in one pass and without the GIL.

It only ever saves work. Rows that it leaves, for any reason, go to checks/batches.py, which gives the same tally.
"""

from array import array
from functools import lru_cache
from itertools import accumulate
from typing import Any, BinaryIO, Iterable, Mapping, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from t2t_guard.auditor.checks.batches import BatchCounter
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.columnar.ledger import Ledger
from t2t_guard.auditor.formats.compiled import FALLBACK, CompiledScanner, Faults, chosen_scanner
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import Tally
from t2t_guard.storage import descriptor_of

SKIM_BYTES = 64 * 2**20  # Between two reports of progress.
ColumnType = Tuple[bytes, int, bool]  # Its name, the width of a value, and whether it is signed.


class Counted(NamedTuple):
    """Of each Arrow batch, or each piece of JSON."""

    rows: Sequence[int] = ()
    ends: Sequence[int] = ()

    @staticmethod
    def of(runs: bytes) -> "Counted":
        numbers = array("q", runs)
        return Counted(numbers[::2], numbers[1::2])


@lru_cache(maxsize=256)
def column_type(name: str, dtype: Any) -> Optional[ColumnType]:
    """None if the C cannot take it."""
    return (name.encode(), dtype.itemsize, dtype.kind == "i") if dtype.isnative and name.isprintable() else None


class ColumnScanner(CompiledScanner):
    """Each method numbers its rows from `first`. See columns.h, index.h, arrow.h and json_rows.h in native/."""

    def __init__(self, kernel: str, spec: ScanSpec) -> None:
        super().__init__(kernel, spec, Faults())
        self._limited = {rule.name for rule in spec.rules if rule.max_length is not None}

    @staticmethod
    def of(spec: ScanSpec) -> Optional["ColumnScanner"]:
        kernel = chosen_scanner(spec)
        is_usable = kernel != FALLBACK and all(rule.name.isprintable() for rule in spec.rules)
        return ColumnScanner(kernel, spec) if is_usable else None

    def count_rows(self, first: int, name: str, dtype: Any, stream: BinaryIO, position: int, offsets: Any) -> int:
        """How many of the first rows it counted, of a feature whose values lie in the file from `position` on."""
        type_, descriptor = column_type(name, dtype), descriptor_of(stream)
        if not type_ or descriptor is None:
            return 0
        return int(self._c.count_rows(first, type_, descriptor, position, np.ascontiguousarray(offsets, np.int64)))

    def count_indexed(
        self, first: int, name: str, dtype: Any, stream: BinaryIO, index: Tuple[BinaryIO, int, int], rows: range
    ) -> Tuple[int, int]:
        """How many of the first `rows` it counted, and their bytes. `index` has lengths and starts at two places."""
        type_, descriptors = column_type(name, dtype), (descriptor_of(stream), descriptor_of(index[0]))
        if not type_ or None in descriptors:
            return 0, 0
        tables = (descriptors[1], *index[1:])
        return self._c.count_indexed(first, type_, descriptors[0], tables, rows.start, rows.stop, SKIM_BYTES)

    def count_batch(self, first: int, rows: int, columns: Mapping[str, Column], only_familiar: bool = False) -> bool:
        """Counts all, or nothing."""
        taken = []
        for name, column in columns.items():
            type_ = column_type(name, column.values.dtype)
            if column.odd or not type_ or (column.longest is not None and name in self._limited):
                return False
            taken.append((type_, np.ascontiguousarray(column.values), np.ascontiguousarray(column.offsets, np.int64)))
        return bool(self._c.count_batch(first, rows, tuple(taken), only_familiar))

    def count_arrow(
        self, first: int, layout: Tuple[Any, ...], stream: BinaryIO, start: int, stop: int, size: int
    ) -> Counted:
        """Batches from `start` on. None of them begins past `stop`."""
        return Counted.of(self._c.count_arrow(first, layout, descriptor_of(stream), start, stop, size))

    def count_json(
        self, first: int, layout: Tuple[Any, ...], stream: BinaryIO, start: int, stop: int, size: int
    ) -> Counted:
        """Likewise for lines."""
        return Counted.of(self._c.count_json(first, layout, descriptor_of(stream), start, stop, size))


class Skimmer:
    """A scan's two counters. A reader may hand rows to `scanner` itself, and then yields them without those columns."""

    def __init__(self, scanner: ColumnScanner, counter: BatchCounter, ledger: Ledger) -> None:
        self.scanner, self.ledger, self._counter = scanner, ledger, counter

    def admits(self, names: Iterable[str]) -> bool:
        """The counter decides which features are tracked, and in what order."""
        return all([self._counter.feature(name) for name in names])  # noqa: C419

    def left_of(self, first: int, rows: int, columns: Mapping[str, Column]) -> Mapping[str, Column]:
        """Counts what it can of a batch in memory, and returns the other columns."""
        integers = {name: column for name, column in columns.items() if not column.other}
        if integers and self.admits(columns) and self.scanner.count_batch(first, rows, integers):
            return {name: column for name, column in columns.items() if column.other}
        return columns

    def mark(self, counted: Counted, start: int, step: int = 1) -> None:
        """Makes landmarks of what was counted from `start` on, before its rows are yielded."""
        firsts = list(accumulate((self.ledger.records, *counted.rows[:-1])))
        self.ledger.landmarks.add(firsts[::step], (start, *counted.ends[:-1])[::step])

    def tally(self) -> Tally:
        return self._counter.tally(also=self.scanner.tally().features)
