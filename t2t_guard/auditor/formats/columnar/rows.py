"""Between columns and Python's nested lists and dictionaries."""

from array import array
from typing import Any, Dict, Optional, Sequence

import numpy as np

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.rules import INT64_MAX

Steps = Sequence[Optional[str]]  # A field's name, or None for each level of lists.


def flattened(value: Any, steps: Steps) -> Any:
    """One row's values in order, with None for each null among them. None if the row itself is null."""
    values = [value]
    for step in steps:
        if step is None:
            values = [item for inner in values for item in ([None] if inner is None else inner)]
        else:
            values = [None if inner is None else inner[step] for inner in values]
    return None if value is None or (None not in steps and values == [None]) else values


def column_of_rows(rows: Sequence[Any]) -> Column:
    """Each row is a list of anything, None or an Other."""
    values, offsets = array("q"), [0]
    odd: Dict[int, Any] = {}
    for number, row in enumerate(rows):
        try:
            values.fromlist(row)
        except (OverflowError, TypeError):
            odd[number] = _oddity(row)
            if type(odd[number]) is list:
                present = [value for value in row if value is not None]
                try:
                    values.fromlist(present)
                except OverflowError:
                    values.extend(max(-INT64_MAX, min(value, INT64_MAX)) for value in present)
        offsets.append(len(values))
    return Column(np.array(values, np.int64), np.array(offsets, np.int64), odd)


def with_rows(column: Column, numbers: Any, rows: Sequence[Any]) -> Column:
    """`rows` take the places that have these numbers."""
    patch, old = column_of_rows(rows), np.diff(column.offsets)
    lengths, is_patched = old.copy(), np.zeros(len(old), bool)
    lengths[numbers], is_patched[numbers] = np.diff(patch.offsets), True
    values, is_new = np.empty(lengths.sum(), column.values.dtype), np.repeat(is_patched, lengths)
    values[is_new], values[~is_new] = patch.values, column.values[np.repeat(~is_patched, old)]
    return Column(values, np.append(0, np.cumsum(lengths)), {int(numbers[row]): odd for row, odd in patch.odd.items()})


def _oddity(row: Any) -> Any:
    if type(row) is not list:
        return Other.NULL if row is None else row
    types = set(map(type, row)) - {int, type(None)}
    return row if not types else Other.FLOATS if types == {float} else Other.BYTES
