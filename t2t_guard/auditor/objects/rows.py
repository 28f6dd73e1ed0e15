"""Gathers records and batches of any shape into columns."""

from array import array
from functools import lru_cache
from typing import Any, Callable, Container, Dict, List, Mapping, NamedTuple, Optional, Set

import numpy as np

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats import masks
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.formats.columnar.rows import column_of_rows
from t2t_guard.auditor.objects.elements import Leaves, may_be_checked, plain, rank
from t2t_guard.auditor.plan.preview import PREVIEWED_RECORDS
from t2t_guard.rules import INT64_MAX
from t2t_guard.schema import roles

_LEAST_LENT = 2048  # Ids. Smaller batches are quicker to gather.
_ROW_BYTES = 100  # About what a feature costs in each row, apart from its values.


class Asked(NamedTuple):
    """What the user's options mean for reading."""

    named: Container[str]  # Features that hold ids, whatever their names.
    most: Optional[int]  # Records. None leaves it to the source.
    image_id: Optional[int]  # The model's placeholder.


class Rows(NamedTuple):
    """Unless they are lent, they share no memory that their source could change."""

    size: int
    columns: Mapping[str, Column]
    dtypes: Mapping[str, str]
    record: Callable[[int], Dict[str, List[Any]]]  # With its floats and text. Only for the first few.
    own_bytes: int  # What it costs to hold them.
    additive: Mapping[str, Container[int]] = {}  # The rows in which a mask may be so.


def lent_rows(leaves: Leaves, main: str) -> Optional[Rows]:
    """A plain batch of integers without a copy, and so valid only until the next. None for any other."""
    ids, columns, dtypes = leaves[main], {}, {}
    if type(ids) is not np.ndarray or ids.size < _LEAST_LENT:
        return None
    for name, value in leaves.items():
        is_plain = type(value) is np.ndarray and value.dtype.kind == "i" and 0 < value.ndim < 3
        if not is_plain or len(value) != len(ids) or _is_grid(name):
            return None
        columns[name], dtypes[name] = Column(value.ravel(), _even_offsets(*value.shape)), f"int{8 * value.itemsize}"
    return Rows(len(ids), columns, dtypes, lambda row: {}, 0)


@lru_cache(maxsize=64)
def _even_offsets(rows: int, width: int = 1) -> Any:
    return np.arange(rows + 1, dtype=np.int64) * width


class RowsBuilder:
    def __init__(self, asked: Asked) -> None:
        self.size = 0
        self._asked = asked
        self._columns: Dict[str, _ColumnBuilder] = {}

    @property
    def bytes(self) -> int:
        return sum([8 * len(column.values) + _ROW_BYTES * self.size for column in self._columns.values()])

    def add_record(self, leaves: Leaves) -> None:
        for name, value in leaves.items():
            self._column(name).add_row(value)
        self.size += 1

    def add_batch(self, leaves: Leaves, main: str, most: int) -> None:
        """Takes up to `most` rows. A feature may have more or fewer than `main`, as passages beside their queries."""
        ids, added = leaves[main], 0
        for name, value in leaves.items():
            if type(value) is np.ndarray and type(ids) is np.ndarray and value.shape != ids.shape:
                if value.shape[1:] == ids.shape and roles.is_position_ids(name):  # Three for each token.
                    value = np.moveaxis(value, 0, 1)
                elif value.ndim > ids.ndim and roles.role_of(name) == roles.MASK:  # Of attention, not of padding.
                    continue
            if not rank(value) or (_is_additive_mask(name, value) and np.shape(value) != getattr(ids, "shape", None)):
                continue
            if _is_grid(name):
                value = _grids_by_record(value, ids, self._asked.image_id if name.startswith("image") else None)
            elif len(value) != len(ids) and not may_be_checked(name, self._asked.named):  # Such as cu_seq_lens.
                if type(value) is not np.ndarray or value.dtype.kind != "i" or value.min(initial=0) >= 0:
                    continue
                value = value[None]
            self._column(name).add_rows(value[:most])
            added = max(added, min(most, len(value)))
        self.size += added

    def rows(self) -> Rows:
        built = self._columns
        columns = {name: builder.column(self.size) for name, builder in built.items()}

        def record(row: int) -> Dict[str, List[Any]]:
            others = {name: builder.shown[row] for name, builder in built.items() if row in builder.shown}
            integers = (n for n, column in columns.items() if not column.other and row not in column.odd)
            return {**others, **{name: columns[name].row(row, MAX_SAMPLED_VALUES) for name in integers}}

        dtypes = {name: one.dtype.name for name, one in built.items() if one.dtype}
        return Rows(self.size, columns, dtypes, record, self.bytes, {n: one.additive for n, one in built.items()})

    def _column(self, name: str) -> "_ColumnBuilder":
        column = self._columns.get(name) or self._columns.setdefault(name, _ColumnBuilder(name))
        if len(column.lengths) < self.size:
            column.add_others(Other.ABSENT, self.size - len(column.lengths))
        return column


def _is_grid(name: str) -> bool:
    return name.endswith("_grid_thw")


