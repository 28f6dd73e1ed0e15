"""What a scan returns. formats/native/scanner.h mirrors the numbers."""

from collections import Counter
from enum import IntEnum
from functools import reduce
from itertools import compress
from operator import add
from typing import Any, Dict, Iterable, NamedTuple, Optional, Tuple

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.landmarks import Landmarks
from t2t_guard.auditor.results.spec import Sign

CONTEXT_RADIUS = 6
HISTOGRAM_BINS = 128
HISTOGRAM_REACH = 4
MAX_OTHER_FEATURES = 4096
MAX_NAME_BYTES = 1024
SIGN_EXAMPLES = 3


class Group(IntEnum):
    """Bad ids, sorted as finely as the diagnosis needs. END is in a run where padding belongs."""

    END_MINUS_1 = 0
    END_MINUS_100 = 1
    INNER_MINUS_1 = 2
    INNER_MINUS_100 = 3
    OTHER_NEGATIVE = 4
    PAST_BOUND = 5
    PAST_INT32 = 6


class RawFinding(NamedTuple):
    """A finding before it is worded."""

    fault: Fault
    record: Optional[int] = None
    offset: Optional[int] = None
    feature: Optional[str] = None
    position: int = 0
    value: int = 0
    limit: int = 0
    context_start: int = 0
    context: Tuple[int, ...] = ()  # The ids around a bad one.


class Evidence(NamedTuple):
    records: int
    ids: int
    low: int
    high: int

    def merged(self, other: "Evidence") -> "Evidence":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Evidence(self.records + other.records, self.ids + other.ids, low, high)


class SignCount(NamedTuple):
    records: int
    examples: Tuple[int, ...]  # The first few. Record numbers mean something only within one file.

    def merged(self, other: "SignCount") -> "SignCount":
        return SignCount(self.records + other.records, tuple(sorted(self.examples + other.examples))[:SIGN_EXAMPLES])


class Histogram(NamedTuple):
    """Bin i counts the values whose `value >> shift` is i."""

    shift: int
    bins: Tuple[int, ...]

    def widened(self, shift: int) -> "Histogram":
        if shift == self.shift:
            return self
        bins = [0] * HISTOGRAM_BINS
        for index in compress(range(HISTOGRAM_BINS), self.bins):
            bins[index >> (shift - self.shift)] += self.bins[index]
        return Histogram(shift, tuple(bins))

    def merged(self, other: "Histogram") -> "Histogram":
        if other is EMPTY_HISTOGRAM:
            return self
        shift = max(self.shift, other.shift)
        return Histogram(shift, tuple(map(add, self.widened(shift).bins, other.widened(shift).bins)))


EMPTY_HISTOGRAM = Histogram(0, (0,) * HISTOGRAM_BINS)


class Histograms(NamedTuple):
    """Allowed values outside the table are in none of these."""

    lengths: Histogram
    good: Histogram
    past_bound: Histogram  # Bad ids below HISTOGRAM_REACH times the bound.
    negative: int
    far_past_bound: int
    sample_step: int = 1  # Above 1, `lengths` and `good` are estimates from one record in so many.

    def merged(self, other: "Histograms") -> "Histograms":
        return Histograms(
            self.lengths.merged(other.lengths),
            self.good.merged(other.good),
            self.past_bound.merged(other.past_bound),
            self.negative + other.negative,
            self.far_past_bound + other.far_past_bound,
            max(self.sample_step, other.sample_step),
        )


class FeatureStats(NamedTuple):
    """`low` and `high` mean nothing without ids, nor the lengths without records."""

    records: int  # That hold it as integers.
    ids: int
    low: int
    high: int
    min_length: int
    max_length: int
    bytes_records: int
    float_records: int
    low_non_negative: int
    evidence: Dict[Group, Evidence]
    signs: Dict[Sign, SignCount]
    histograms: Optional[Histograms]

    def records_with(self, sign: Sign) -> int:
        return self.signs[sign].records if sign in self.signs else 0

    def after(self, records: int) -> "FeatureStats":
        """As if that many records came before its own."""
        signs = {sign: SignCount(count, tuple(records + n for n in some)) for sign, (count, some) in self.signs.items()}
        return self._replace(signs=signs)

    def merged(self, *others: "FeatureStats") -> "FeatureStats":
        records, ids, low, high, shortest, longest, as_bytes, as_floats, low_non_negative, *rest = zip(self, *others)
        evidence, signs, histograms = (list(filter(None, column)) for column in rest)
        return FeatureStats(
            sum(records),
            sum(ids),
            min(low),
            max(high),
            min(shortest),
            max(longest),
            sum(as_bytes),
            sum(as_floats),
            min(low_non_negative),
            merge_by_key(item for one in evidence for item in one.items()),
            merge_by_key(item for one in signs for item in one.items()),
            reduce(Histograms.merged, histograms) if histograms else None,
        )


class Tally(NamedTuple):
    """All that was learned from intact records."""

    counts: Dict[str, int]  # Records, by kind.
    bad_records: int
    features: Dict[str, FeatureStats]
    findings: Tuple[RawFinding, ...]  # The first few, with those of damage.
    features_overflowed: bool = False


class FileScan(NamedTuple):
    records: int  # Corrupt ones included.
    tally: Tally
    damage: Dict[Fault, int]  # How often each fault occurs outside the intact records.
    corrupt_records: int = 0
    compression: str = "none"
    start: int = 0  # Where the first record starts and the last one ends.
    end: int = 0
    remarks: Tuple[Fault, ...] = ()  # Faults of the whole file that lose no data.
    unread: Optional[str] = None  # Why some of it was not checked.
    lost_bytes: int = 0  # In damage; in the same unit as `end`, which includes them.
    landmarks: Landmarks = Landmarks()

    @property
    def is_foreign(self) -> bool:
        return any(fault.kind == "not_tfrecord" for fault in self.damage)

    def followed_by(self, later: "FileScan", max_findings: int) -> "FileScan":
        a, b = self.tally, later.tally
        # Errors are listed first and in order, so nothing after that many of them can be listed.
        is_full = len(a.findings) >= max_findings and all(finding.fault.is_error for finding in a.findings)
        renumbered = (f if f.record is None else f._replace(record=self.records + f.record) for f in b.findings)
        tally = Tally(
            dict(Counter(a.counts) + Counter(b.counts)),
            a.bad_records + b.bad_records,
            merge_by_key(
                [*a.features.items(), *((name, stats.after(self.records)) for name, stats in b.features.items())]
            ),
            a.findings if is_full else (*a.findings, *renumbered),
            a.features_overflowed or b.features_overflowed,
        )
        return self._replace(
            records=self.records + later.records,
            tally=tally,
            damage=dict(Counter(self.damage) + Counter(later.damage)),
            corrupt_records=self.corrupt_records + later.corrupt_records,
            end=later.end,
            remarks=tuple(dict.fromkeys(self.remarks + later.remarks)),
            unread=self.unread or later.unread,
            lost_bytes=self.lost_bytes + later.lost_bytes,
            landmarks=self.landmarks.followed_by(later.landmarks, self.records),
        )


def merge_by_key(pairs: Iterable[Tuple[Any, Any]]) -> Dict[Any, Any]:
    merged: Dict[Any, Any] = {}
    for key, value in pairs:
        merged[key] = merged[key].merged(value) if key in merged else value
    return merged
