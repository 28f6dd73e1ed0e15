"""The running totals of one feature."""

from typing import Dict, Hashable, Optional, Sequence

from t2t_guard.auditor.results.spec import ScanRule, Sign
from t2t_guard.auditor.results.tally import (
    HISTOGRAM_BINS,
    HISTOGRAM_REACH,
    Evidence,
    FeatureStats,
    Group,
    Histogram,
    Histograms,
    SignCount,
)
from t2t_guard.rules import INT64_MAX


class _GrowingHistogram:
    def __init__(self) -> None:
        self.shift, self.bins = 0, [0] * HISTOGRAM_BINS

    def add(self, value: int, count: int = 1) -> None:
        while value >> self.shift >= HISTOGRAM_BINS:
            self.shift, bins = Histogram(self.shift, tuple(self.bins)).widened(self.shift + 1)
            self.bins = list(bins)
        self.bins[value >> self.shift] += count


class FeatureTotals:
    def __init__(self, name: str, rule: Optional[ScanRule], want_histograms: bool, key: Hashable = None) -> None:
        self.name, self.rule, self.key = name, rule, key
        self.records = self.ids = self.max_length = self.bytes_records = self.float_records = 0
        self.low, self.high, self.min_length = INT64_MAX, -INT64_MAX - 1, INT64_MAX
        self.low_non_negative = INT64_MAX
        self.signs: Dict[Sign, SignCount] = {}
        self.evidence: Dict[Group, Evidence] = {}
        self.histograms = (
            [_GrowingHistogram() for _ in range(3)] if want_histograms and rule and rule.holds_ids else None
        )
        self.negative = self.far_past_bound = 0
        self.sample_step = 1

    def count(self, records: int, ids: int, min_length: int, max_length: int) -> None:
        self.records += records
        self.ids += ids
        self.min_length, self.max_length = min(self.min_length, min_length), max(self.max_length, max_length)

    def widen(self, low: int, high: int, low_non_negative: int) -> None:
        self.low_non_negative = min(self.low_non_negative, low_non_negative)
        self.low, self.high = min(self.low, low), max(self.high, high)

    def add_sign(self, sign: Sign, seen: SignCount) -> None:
        self.signs[sign] = self.signs[sign].merged(seen) if sign in self.signs else seen

    def add_sequence(self, ids: Sequence[int], bad: Dict[int, Group], weight: int = 1) -> None:
        """`weight` is the number of records that it stands for among the good ids and lengths that are drawn."""
        self.count(1, len(ids), len(ids), len(ids))
        if ids:
            distinct = set(ids)
            self.widen(min(distinct), max(distinct), min([INT64_MAX, *(value for value in distinct if value >= 0)]))
        for group in set(bad.values()):
            values = [ids[position] for position in bad if bad[position] is group]
            seen = Evidence(1, len(values), min(values), max(values))
            self.evidence[group] = self.evidence[group].merged(seen) if group in self.evidence else seen
        if not (self.histograms and self.rule):
            return
        lengths, good, past_bound = self.histograms
        if weight:
            lengths.add(len(ids), weight)
            for value in ids:
                if 0 <= value < self.rule.bound:
                    good.add(value, weight)
        for value in (ids[position] for position in bad):
            if value < 0:
                self.negative += 1
            elif value < HISTOGRAM_REACH * self.rule.bound:
                past_bound.add(value)
            else:
                self.far_past_bound += 1

    def stats(self) -> FeatureStats:
        drawn = [Histogram(histogram.shift, tuple(histogram.bins)) for histogram in self.histograms or ()]
        histograms = Histograms._make([*drawn, self.negative, self.far_past_bound, self.sample_step]) if drawn else None
        totals = (self.records, self.ids, self.low, self.high, self.min_length, self.max_length)
        others = (self.bytes_records, self.float_records, self.low_non_negative)
        return FeatureStats(*totals, *others, dict(self.evidence), dict(self.signs), histograms)