def _grids_by_record(grids: Any, ids: Any, image_id: Optional[int]) -> List[Any]:
    """A batch has a grid for each image. A record gets as many as it has runs of the placeholder."""
    if type(grids) is not np.ndarray or type(ids) is not np.ndarray or ids.ndim != 2 or image_id is None:
        return []
    runs = (np.diff((ids == image_id).astype(np.int8), axis=1, prepend=0) > 0).sum(axis=1)
    return [own.ravel() for own in np.split(grids, np.cumsum(runs)[:-1])]


def _is_additive_mask(name: str, value: Any) -> bool:
    """It is 0 at every real token, so it would read as a mask that hides them all."""
    if type(value) is list and value and type(value[0]) is float:
        return masks.is_additive(name, value)
    is_float = type(value) is np.ndarray and value.dtype.kind == "f"
    return is_float and roles.role_of(name) == roles.MASK and not ((value > masks.ADDITIVE) & (value != 0)).any()


class _ColumnBuilder:
    def __init__(self, name: str) -> None:
        self.name, self.values = name, array("q")
        self.lengths: List[int] = []
        self.dtype: Any = None
        self.shown: Dict[int, List[Any]] = {}  # The first rows, where they are not integers.
        self._odd: Dict[int, Any] = {}
        self._longest: Dict[int, int] = {}
        self.additive: Set[int] = set()  # The rows of a mask that may be so.

    def add_row(self, value: Any) -> None:
        is_additive = _is_additive_mask(self.name, value)
        if is_additive:
            self.additive.add(len(self.lengths))
        if is_additive and np.ndim(value) != 1:  # Of attention, not of padding.
            self.add_others(Other.ABSENT, 1)
        elif type(value) is np.ndarray:
            self.add_rows(value.reshape(1, -1) if value.shape[1:] == (1,) else value[None])
        elif type(value) is list and value and type(value[0]) is int:
            self._add_list(value)
        elif value is None:
            self.add_others(Other.NULL, 1)
        else:
            longest: List[int] = []
            values = masks.as_checked(self.name, _flattened(value if type(value) is list else [value], longest))
            if len(longest) > 1:
                self._longest[len(self.lengths)] = max(longest)
            if values and type(values[0]) is bool:
                self.add_others(Other.BYTES, 1)
            else:
                self._add_list(values)

    def add_rows(self, rows: Any) -> None:
        if type(rows) is list:
            for row in rows:
                self.add_row(plain(row))
            return
        kind, first = rows.dtype.kind, len(self.lengths)
        if kind == "f" and masks.takes_floats(self.name):
            if _is_additive_mask(self.name, rows):
                self.additive.update(range(first, first + len(rows)))
            rows = masks.as_integers(rows)
        elif kind in "iu":
            self.dtype = rows.dtype
            rows = np.minimum(rows, np.uint64(INT64_MAX)) if rows.dtype == np.uint64 else rows
        elif rows.size and not (kind == "b" and masks.takes_booleans(self.name)):
            for number, row in zip(range(first, PREVIEWED_RECORDS), rows):
                self.shown[number] = np.ravel(row)[:MAX_SAMPLED_VALUES].tolist()
            self.add_others(Other.FLOATS if kind == "f" else Other.BYTES, len(rows))
            return
        if rows.size:
            self.values.frombytes(np.ascontiguousarray(rows, np.int64).data.cast("B"))
        self.lengths += [rows.size // max(1, len(rows))] * len(rows)
        if rows.ndim > 2:
            self._longest.update(dict.fromkeys(range(first, len(self.lengths)), rows.shape[-1]))

    def add_others(self, other: Other, count: int) -> None:
        self._odd.update(dict.fromkeys(range(len(self.lengths), len(self.lengths) + count), other))
        self.lengths += [0] * count

    def _add_list(self, values: List[Any]) -> None:
        try:
            self.values.fromlist(values)
            self.lengths.append(len(values))
        except (OverflowError, TypeError):
            column = column_of_rows([_flattened(values, [])])
            if len(self.lengths) < PREVIEWED_RECORDS and type(column.odd.get(0)) is Other:
                self.shown[len(self.lengths)] = values[:MAX_SAMPLED_VALUES]
            self._odd.update({len(self.lengths): odd for odd in column.odd.values()})
            self.values.extend(column.values.tolist())
            self.lengths.append(len(column.values))

    def column(self, size: int) -> Column:
        self.add_others(Other.ABSENT, size - len(self.lengths))
        others = {odd if type(odd) is Other else None for odd in self._odd.values()}
        other: Optional[Other] = others.pop() if len(self._odd) == size and len(others) == 1 else None
        if other:
            return Column.of_other(size, other)
        lengths = np.array(self.lengths, np.int64)
        values = np.frombuffer(self.values, np.int64) if self.values else lengths[:0]
        column = Column(values, np.append(0, np.cumsum(lengths)), self._odd)
        if self._longest:
            lengths[list(self._longest)] = list(self._longest.values())
            column = column._replace(longest=lengths)
        return column


def _flattened(values: List[Any], lengths: List[int]) -> List[Any]:
    """As Python's own values. `lengths` gets those of the innermost lists."""
    if set(map(type, values)) <= {int, float, bool, str, bytes, type(None)}:
        lengths.append(len(values))
        return values
    items = [item.tolist() if isinstance(item, np.ndarray) else item for item in map(plain, values)]
    if not any(type(item) is list for item in items):
        lengths.append(len(items))
        return items
    return [value for item in items for value in (_flattened(item, lengths) if type(item) is list else [item])]
