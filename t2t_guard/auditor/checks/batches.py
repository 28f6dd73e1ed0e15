"""Checks whole batches of records, and keeps the tally. The C must agree with this."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, Callable, Dict, Hashable, Iterable, Iterator, List, Mapping, NamedTuple, Optional

import numpy as np

from t2t_guard.auditor.checks.columns import BadIds, Column, Other, find_bad_ids, rows_by_sign
from t2t_guard.auditor.checks.ids import fault_of
from t2t_guard.auditor.checks.signs import signs_in
from t2t_guard.auditor.checks.totals import FeatureTotals, histogram_of
from t2t_guard.auditor.results.kinds import BIT_OF_KIND, SIGN_FAULTS, Fault
from t2t_guard.auditor.results.spec import RowCheck, ScanRule, ScanSpec, Sign
from t2t_guard.auditor.results.tally import (
    CONTEXT_RADIUS,
    MAX_OTHER_FEATURES,
    FeatureStats,
    Group,
    RawFinding,
    Tally,
    merge_by_key,
)
from t2t_guard.schema import roles

NULL_ROW = Fault("null_id", "{feature} is null or missing.", "null_values")
NULL_ID = Fault("null_id", cause="null_values")
FLOATS = Fault("wrong_kind", "{feature} is stored as floats, and ids must be integers.", "not_integers")
NOT_NUMBERS = Fault(
    "wrong_kind", "{feature} is not stored as integers here, as it is in other records.", "not_integers"
)
FeatureOrder = Callable[[int], List[Optional[FeatureTotals]]]  # For a store whose rows each have their own.
_BIT_OF_GROUP = np.array([BIT_OF_KIND[fault_of(group).kind] for group in Group], np.int64)


class Faulty(NamedTuple):
    """Some rows with one fault, or with bad ids, in one feature."""

    rows: Any  # In order.
    bits: Any  # Of their kinds.
    is_error: bool
    feature: Optional[FeatureTotals]
    findings: Callable[[int], List[RawFinding]]  # Those of one row. Only the first few are asked for.

    @staticmethod
    def of(fault: Fault, rows: Any, feature: Optional[FeatureTotals] = None, findings: Any = None) -> "Faulty":
        findings = findings or (lambda row: [RawFinding(fault)])
        return Faulty(np.asarray(rows), BIT_OF_KIND[fault.kind], fault.is_error, feature, findings)


class BatchCounter:
    def __init__(self, spec: ScanSpec, may_lack_answers: bool = False) -> None:
        """In a test split, a null in place of labels or targets is no fault."""
        self.features_overflowed = False
        self._spec, self._may_lack_answers = spec, may_lack_answers
        self._features: Dict[Hashable, FeatureTotals] = {}
        self._counts: Dict[str, int] = Counter()
        self._findings: List[RawFinding] = []
        self._room = dict.fromkeys((True, False), spec.max_findings)  # For more findings, by whether they are errors.
        self._bad_records = self._other_features = 0

    def feature(self, name: str, key: Hashable = None) -> Optional[FeatureTotals]:
        """None past the limit on features without a rule. `key` tells apart two features of one name."""
        if (name, key) not in self._features:
            rule = self._spec.rule_for(name)
            if not rule and self._other_features >= MAX_OTHER_FEATURES:
                self.features_overflowed = True
                return None
            self._other_features += not rule
            self._features[name, key] = FeatureTotals(name, self._spec, key)
        return self._features[name, key]

    def check_batch(
        self, first: int, columns: Mapping[str, Column], faults: Mapping[int, Fault], edges: Any = None
    ) -> Dict[int, int]:
        """`faults` are those of whole rows. Returns the bits of each bad row's kinds of error."""
        own = {feature: columns[feature.name] for feature in map(self.feature, columns) if feature}
        in_rows = (Faulty.of(fault, [row]) for row, fault in faults.items())
        return self.count(
            first, [in_rows, self.check_values(own), check_signs(first, own), self.check_rows(first, own)], edges
        )

    def check_values(self, columns: Mapping[FeatureTotals, Column], is_drawn: Any = None) -> Iterator[Faulty]:
        """`is_drawn` chooses the rows that histograms show, where the store has a way of its own."""
        for feature, column in columns.items():
            if column.odd or column.other:
                yield from _check_odd_rows(feature, column, self._may_lack_answers and roles.is_predicted(feature.name))
            if column.other:
                continue
            lengths = np.diff(column.offsets)
            if column.odd:
                lengths = np.delete(lengths, [row for row, odd in column.odd.items() if type(odd) is Other])
            if not len(lengths):
                continue
            feature.count(len(lengths), len(column.values), int(lengths.min()), int(lengths.max()))
            within = feature.check_range(column.values)
            bad = find_bad_ids(column, feature.rule, within) if within and feature.rule else None
            if feature.histograms:
                _draw_rows(feature, column, lengths, is_drawn, bad)
            if bad:
                feature.add_evidence(bad)
                yield _with_bad_ids(feature, column, bad)

    def check_rows(self, first: int, columns: Mapping[FeatureTotals, Column]) -> Iterator[Faulty]:
        by_name = {feature.name: feature for feature, column in columns.items() if not column.other}
        for check in (check for check in self._spec.checks if set(check.features) <= set(by_name)):
            features = [by_name[name] for name in check.features]
            yield from _check_rows(check, first, features[0], [columns[feature] for feature in features])

    def count(
        self, first: int, stages: Iterable[Iterable[Faulty]], edges: Any, features_of: Optional[FeatureOrder] = None
    ) -> Dict[int, int]:
        """A row's findings are listed stage by stage, and within a stage as its features are stored."""
        faulty = [(stage, one) for stage, some in enumerate(stages) for one in some]
        if not faulty:
            return {}
        errors, warnings = np.zeros((2, max(int(one.rows[-1]) for _, one in faulty) + 1), np.int64)
        for _, one in faulty:
            np.bitwise_or.at(errors if one.is_error else warnings, one.rows, one.bits)
        for bits, count in Counter((errors | warnings).tolist()).items():
            for kind in (kind for kind, bit in BIT_OF_KIND.items() if bits & bit):
                self._counts[kind] += count
        bad_rows = np.flatnonzero(errors)
        self._bad_records += len(bad_rows)
        listed = {*bad_rows[: self._room[True]].tolist(), *np.flatnonzero(warnings)[: self._room[False]].tolist()}
        by_row = defaultdict(list)
        for stage, one in faulty if listed else ():
            for row in listed.intersection(one.rows.tolist()):
                by_row[row].append((stage, one))
        for row, own in sorted(by_row.items()):
            if features_of and len(own) > 1:
                stored = [None, *features_of(row)]
                own.sort(key=lambda pair: (pair[0], stored.index(pair[1].feature)))
            for _, one in own:
                self._list(one, row, first + row, None if edges is None else int(edges[row]))
        return dict(zip(bad_rows.tolist(), errors[bad_rows].tolist()))

    def _list(self, faulty: Faulty, row: int, record: int, offset: Optional[int]) -> None:
        name = faulty.feature.name if faulty.feature else None
        for finding in faulty.findings(row)[: self._room[faulty.is_error]]:
            self._room[faulty.is_error] -= 1
            self._findings.append(finding._replace(record=record, offset=offset, feature=name))

    def tally(self, also: Optional[Mapping[str, FeatureStats]] = None) -> Tally:
        """`also` is what was counted elsewhere of its features, in records without a fault."""
        met, also = [], dict(also or {})
        for feature in self._features.values():
            if feature.records or feature.bytes_records or feature.float_records:
                met.append((feature.name, feature.stats()))
            if feature.name in also:
                met.append((feature.name, also.pop(feature.name)))
        features = merge_by_key(met)
        return Tally(dict(self._counts), self._bad_records, features, tuple(self._findings), self.features_overflowed)


