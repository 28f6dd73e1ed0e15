"""Shows pyarrow's arrays to the mender, and makes its edits. What it does not edit never passes through Python."""

from typing import Any, Optional, Sequence

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.checks.mend.edits import Edit, Sequences
from t2t_guard.auditor.formats.arrow.tables import Leaf, offsets_of


class FixedShape(Exception):
    pass


def sequences_of(array: Any, leaf: Leaf) -> Sequences:
    offsets, pieces = np.arange(len(array) + 1), None
    for step in leaf.steps:
        array = _plain(array)
        if step is None:
            inner, array = _opened(array)
            offsets, pieces = inner[offsets], inner
        else:
            array = array.field(step)
    is_nested, is_in_struct = leaf.steps.count(None) > 1, None in leaf.steps and leaf.steps[-1] is not None
    values = _numbers(_plain(array))
    return Sequences(values, offsets, pieces if is_nested else None, is_in_struct)


def edited(array: Any, steps: Sequence[Optional[str]], edit: Edit) -> Any:
    """Of the same type. Raises FixedShape, OverflowError, or pyarrow's own errors."""
    plain = _plain(array)
    is_extension = isinstance(array, pa.ExtensionArray)
    if len(edit.removed) and (is_extension or pa.types.is_fixed_size_list(plain.type)) and None in steps:
        raise FixedShape
    nulls = plain.is_null() if plain.null_count else None
    if not steps:
        new = plain
        if len(edit.places):
            is_null = None if nulls is None else nulls.to_numpy(zero_copy_only=False)
            new = pa.array(edit.filled(_numbers(plain)), plain.type, mask=is_null)
        if edit.moves_values:
            new = taken(new, edit.moved(np.arange(len(new))))
    elif steps[0] is None:
        offsets, values = _opened(plain)
        values = edited(values, steps[1:], edit)
        if pa.types.is_fixed_size_list(plain.type):
            buffers = [_validity(nulls)]
        else:
            offsets = offsets if None in steps[1:] else edit.new_offsets(offsets)
            width = np.int64 if pa.types.is_large_list(plain.type) else np.int32
            buffers = [_validity(nulls), pa.py_buffer(offsets.astype(width))]
        new = pa.Array.from_buffers(plain.type, len(plain), buffers, children=[values])
    else:
        children = [plain.field(index) for index in range(plain.type.num_fields)]
        index = plain.type.get_field_index(steps[0])
        children[index] = edited(children[index], steps[1:], edit)
        new = pa.StructArray.from_arrays(children, fields=list(plain.type), mask=nulls)
    if is_extension:
        return pa.ExtensionArray.from_storage(array.type, new)
    return new if plain is array else pa.array(new.to_pylist(), array.type)


def taken(source: Any, rows: Any) -> Any:
    """From an array or a batch."""
    try:
        return source.take(rows)
    except pa.ArrowNotImplementedError:  # As for string views, which polars writes.
        if isinstance(source, pa.RecordBatch):
            return pa.RecordBatch.from_arrays([taken(column, rows) for column in source.columns], schema=source.schema)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_arrays([source.slice(run[0], len(run)) for run in runs if len(run)] or [source.slice(0, 0)])


def _plain(array: Any) -> Any:
    """Without an extension, a dictionary, runs or views."""
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    if pa.types.is_run_end_encoded(array.type):
        return pa.array(array.to_pylist(), array.type.value_type)
    if "ListView" in type(array.type).__name__:
        return pa.array(array.to_pylist(), pa.large_list(array.type.value_type))
    return array


def _opened(array: Any) -> Any:
    """A list array's offsets from 0, and its values."""
    offsets = offsets_of(array)
    return offsets - offsets[0], array.values.slice(offsets[0], offsets[-1] - offsets[0])


def _numbers(array: Any) -> Any:
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type)):
        return np.zeros(len(array), bool)
    return (array.fill_null(pa.scalar(0).cast(array.type)) if array.null_count else array).to_numpy(
        zero_copy_only=False
    )


def _validity(nulls: Any) -> Any:
    return None if nulls is None else pa.array(~nulls.to_numpy(zero_copy_only=False)).buffers()[1]
