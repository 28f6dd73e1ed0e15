"""Keeps the tally of whole batches of records. It agrees with counter.py, which takes them one at a time."""

from collections import Counter
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Optional

import numpy as np

from t2t_guard.auditor.checks.columns import BadIds, Column, Other, extremes, find_bad_ids, rows_by_sign, rows_found
from t2t_guard.auditor.checks.counter import RecordCounter
from t2t_guard.auditor.checks.ids import fault_of
from t2t_guard.auditor.checks.signs import signs_in
from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.results.kinds import BIT_OF_KIND, SIGN_FAULTS, Fault
from t2t_guard.auditor.results.spec import RowCheck, ScanRule, ScanSpec, Sign
from t2t_guard.auditor.results.tally import (
    CONTEXT_RADIUS,
    HISTOGRAM_BINS,
    HISTOGRAM_REACH,
    SIGN_EXAMPLES,
    Evidence,
    Group,
    RawFinding,
    SignCount,
)
from t2t_guard.rules import INT64_MAX
from t2t_guard.schema import roles

NULL_ROW = Fault("null_id", "{feature} is null or missing.", "null_values")
NULL_ID = Fault("null_id", cause="null_values")
FLOATS = Fault("wrong_kind", "{feature} is stored as floats, and ids must be integers.", "not_integers")
NOT_NUMBERS = Fault(
    "wrong_kind", "{feature} is not stored as integers here, as it is in other records.", "not_integers"
)
_BIT_OF_GROUP = np.array([BIT_OF_KIND[fault_of(group).kind] for group in Group], np.int64)


class _Faulty(NamedTuple):
    """Some rows with one fault, or with bad ids, in one feature."""

    rows: Any  # In order.
    bits: Any  # Of their kinds.
    name: Optional[str]
    fault: Any  # A Fault, a Sign, BadIds, or a function that gives a row's Fault.


