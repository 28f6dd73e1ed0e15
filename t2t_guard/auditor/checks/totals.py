"""The running totals of one feature."""

from typing import Any, Dict, Hashable, Optional

import numpy as np

from t2t_guard.auditor.checks.columns import BadIds, extremes
from t2t_guard.auditor.results.spec import ScanSpec, Sign
from t2t_guard.auditor.results.tally import (
    EMPTY_HISTOGRAM,
    HISTOGRAM_BINS,
    HISTOGRAM_REACH,
    SIGN_EXAMPLES,
    Evidence,
    FeatureStats,
    Group,
    Histogram,
    Histograms,
    SignCount,
)
from t2t_guard.rules import INT64_MAX


class FeatureTotals:
    def __init__(self, name: str, spec: ScanSpec, key: Hashable = None) -> None:
        self.name, self.rule, self.key = name, spec.rule_for(name), key
        self.records = self.ids = self.max_length = self.bytes_records = self.float_records = 0
        self.low, self.high, self.min_length = INT64_MAX, -INT64_MAX - 1, INT64_MAX
        self.low_non_negative = INT64_MAX
        self.signs: Dict[Sign, SignCount] = {}
        self.evidence: Dict[Group, Evidence] = {}
        self.sample_step = spec.sample_step
        self.histograms: Optional[Histograms] = None
        if spec.histograms and self.rule and self.rule.holds_ids:
            self.histograms = Histograms(EMPTY_HISTOGRAM, EMPTY_HISTOGRAM, EMPTY_HISTOGRAM, 0, 0, spec.sample_step)

    def count(self, records: int, ids: int, min_length: int, max_length: int) -> None:
        self.records += records
        self.ids += ids
        self.min_length, self.max_length = min(self.min_length, min_length), max(self.max_length, max_length)

    def widen(self, low: int, high: int, low_non_negative: int) -> None:
        self.low_non_negative = min(self.low_non_negative, low_non_negative)
        self.low, self.high = min(self.low, low), max(self.high, high)

    def add_sign(self, sign: Sign, records: Any) -> None:
        seen = SignCount(len(records), tuple(records[:SIGN_EXAMPLES].tolist()))
        self.signs[sign] = self.signs[sign].merged(seen) if sign in self.signs else seen

    def check_range(self, values: Any) -> Optional[slice]:
        """Widens the feature's range. Returns where bad ids may be, if anywhere."""
        rule = self.rule
        if not len(values):
            return None
        found = extremes(values, self.low_non_negative == 0)
        self.widen(found.low, found.high, found.low_non_negative)
        if not rule or not rule.holds_ids:
            return None
        is_one_allowed_value = found.low == found.high_negative and found.low in rule.allowed
        return (
            None
            if found.high < rule.bound and (found.low >= 0 or is_one_allowed_value)
            else found.where_outside(rule.bound)
        )

    def add_evidence(self, bad: BadIds) -> None:
        for group in map(Group, np.flatnonzero(np.bincount(bad.groups)).tolist()):
            chosen = bad.groups == group
            values, records = bad.values[chosen], 1 + int(np.count_nonzero(np.diff(bad.rows[chosen])))
            seen = Evidence(records, len(values), int(values.min()), int(values.max()))
            self.evidence[group] = self.evidence[group].merged(seen) if group in self.evidence else seen

    def add_to_histograms(self, values: Any, bad: Optional[BadIds], lengths: Histogram = EMPTY_HISTOGRAM) -> None:
        """`values` are the feature's sample."""
        if not self.histograms or not self.rule:
            return
        bound, outside = self.rule.bound, bad.values if bad else np.empty(0, np.int64)
        if self.low < 0 or self.high >= bound:
            values = values[(values >= 0) & (values <= min(bound - 1, np.iinfo(values.dtype).max))]
        is_negative, is_far = outside < 0, outside >= min(HISTOGRAM_REACH * bound, INT64_MAX)
        good, past_bound = histogram_of(values, self.sample_step), histogram_of(outside[~is_negative & ~is_far])
        new = Histograms(lengths, good, past_bound, int(is_negative.sum()), int(is_far.sum()))
        self.histograms = self.histograms.merged(new)

    def stats(self) -> FeatureStats:
        totals = (self.records, self.ids, self.low, self.high, self.min_length, self.max_length)
        others = (self.bytes_records, self.float_records, self.low_non_negative)
        return FeatureStats(*totals, *others, dict(self.evidence), dict(self.signs), self.histograms)


def histogram_of(values: Any, weight: int = 1) -> Histogram:
    if not len(values):
        return EMPTY_HISTOGRAM
    shift = (int(values.max()) // HISTOGRAM_BINS).bit_length()
    counts = np.bincount((values >> values.dtype.type(shift)).astype(np.intp), minlength=HISTOGRAM_BINS)
    return Histogram(shift, tuple((weight * counts).tolist()))
