"""What the mender takes and gives, as arrays and as Python lists."""

from array import array
from itertools import chain
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Sequence

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.rules import INT64_MAX

STRIPPED = object()  # In a list, it stands where a value is removed.
NOWHERE = np.empty(0, np.intp)


class Sequences(NamedTuple):
    """One feature of a batch. Row i is `values[offsets[i] : offsets[i + 1]]`, with 0 for what is no number."""

    values: Any
    offsets: Any
    pieces: Any = None  # Where rows are lists of lists: the offsets of the innermost.
    is_pinned: bool = False  # Its values cannot move, since each lies in a struct.

    @staticmethod
    def of_lists(rows: Sequence[Sequence[Sequence[Any]]]) -> "Sequences":
        """Each row is a list of its innermost lists."""
        pieces = list(chain.from_iterable(rows))
        edges = np.cumsum([0, *map(len, pieces)])
        numbers, is_nested = array("q"), any(len(row) > 1 for row in rows)
        try:
            for piece in pieces:
                numbers.fromlist(piece)  # type: ignore[arg-type]
            values = np.array(numbers, np.int64)
        except (OverflowError, TypeError):
            values = np.array([_as_number(value) for piece in pieces for value in piece])
        return Sequences(values, edges[np.cumsum([0, *map(len, rows)])], edges if is_nested else None)


def _as_number(value: Any) -> Any:
    return (
        max(-INT64_MAX, min(value, INT64_MAX)) if type(value) in (bool, int) else value if type(value) is float else 0
    )


class Edit(NamedTuple):
    """Changes to one feature, by places among its old values. They apply in this order."""

    places: Any = NOWHERE
    fills: Any = NOWHERE
    swapped: Any = NOWHERE  # Each trades places with its counterpart.
    counterparts: Any = NOWHERE
    removed: Any = NOWHERE  # In order.

    @property
    def moves_values(self) -> bool:
        return bool(len(self.swapped) or len(self.removed))

    def filled(self, values: Any) -> Any:
        """Raises OverflowError if an id does not fit their type."""
        if not len(self.places):
            return values
        if values.dtype.kind in "iu" and int(self.fills.max()) > np.iinfo(values.dtype).max:
            raise OverflowError(f"the id {self.fills.max()} does not fit in {values.dtype.name}")
        values = values.copy()
        values[self.places] = self.fills
        return values

    def moved(self, values: Any) -> Any:
        if len(self.swapped):
            values, old = values.copy(), values
            values[self.swapped], values[self.counterparts] = old[self.counterparts], old[self.swapped]
        return np.delete(values, self.removed) if len(self.removed) else values

    def new_offsets(self, offsets: Any) -> Any:
        return offsets - self.removed.searchsorted(offsets)

    def applied(self, values: Any, offsets: Any) -> Column:
        return Column(self.moved(self.filled(values)), self.new_offsets(offsets))

    def on_lists(self, rows: Sequence[Sequence[Sequence[Any]]], offsets: Any) -> Dict[int, List[Any]]:
        """The values of each row that changes, with STRIPPED among them."""
        values = list(chain.from_iterable(chain.from_iterable(rows)))
        for place, fill in zip(self.places.tolist(), self.fills.tolist()):
            values[place] = type(values[place])(fill)
        for one, other in zip(self.swapped.tolist(), self.counterparts.tolist()):
            values[one], values[other] = values[other], values[one]
        for place in self.removed.tolist():
            values[place] = STRIPPED
        touched = np.concatenate([self.places, self.swapped, self.removed])
        changed = np.flatnonzero(np.bincount(offsets.searchsorted(touched, "right") - 1))
        return {row: values[offsets[row] : offsets[row + 1]] for row in changed.tolist()}


Edits = Mapping[str, Edit]


def changes_by_row(
    edits: Edits, lists: Mapping[str, Sequence[Any]], features: Mapping[str, Sequences], dropped: Sequence[int]
) -> Dict[int, Dict[str, List[Any]]]:
    """For stores of records. `features` were made of `lists`."""
    changes: Dict[int, Dict[str, List[Any]]] = {}
    for name, edit in edits.items():
        for row, values in edit.on_lists(lists[name], features[name].offsets).items():
            changes.setdefault(row, {})[name] = values
    for row in dropped:
        changes.pop(row, None)
    return changes


def kept_rows(column: Column, edit: Optional[Edit], dropped: Sequence[int]) -> Column:
    """For stores of arrays."""
    column = edit.applied(column.values, column.offsets) if edit else column
    if not len(dropped):
        return column
    lengths, is_kept = np.diff(column.offsets), np.ones(len(column.offsets) - 1, bool)
    is_kept[dropped] = False
    return Column(column.values[np.repeat(is_kept, lengths)], np.append(0, np.cumsum(lengths[is_kept])))
