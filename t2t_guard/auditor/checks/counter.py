"""Checks records one at a time, and keeps the tally. The C scanner must agree with this."""

from collections import Counter
from typing import Any, Dict, Hashable, List, Mapping, Optional, Sequence, Set, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column, rows_found
from t2t_guard.auditor.checks.ids import bad_ids, fault_of
from t2t_guard.auditor.checks.signs import signs_in
from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.results.kinds import BIT_OF_KIND, SIGN_FAULTS, Fault
from t2t_guard.auditor.results.spec import RowCheck, ScanSpec, Sign
from t2t_guard.auditor.results.tally import (
    CONTEXT_RADIUS,
    MAX_OTHER_FEATURES,
    FeatureStats,
    RawFinding,
    SignCount,
    Tally,
    merge_by_key,
)


class RecordCounter:
    def __init__(self, spec: ScanSpec) -> None:
        self.features_overflowed = False
        self._spec, self._rules = spec, {rule.name: rule for rule in spec.rules}
        self._features: Dict[Hashable, FeatureTotals] = {}
        self._counts: Dict[str, int] = Counter()
        self._findings: List[RawFinding] = []
        self._kept = {True: 0, False: 0}  # By whether they are errors.
        self._bad_records = self._other_features = 0
        self.begin_record(0)

    def feature(self, name: str, key: Hashable = None) -> Optional[FeatureTotals]:
        """None past the limit on features without a rule. `key` tells apart two features of one name."""
        if (name, key) not in self._features:
            if name not in self._rules and self._other_features >= MAX_OTHER_FEATURES:
                self.features_overflowed = True
                return None
            self._other_features += name not in self._rules
            self._features[name, key] = FeatureTotals(name, self._rules.get(name), self._spec.histograms, key)
        return self._features[name, key]

    def begin_record(self, number: int, offset: Optional[int] = None, weight: int = 1) -> None:
        self._record, self._offset, self._weight = number, offset, weight
        self._faults: Set[Fault] = set()
        self._sequences: List[Tuple[FeatureTotals, Sequence[int]]] = []

    def check_ids(self, feature: FeatureTotals, ids: Sequence[int]) -> None:
        bad = bad_ids(ids, feature.rule) if feature.rule and feature.rule.holds_ids else {}
        feature.add_sequence(ids, bad, self._weight)
        self._sequences.append((feature, ids))
        first_of_kind: Dict[Fault, int] = {}
        for position, group in bad.items():
            first_of_kind.setdefault(fault_of(group), position)
        for fault, position in first_of_kind.items():
            start = max(0, position - CONTEXT_RADIUS)
            context = tuple(ids[start : position + CONTEXT_RADIUS + 1])
            self.report(fault, feature.name, position, ids[position], 0, start, context)

    def report(self, fault: Fault, feature: Optional[str] = None, *details: Any) -> None:
        self._faults.add(fault)
        if self._kept[fault.is_error] < self._spec.max_findings:
            self._kept[fault.is_error] += 1
            self._findings.append(RawFinding(fault, self._record, self._offset, feature, *details))

    def end_record(self, *faults: Fault) -> int:
        """`faults` are those of the whole record. Returns the bits of the record's kinds of error."""
        self._note_signs()
        self._check_as_batch()
        for fault in faults:
            self.report(fault)
        for kind in {fault.kind for fault in self._faults}:
            self._counts[kind] += 1
        errors = sum({BIT_OF_KIND[fault.kind] for fault in self._faults if fault.is_error})
        self._bad_records += bool(errors)
        return errors

    def _note_signs(self) -> None:
        lengths = {(feature.name, feature.key): len(ids) for feature, ids in self._sequences}
        for feature, ids in self._sequences:
            rule = feature.rule
            if not rule:
                continue
            partner_length = lengths.get((rule.partner, feature.key)) if rule.partner else None
            for sign, *details in signs_in(ids, rule, partner_length):
                feature.add_sign(sign, SignCount(1, (self._record,)))
                if sign in rule.error_signs:
                    self.report(SIGN_FAULTS[sign], feature.name, *details)

    def _check_as_batch(self) -> None:
        for check in self._spec.checks:
            own = ((feature.name, ids) for feature, ids in self._sequences if feature.name in check.features)
            rows, fault_at = rows_found(
                check, {n: Column(np.array(ids, np.int64), np.array([0, len(ids)])) for n, ids in own}
            )
            if len(rows) and isinstance(check.fault, Sign):
                self._count_sign(check, SignCount(1, (self._record,)))
            elif len(rows):
                self.report(fault_at(0), check.features[0])

    def _count_sign(self, check: RowCheck, seen: SignCount) -> None:
        next(one for one in self._features.values() if one.name == check.features[0]).add_sign(check.fault, seen)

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