class BatchCounter(RecordCounter):
    def __init__(self, spec: ScanSpec, may_lack_answers: bool = False) -> None:
        """In a test split, a null in place of labels or targets is no fault."""
        super().__init__(spec)
        self._may_lack_answers = may_lack_answers

    def check_batch(
        self, first: int, columns: Mapping[str, Column], faults: Mapping[int, Fault], edges: Any = None
    ) -> Dict[int, int]:
        """`faults` are those of whole rows. Returns the bits of each bad row's kinds of error."""
        faulty = [_Faulty(np.array([row]), BIT_OF_KIND[fault.kind], None, fault) for row, fault in faults.items()]
        features = [(self.feature(name), column) for name, column in columns.items()]
        lengths = {name: column.lengths() for name, column in columns.items() if not column.other}
        for feature, column in features:
            if feature:
                faulty += self._check_column(feature, column, lengths.get(feature.name))
        for feature, column in features:
            if feature and feature.rule and not column.other:
                faulty += self._check_signs(feature, feature.rule, column, lengths, first)
        for check in self._spec.checks:
            faulty += self._check_rows(check, columns, first, edges)
        if not faulty:
            return {}
        errors = np.zeros(max(int(one.rows[-1]) for one in faulty) + 1, np.int64)
        for one in faulty:
            np.bitwise_or.at(errors, one.rows, one.bits)
        rows = np.flatnonzero(errors)
        self._bad_records += len(rows)
        for bits, count in Counter(errors[rows].tolist()).items():
            for kind in (kind for kind, bit in BIT_OF_KIND.items() if bits & bit):
                self._counts[kind] += count
        for row in rows[: max(0, self._spec.max_findings - self._kept[True])].tolist():
            self.begin_record(first + row, None if edges is None else int(edges[row]))
            for one in faulty:
                self._list(one, row, columns, lengths)
        return dict(zip(rows.tolist(), errors[rows].tolist()))

    def _check_column(self, feature: FeatureTotals, column: Column, lengths: Any) -> Iterator[_Faulty]:
        rule = feature.rule
        if column.odd or column.other:
            yield from _check_odd_rows(feature, column, self._may_lack_answers and roles.is_predicted(feature.name))
        if column.odd:
            lengths = np.delete(np.diff(column.offsets), [row for row, odd in column.odd.items() if type(odd) is Other])
        if column.other or not len(lengths):
            return
        feature.count(len(lengths), len(column.values), int(lengths.min()), int(lengths.max()))
        within = check_range(feature, column.values)
        bad = find_bad_ids(column, rule, within) if within and rule else None
        if feature.histograms and rule:
            feature.sample_step = self._spec.sample_step
            add_to_histogram(feature.histograms[0], lengths)
            add_to_histograms(feature, _drawn(column, feature.sample_step), bad)
        if bad:
            add_evidence(feature, bad)
            is_first = np.append(True, (np.diff(bad.rows) != 0) | (np.diff(bad.groups) != 0))
            yield _Faulty(bad.rows[is_first], _BIT_OF_GROUP[bad.groups[is_first]], feature.name, bad)

    def _check_signs(
        self, feature: FeatureTotals, rule: ScanRule, column: Column, lengths: Mapping[str, Any], first: int
    ) -> Iterator[_Faulty]:
        for sign, rows in rows_by_sign(column, rule, lengths[rule.name], lengths.get(rule.partner or "")):
            feature.add_sign(sign, SignCount(len(rows), tuple((first + rows[:SIGN_EXAMPLES]).tolist())))
            if sign in rule.error_signs:
                yield _Faulty(rows, BIT_OF_KIND[SIGN_FAULTS[sign].kind], rule.name, sign)

    def _check_rows(self, check: RowCheck, columns: Mapping[str, Column], first: int, edges: Any) -> Iterator[_Faulty]:
        rows, fault_at = rows_found(check, columns)
        if len(rows) and isinstance(check.fault, Sign):
            self._count_sign(check, SignCount(len(rows), tuple((first + rows[:SIGN_EXAMPLES]).tolist())))
        elif len(rows) and check.fault.is_error:
            yield _Faulty(rows, BIT_OF_KIND[check.fault.kind], check.features[0], fault_at)
        elif len(rows):
            self._counts[check.fault.kind] += len(rows)
            for row in rows[: max(0, self._spec.max_findings - self._kept[False])].tolist():
                self.begin_record(first + row, None if edges is None else int(edges[row]))
                self.report(fault_at(row), check.features[0])

    def _list(self, one: _Faulty, row: int, columns: Mapping[str, Column], lengths: Mapping[str, Any]) -> None:
        index, name = int(one.rows.searchsorted(row)), one.name or ""
        if index == len(one.rows) or one.rows[index] != row:
            return
        rule = self._spec.rule_for(name)
        if isinstance(one.fault, BadIds):
            for found in first_of_each_kind(columns[name], one.fault, row):
                self.report(found.fault, name, *found[RawFinding._fields.index("position") :])
        elif isinstance(one.fault, Sign) and rule:
            partner = int(lengths[rule.partner][row]) if rule.partner and rule.partner in lengths else -1
            longest = None if columns[name].longest is None else int(columns[name].longest[row])
            for sign, *details in signs_in(columns[name].row(row), rule, partner if partner >= 0 else None, longest):
                if sign is one.fault:
                    self.report(SIGN_FAULTS[sign], name, *details)
        elif one.fault is NULL_ID:
            position = columns[name].odd[row].index(None)
            self.report(NULL_ID._replace(message=f"{{feature}}[{position}] is null."), name, position)
        else:
            self.report(one.fault(row) if callable(one.fault) else one.fault, one.name)


def _check_odd_rows(feature: FeatureTotals, column: Column, may_be_null: bool) -> Iterator[_Faulty]:
    rule = feature.rule
    rows: Dict[Any, Any] = {column.other: range(len(column.offsets) - 1)} if column.other else {}
    for row, odd in sorted(column.odd.items()):
        if type(odd) is Other or None in odd:
            rows.setdefault(odd if type(odd) is Other else None, []).append(row)
    feature.float_records += len(rows.get(Other.FLOATS, ()))
    feature.bytes_records += len(rows.get(Other.BYTES, ()))
    if not rule or not rule.role:
        return
    faults: Dict[Any, Optional[Fault]] = {None: NULL_ID, Other.NULL: None if may_be_null else NULL_ROW}
    if rule.holds_ids:
        faults.update({Other.FLOATS: FLOATS, Other.BYTES: NOT_NUMBERS if rule.bytes_are_wrong else None})
    for odd, where in rows.items():
        fault = faults.get(odd)
        if fault and len(where):
            yield _Faulty(np.asarray(where), BIT_OF_KIND[fault.kind], feature.name, fault)


