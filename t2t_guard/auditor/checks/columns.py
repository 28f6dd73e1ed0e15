"""One feature of many records, and the search for its bad ids and signs."""

from enum import Enum
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from t2t_guard.auditor.results.spec import ScanRule, Sign
from t2t_guard.auditor.results.tally import Group
from t2t_guard.rules import IGNORE_INDEX, INT64_MAX
from t2t_guard.schema import roles

_SPAN = 2**15
_FEW_ROWS = 32


class Other(Enum):
    """What a row holds in place of integers."""

    ABSENT = "absent"
    NULL = "null"
    FLOATS = "floats"
    BYTES = "bytes"  # Or anything else.


class Column(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`. The offsets run from 0 to the number of values."""

    values: Any
    offsets: Any
    odd: Mapping[int, Any] = {}  # Rows that are an Other, or a list with nulls or huge numbers. Its integers are above.
    other: Optional[Other] = None  # What all rows are.
    longest: Any = None  # Where rows are lists of lists: the length of each row's longest.

    @staticmethod
    def of_other(rows: int, other: Other) -> "Column":
        return Column(np.empty(0, np.int64), np.zeros(rows + 1, np.int64), {}, other)

    def lengths(self) -> Any:
        """-1 for an odd row."""
        lengths = self.offsets[1:] - self.offsets[:-1]
        if self.odd or self.other:
            lengths[slice(None) if self.other else list(self.odd)] = -1
        return lengths

    def sums(self, values: Any = None) -> Any:
        """Of each row. `values` may stand in for its own, as when they say which to count."""
        running = np.append(0, np.cumsum(self.values if values is None else values, dtype=np.int64))
        return running[self.offsets[1:]] - running[self.offsets[:-1]]

    def at(self, positions: Any) -> Any:
        """One value of each row. It means nothing where the position is outside the row."""
        values = self.values if len(self.values) else np.zeros(1, np.int64)
        return values.take(self.offsets[:-1] + positions, mode="clip")

    def highest(self) -> Any:
        """Of each row; 0 for an empty one."""
        is_filled, highest = self.offsets[1:] > self.offsets[:-1], np.zeros(len(self.offsets) - 1, np.int64)
        if len(self.values):
            highest[is_filled] = np.maximum.reduceat(self.values, self.offsets[:-1][is_filled])
        return highest

    def only(self, index: int) -> "Column":
        start, stop = self.offsets[index : index + 2]
        odd = self.other or self.odd.get(index)
        longest = None if self.longest is None else self.longest[index : index + 1]
        return Column(self.values[start:stop], np.array([0, stop - start]), {0: odd} if odd else {}, None, longest)

    def rows(self, is_chosen: Any) -> "Column":
        """The values and offsets of these rows."""
        if is_chosen.all():
            return self
        starts, lengths = self.offsets[:-1][is_chosen], np.diff(self.offsets)[is_chosen]
        offsets = np.append(0, np.cumsum(lengths))
        return Column(self.values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)

    def row(self, index: int, limit: Optional[int] = None) -> List[int]:
        return list(self.values[self.offsets[index] : self.offsets[index + 1]][:limit].tolist())


class BadIds(NamedTuple):
    """Arrays with an item for each, in order."""

    places: Any  # Among the column's values.
    values: Any
    rows: Any
    groups: Any


class Extremes(NamedTuple):
    low: int
    high: int
    high_negative: int
    low_non_negative: int
    tops: Any  # The greatest of each _SPAN values, read as unsigned.

    def where_outside(self, bound: int) -> slice:
        """A range that holds every value outside [0, bound). There must be one."""
        limit = min(bound - 1, np.iinfo(self.tops.dtype).max // (2 if self.low < 0 else 1))
        spans = np.flatnonzero(self.tops > self.tops.dtype.type(limit))
        return slice(int(spans[0]) * _SPAN, (int(spans[-1]) + 1) * _SPAN)


def extremes(values: Any, has_seen_zero: bool) -> Extremes:
    """Once a zero has been seen, one pass tells all that is new about values that are not negative."""
    unsigned = values.view(values.dtype.str.replace("i", "u"))
    tops = np.maximum.reduceat(unsigned, np.arange(0, len(values), _SPAN))
    top, wrap = max(tops.tolist()), 256**values.itemsize
    bottom = 0 if has_seen_zero else int(unsigned.min())
    if values.dtype.kind == "u" or top < wrap // 2:
        return Extremes(bottom, top, 0, min(bottom, INT64_MAX), tops)
    return Extremes(int(values.min()), int(values.max()), top - wrap, bottom if bottom < wrap // 2 else INT64_MAX, tops)


def find_bad_ids(column: Column, rule: ScanRule, within: slice = slice(0, None)) -> Optional[BadIds]:
    ids, offsets = column.values[within], column.offsets
    unsigned, limits = ids.view(ids.dtype.str.replace("i", "u")), np.iinfo(ids.dtype)
    is_bad = unsigned > unsigned.dtype.type(min(rule.bound - 1, limits.max))
    for value in rule.allowed:
        if limits.min <= value <= limits.max:
            is_bad &= ids != ids.dtype.type(value)
    places = np.flatnonzero(is_bad)
    if not len(places):
        return None
    values, places = _as_int64(ids[places]), places + within.start
    rows = offsets.searchsorted(places, "right") - 1
    groups = np.where(values < 0, Group.OTHER_NEGATIVE, np.where(values < 2**31, Group.PAST_BOUND, Group.PAST_INT32))
    fill = np.flatnonzero((values == -1) | (values == IGNORE_INDEX))
    if len(fill):
        is_padding = _is_padding(column, rule, places[fill], rows[fill])
        groups[fill] = np.where(is_padding, Group.END_MINUS_1, Group.INNER_MINUS_1) + (values[fill] == IGNORE_INDEX)
    return BadIds(places, values, rows, groups)


def _is_padding(column: Column, rule: ScanRule, places: Any, rows: Any) -> Any:
    """A run of one value is padding if it starts or ends its row, comes before a final EOS, or follows an EOS."""
    ids, offsets = column.values, column.offsets
    begins_run = np.append(True, (np.diff(places) != 1) | (np.diff(rows) != 0) | (np.diff(ids[places]) != 0))
    firsts, lasts, rows = places[begins_run], places[np.append(begins_run[1:], True)], rows[begins_run]
    ends = offsets[rows + 1] - 1
    is_padding = (firsts == offsets[rows]) | (lasts == ends)
    if rule.eos is not None:
        is_padding |= (_as_int64(ids[firsts - 1]) == rule.eos) | (
            (lasts == ends - 1) & (_as_int64(ids[ends]) == rule.eos)
        )
    return is_padding[np.cumsum(begins_run) - 1]


def _as_int64(values: Any) -> Any:
    if values.dtype.kind == "u" and values.itemsize == 8:
        values = np.minimum(values, np.uint64(INT64_MAX))
    return values.astype(np.int64)


def rows_by_sign(column: Column, rule: ScanRule, lengths: Any, partner_lengths: Any) -> Iterator[Tuple[Sign, Any]]:
    """The rows that show each sign, if any do. A length of -1 is unknown."""
    shown: Dict[Sign, Any] = {}
    if partner_lengths is not None and rule.points_into_partner:
        is_outside = _as_int64(column.values) >= np.repeat(partner_lengths, np.diff(column.offsets))
        shown[Sign.POINTS_OUTSIDE] = (column.sums(is_outside) > 0) & (partner_lengths >= 0)
    elif partner_lengths is not None:
        shown[Sign.LENGTH_DIFFERS] = (lengths != partner_lengths) & (partner_lengths >= 0)
    if rule.max_length is not None:
        shown[Sign.TOO_LONG] = (lengths if column.longest is None else column.longest) > rule.max_length
    if rule.usual_length is not None:
        shown[Sign.UNUSUAL_LENGTH] = lengths != rule.usual_length
    if rule.fillers or rule.role == roles.TOKEN:
        is_empty = (lengths == 0) & (rule.role == roles.TOKEN)
        is_empty[_rows_of_fillers(column, rule.fillers, lengths)] = True
        shown[Sign.ONLY_FILLERS] = is_empty
    for sign, mask in shown.items():
        if mask.any():
            rows = np.flatnonzero(mask & (lengths >= 0))
            if len(rows):
                yield sign, rows


def _rows_of_fillers(column: Column, fillers: Tuple[int, ...], lengths: Any) -> Any:
    """A glance at a few places of each row clears nearly all."""
    values, offsets = column.values, column.offsets
    if not fillers or not len(values):
        return lengths[:0]
    rows = np.flatnonzero(_is_among(values.take(offsets[:-1] + lengths // 2, mode="clip"), fillers) & (lengths > 0))
    for glances in (8, 48):
        if len(rows):
            places = offsets[rows, None] + (lengths[rows, None] - 1) * np.arange(glances + 1) // glances
            rows = rows[_is_among(values.take(places), fillers).all(axis=1)]
    if len(rows) <= _FEW_ROWS:
        return (
            rows[[_is_among(values[offsets[row] : offsets[row + 1]], fillers).all() for row in rows]]
            if len(rows)
            else rows
        )
    words = np.append(0, np.cumsum(~_is_among(values, fillers)))
    return rows[words[offsets[rows]] == words[offsets[rows + 1]]]


def _is_among(values: Any, few: Tuple[int, ...]) -> Any:
    found = values == few[0]
    for value in few[1:]:
        found |= values == value
    return found
