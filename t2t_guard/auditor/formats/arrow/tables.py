"""Turns pyarrow's arrays into columns of ids."""

from contextlib import suppress
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats import masks
from t2t_guard.auditor.formats.columnar.faults import Unread
from t2t_guard.auditor.formats.columnar.format import BINARY, FLOATS, INTEGERS, TEXT, Field
from t2t_guard.auditor.formats.columnar.reader import Batch, IsWanted
from t2t_guard.auditor.formats.columnar.rows import column_of_rows, flattened, with_rows

_MAX_DEPTH = 32


class Leaf(NamedTuple):
    """One feature: a column, or a field of a struct inside one."""

    name: str
    column: str
    steps: Tuple[Optional[str], ...]  # A field's name, or None for each level of lists.
    type: Any

    @property
    def holds_integers(self) -> bool:
        return bool(pa.types.is_integer(self.type))

    @property
    def is_counted(self) -> bool:
        """Whether its values are checked, as integers."""
        if pa.types.is_boolean(self.type):
            return masks.takes_booleans(self.name)
        return self.holds_integers or (bool(pa.types.is_floating(self.type)) and masks.takes_floats(self.name))

    @property
    def field(self) -> Field:
        is_binary = "binary" in self.dtype
        holds = INTEGERS if self.holds_integers else FLOATS if _other(self.type) is Other.FLOATS else TEXT
        return Field(self.name, BINARY if is_binary else holds, None in self.steps)

    @property
    def dtype(self) -> str:
        name = str(self.type)
        return {"halffloat": "float16", "float": "float32"}.get(name, name)


def plain_type(type_: Any) -> Any:
    return type_.storage_type if isinstance(type_, pa.BaseExtensionType) else type_


def is_list(type_: Any) -> bool:
    return isinstance(type_, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)) and not pa.types.is_map(type_)


def holds_dictionary(type_: Any) -> bool:
    type_ = plain_type(type_)
    inner = (type_.field(index).type for index in range(type_.num_fields))
    return bool(pa.types.is_dictionary(type_)) or any(map(holds_dictionary, inner))


def leaves_of(schema: Any) -> List[Leaf]:
    return [leaf for field in schema for leaf in _leaves(Leaf(field.name, field.name, (), field.type))]


def _leaves(leaf: Leaf) -> Iterator[Leaf]:
    type_ = plain_type(leaf.type)
    if len(leaf.steps) > _MAX_DEPTH:
        raise Unread(f"has a column nested over {_MAX_DEPTH} deep")
    if pa.types.is_struct(type_):
        for field in type_:
            yield from _leaves(Leaf(f"{leaf.name}.{field.name}", leaf.column, (*leaf.steps, field.name), field.type))
    elif is_list(type_) or "ListView" in type(type_).__name__:
        yield from _leaves(leaf._replace(steps=(*leaf.steps, None), type=type_.value_type))
    elif pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        yield from _leaves(leaf._replace(type=type_.value_type))
    else:
        yield leaf._replace(type=type_)


class Features:
    """Which of a schema's features are read."""

    def __init__(self, schema: Any, is_wanted: IsWanted) -> None:
        leaves, self._is_wanted = leaves_of(schema), is_wanted or (lambda name: True)
        self.integers = [leaf for leaf in leaves if leaf.is_counted]
        self._others = {leaf.name: _other(leaf.type) for leaf in leaves if not leaf.is_counted}
        self.are_all_integers = all(leaf.holds_integers for leaf in leaves)
        self.names = [*self._others, *(leaf.name for leaf in self.integers)]
        names = {leaf.name for leaf in self.integers}
        if len(names) < len(self.integers) or any(schema.names.count(leaf.column) > 1 for leaf in self.integers):
            raise Unread("has two columns of one name")

    def batch(self, source: Any) -> Batch:
        columns = {
            leaf.name: column_of(source.column(leaf.column), leaf, self._is_wanted(leaf.name)) for leaf in self.integers
        }
        return self.with_others(source.num_rows, columns)._replace(source=source)

    def with_others(self, rows: int, columns: Dict[str, Column]) -> Batch:
        others = {name: Column.of_other(rows, other) for name, other in self._others.items()}
        return Batch(rows, {**others, **columns})