def check_range(feature: FeatureTotals, values: Any) -> Optional[slice]:
    """Widens the feature's range. Returns where bad ids may be, if anywhere."""
    rule = feature.rule
    if not len(values):
        return None
    found = extremes(values, feature.low_non_negative == 0)
    feature.widen(found.low, found.high, found.low_non_negative)
    if not rule or not rule.holds_ids:
        return None
    is_one_allowed_value = found.low == found.high_negative and found.low in rule.allowed
    return (
        None
        if found.high < rule.bound and (found.low >= 0 or is_one_allowed_value)
        else found.where_outside(rule.bound)
    )


def add_evidence(feature: FeatureTotals, bad: BadIds) -> None:
    for group in map(Group, np.flatnonzero(np.bincount(bad.groups)).tolist()):
        chosen = bad.groups == group
        values, records = bad.values[chosen], 1 + int(np.count_nonzero(np.diff(bad.rows[chosen])))
        seen = Evidence(records, len(values), int(values.min()), int(values.max()))
        feature.evidence[group] = feature.evidence[group].merged(seen) if group in feature.evidence else seen


def _drawn(column: Column, step: int) -> Any:
    """The values of one row in `step`, chosen by their content, so that every split of a file draws the same."""
    if step == 1 or not len(column.values):
        return column.values
    starts, lengths = column.offsets[:-1], np.diff(column.offsets)
    mixed = lengths.astype(np.uint64)
    for quarters in (1, 2, 3):
        mixed += column.values.take(starts + lengths * quarters // 4, mode="clip").astype(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    is_drawn = (mixed >> np.uint64(40)) % np.uint64(step) == 0
    starts, lengths = starts[is_drawn], lengths[is_drawn]
    return column.values[np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())]


def add_to_histograms(feature: FeatureTotals, values: Any, bad: Optional[BadIds]) -> None:
    """`values` are the feature's sample."""
    if not feature.histograms or not feature.rule:
        return
    bound, (_, good, past_bound) = feature.rule.bound, feature.histograms
    if feature.low < 0 or feature.high >= bound:
        values = values[(values >= 0) & (values <= min(bound - 1, np.iinfo(values.dtype).max))]
    add_to_histogram(good, values, feature.sample_step)
    if bad:
        is_far = bad.values >= min(HISTOGRAM_REACH * bound, INT64_MAX)
        feature.negative += int(np.count_nonzero(bad.values < 0))
        feature.far_past_bound += int(np.count_nonzero(is_far))
        add_to_histogram(past_bound, bad.values[(bad.values >= 0) & ~is_far])


def add_to_histogram(histogram: Any, values: Any, weight: int = 1) -> None:
    if len(values):
        histogram.add(int(values.max()), 0)  # Widens the bins.
        counts = np.bincount((values >> values.dtype.type(histogram.shift)).astype(np.intp), minlength=HISTOGRAM_BINS)
        histogram.bins = (weight * counts + histogram.bins).tolist()


def first_of_each_kind(column: Column, bad: BadIds, row: int) -> List[RawFinding]:
    start, stop = bad.rows.searchsorted([row, row + 1])
    ids, found = column.values[column.offsets[row] : column.offsets[row + 1]], []
    for index in sorted(np.unique(_BIT_OF_GROUP[bad.groups[start:stop]], return_index=True)[1] + start):
        position = int(bad.places[index] - column.offsets[row])
        begin = max(0, position - CONTEXT_RADIUS)
        context = tuple(ids[begin : position + CONTEXT_RADIUS + 1].tolist())
        nulls, value = 0, int(ids[position])
        if row in column.odd:
            whole = column.odd[row]
            nulls = [i for i, one in enumerate(whole) if one is not None][position] - position
            value = whole[position + nulls]
        fault = fault_of(Group(bad.groups[index]))
        found.append(
            RawFinding(fault, position=position + nulls, value=value, context_start=begin + nulls, context=context)
        )
    return found