def check_signs(first: int, columns: Mapping[FeatureTotals, Column]) -> Iterator[Faulty]:
    lengths = {(one.name, one.key): column.lengths() for one, column in columns.items() if not column.other}
    for feature, column in columns.items():
        rule = feature.rule
        if rule and not column.other:
            partner_lengths = lengths.get((rule.partner or "", feature.key))
            for sign, rows in rows_by_sign(column, rule, lengths[rule.name, feature.key], partner_lengths):
                feature.add_sign(sign, first + rows)
                if sign in rule.error_signs:
                    findings = partial(_sign_findings, sign, rule, column, partner_lengths)
                    yield Faulty.of(SIGN_FAULTS[sign], rows, feature, findings)


def _sign_findings(sign: Sign, rule: ScanRule, column: Column, partner_lengths: Any, row: int) -> List[RawFinding]:
    partner = None if partner_lengths is None or partner_lengths[row] < 0 else int(partner_lengths[row])
    longest = None if column.longest is None else int(column.longest[row])
    found = signs_in(column.row(row), rule, partner, longest)
    _, position, value, limit = next(one for one in found if one[0] is sign)
    return [RawFinding(SIGN_FAULTS[sign], position=position, value=value, limit=limit)]


def _check_rows(check: RowCheck, first: int, feature: FeatureTotals, columns: List[Column]) -> Iterator[Faulty]:
    """It passes over the rows that lack one of its features."""
    is_found, value, limit = np.broadcast_arrays(*check.find(*columns, *check.settings))
    rows = np.flatnonzero(np.all([is_found, *(column.lengths() >= 0 for column in columns)], axis=0))

    def findings(row: int) -> List[RawFinding]:
        message = check.fault.message.replace("{value}", str(value[row])).replace("{limit}", str(limit[row]))
        return [RawFinding(check.fault._replace(message=message))]

    if len(rows) and isinstance(check.fault, Sign):
        feature.add_sign(check.fault, first + rows)
    elif len(rows):
        yield Faulty.of(check.fault, rows, feature, findings)