def _other(type_: Any) -> Other:
    if pa.types.is_null(type_):
        return Other.NULL
    return Other.FLOATS if pa.types.is_floating(type_) or pa.types.is_decimal(type_) else Other.BYTES


def column_of(whole: Any, leaf: Leaf, is_wanted: bool) -> Column:
    """Without a copy, unless there are nulls or an unusual layout. The places of nulls matter only if it is wanted."""
    array, offsets, longest = whole, np.arange(len(whole) + 1), None
    with_nulls: List[Any] = []
    for depth in range(len(leaf.steps) + 1):
        array = array.storage if isinstance(array, pa.ExtensionArray) else array
        if array.null_count:
            nulls = np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))
            if not (is_wanted or with_nulls) and leaf.steps == (None,) and array.type == leaf.type:
                return Column(_values(array.drop_null(), leaf), offsets - nulls.searchsorted(offsets))  # `word_ids`
            with_nulls.append(offsets.searchsorted(nulls, "right") - 1)
        if pa.types.is_struct(array.type):
            array = array.field(leaf.steps[depth])
        elif is_list(array.type):
            inner = offsets_of(array)
            longest = Column(np.diff(inner), offsets).highest() if None in leaf.steps[:depth] else None
            start, stop = int(inner[0]), int(inner[-1])
            array, offsets = array.values.slice(start, stop - start), (inner[offsets] if depth else inner) - start
        elif array.type != leaf.type:
            return column_of_rows(_rows(whole, leaf))
    column = Column(_values(array, leaf), offsets)
    if with_nulls:
        rows = np.unique(np.concatenate(with_nulls))
        column = with_rows(column, rows, _rows(whole.take(rows), leaf))
    return column if longest is None else column._replace(longest=longest)


def _rows(array: Any, leaf: Leaf) -> List[Any]:
    rows = [flattened(row, leaf.steps) for row in array.to_pylist()]
    if leaf.holds_integers:
        return rows
    return [row and [None if value is None else masks.as_integer(value) for value in row] for row in rows]


def _values(array: Any, leaf: Leaf) -> Any:
    if pa.types.is_boolean(leaf.type):
        return masks.as_integers(array.fill_null(False).to_numpy(zero_copy_only=False))
    return masks.as_integers(_numbers(array, leaf.dtype, len(array)))


def validate(source: Any) -> None:
    """Readers load times and decimals that are out of range, so only their layout is judged."""
    source.validate()
    for column in source.columns:
        if not (pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type)):
            column.validate(full=True)


def offsets_of(array: Any) -> Any:
    if pa.types.is_fixed_size_list(array.type) or not len(array):
        return (array.offset + np.arange(len(array) + 1)) * getattr(array.type, "list_size", 0)
    return _numbers(array, "int64" if pa.types.is_large_list(array.type) else "int32", len(array) + 1).astype(np.int64)


def _numbers(array: Any, dtype: str, count: int) -> Any:
    if not count:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, count, array.offset * np.dtype(dtype).itemsize)


def record_of(batch: Batch, row: int, limit: Optional[int]) -> Dict[str, List[Any]]:
    """A piece of a large batch has only its integers."""
    columns = batch.columns.items()
    record: Dict[str, List[Any]] = {
        name: column.row(row, limit) for name, column in columns if not column.other and row not in column.odd
    }
    for leaf in leaves_of(batch.source.schema) if batch.source is not None else ():
        if leaf.name not in record or not leaf.holds_integers:
            scalar = batch.source.column(batch.source.schema.names.index(leaf.column))[row]
            with suppress(ArithmeticError, KeyError, TypeError, ValueError):  # Such as a time that Python cannot hold.
                values = flattened(scalar.as_py(), leaf.steps)
                record[leaf.name] = [None] if values is None else values[:limit]
    return record