def _check_odd_rows(feature: FeatureTotals, column: Column, may_be_null: bool) -> Iterator[Faulty]:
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
    faults[Other.FLOATS] = FLOATS if rule.holds_ids else None
    faults[Other.BYTES] = NOT_NUMBERS if rule.bytes_are_wrong else None

    def first_null(row: int) -> List[RawFinding]:
        position = column.odd[row].index(None)
        return [RawFinding(NULL_ID._replace(message=f"{{feature}}[{position}] is null."), position=position)]

    for odd, where in rows.items():
        fault = faults.get(odd)
        if fault and len(where):
            yield Faulty.of(fault, where, feature, first_null if fault is NULL_ID else None)


def _with_bad_ids(feature: FeatureTotals, column: Column, bad: BadIds) -> Faulty:
    is_first = np.append(True, (np.diff(bad.rows) != 0) | (np.diff(bad.groups) != 0))
    findings = partial(first_of_each_kind, column, bad)
    return Faulty(bad.rows[is_first], _BIT_OF_GROUP[bad.groups[is_first]], True, feature, findings)


def _draw_rows(feature: FeatureTotals, column: Column, lengths: Any, is_drawn: Any, bad: Optional[BadIds]) -> None:
    step = feature.sample_step
    if is_drawn is None:
        is_drawn, of_lengths = _drawn_by_content(column, step), histogram_of(lengths)
    else:
        of_lengths = histogram_of(column.lengths()[is_drawn & (column.lengths() >= 0)], step)
    feature.add_to_histograms(column.rows(is_drawn).values, bad, of_lengths)


def _drawn_by_content(column: Column, step: int) -> Any:
    """One row in `step`. Every split of a file draws the same."""
    starts, lengths = column.offsets[:-1], np.diff(column.offsets)
    mixed = lengths.astype(np.uint64)
    for quarters in (1, 2, 3) if len(column.values) else ():
        mixed += column.values.take(starts + lengths * quarters // 4, mode="clip").astype(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(40)) % np.uint64(step) == 0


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
