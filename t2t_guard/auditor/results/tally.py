"""What a scanner is given and what it returns. native/scanner.h mirrors the numbers."""

from enum import IntEnum
from typing import Any, Dict, Iterable, NamedTuple, Optional, Tuple

NO_BOUND = 2**31  # With no bound known, an id must still survive the cast to int32.
CONTEXT_RADIUS = 6
HISTOGRAM_BINS = 128
HISTOGRAM_REACH = 4
MAX_OTHER_FEATURES = 4096
MAX_NAME_BYTES = 1024

RECORD_KINDS = (
    "padding_leak",
    "negative_id",
    "id_too_large",
    "unparsable_record",
    "wrong_kind",
    "unusual_encoding",
)
ERROR_KINDS_MASK = 0b011111


class Fault(IntEnum):
    """A fault inside an intact record. Its number divided by 16 indexes RECORD_KINDS."""

    PADDING_LEAK = 0
    NEGATIVE_ID = 16
    ID_TOO_LARGE = 32
    NOT_EXAMPLE = 48
    BAD_ENTRY = 49
    HIDDEN_FEATURES = 50
    BAD_LIST = 51
    BAD_VARINT = 52
    BAD_LENGTH = 53
    LOST_VALUES = 54
    AMBIGUOUS_DUPLICATE = 55
    FLOAT_IDS = 64
    BYTES_AMONG_IDS = 65
    MIXED_STEPS = 66
    EMPTY_RECORD = 80
    VALUE_FIRST = 81
    LONG_LENGTH = 82
    STRAY_BYTES = 83
    DUPLICATE = 84
    BAD_NAME = 85
    BAD_OTHER_VARINT = 86

    @property
    def kind(self) -> str:
        return RECORD_KINDS[self // 16]

    @property
    def is_error(self) -> bool:
        return self < Fault.EMPTY_RECORD

    @property
    def is_bad_id(self) -> bool:
        return self <= Fault.ID_TOO_LARGE


class Group(IntEnum):
    """Bad ids, sorted as finely as the diagnosis needs. END is in a run that touches an end."""

    END_MINUS_1 = 0
    END_MINUS_100 = 1
    INNER_MINUS_1 = 2
    INNER_MINUS_100 = 3
    OTHER_NEGATIVE = 4
    PAST_BOUND = 5
    PAST_INT32 = 6


class MendMode(IntEnum):
    OFF = 0
    DROP = 1
    PAD = 2
    STRIP = 3


class ScanRule(NamedTuple):
    name: bytes
    bound: int
    allowed: Tuple[int, ...] = ()
    bytes_are_wrong: bool = False  # Other records hold this feature as integers.
    may_mend: bool = True


class ScanSpec(NamedTuple):
    rules: Tuple[ScanRule, ...]
    max_events: int = 100  # For errors, and again for warnings.
    histograms: bool = False
    mend: MendMode = MendMode.OFF
    unknown_id: int = -1  # What a repair maps bad ids to; negative for nothing.


class Event(NamedTuple):
    record: int
    offset: int
    fault: Fault
    feature: Optional[bytes]
    position: int = 0
    value: int = 0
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


class Histogram(NamedTuple):
    """Bin i counts the values whose `value >> shift` is i."""

    shift: int
    bins: Tuple[int, ...]

    def widened(self, shift: int) -> "Histogram":
        step = 1 << (shift - self.shift)
        bins = [sum(self.bins[i : i + step]) for i in range(0, HISTOGRAM_BINS, step)]
        return Histogram(shift, tuple(bins + [0] * (HISTOGRAM_BINS - len(bins))))

    def merged(self, other: "Histogram") -> "Histogram":
        shift = max(self.shift, other.shift)
        pairs = zip(self.widened(shift).bins, other.widened(shift).bins)
        return Histogram(shift, tuple(a + b for a, b in pairs))


class Histograms(NamedTuple):
    """Allowed values outside the table are in none of these."""

    lengths: Histogram
    good: Histogram
    past_bound: Histogram  # Bad ids below HISTOGRAM_REACH times the bound.
    negative: int
    far_past_bound: int

    def merged(self, other: "Histograms") -> "Histograms":
        return Histograms(
            self.lengths.merged(other.lengths),
            self.good.merged(other.good),
            self.past_bound.merged(other.past_bound),
            self.negative + other.negative,
            self.far_past_bound + other.far_past_bound,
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
    evidence: Dict[Group, Evidence]
    histograms: Optional[Histograms]

    def merged(self, other: "FeatureStats") -> "FeatureStats":
        return FeatureStats(
            self.records + other.records,
            self.ids + other.ids,
            min(self.low, other.low),
            max(self.high, other.high),
            min(self.min_length, other.min_length),
            max(self.max_length, other.max_length),
            self.bytes_records + other.bytes_records,
            self.float_records + other.float_records,
            merge_by_key([*self.evidence.items(), *other.evidence.items()]),
            self.histograms and other.histograms and self.histograms.merged(other.histograms),
        )


class Tally(NamedTuple):
    """All that a scanner learned from intact records."""

    counts: Tuple[int, ...]  # Records, for each of RECORD_KINDS.
    bad_records: int
    features: Dict[bytes, FeatureStats]
    events: Tuple[Event, ...]
    features_overflowed: bool

    @staticmethod
    def from_plain(result: Tuple[Any, ...]) -> "Tally":
        """From the nested tuples that both scanners return."""
        counts, bad_records, features, events, overflowed = result
        return Tally(
            tuple(counts),
            bad_records,
            # A SequenceExample may use one name both in its context and in its lists.
            merge_by_key((name, _stats(*rest)) for name, *rest in features),
            tuple(Event(record, offset, Fault(fault), *rest) for record, offset, fault, *rest in events),
            overflowed,
        )


def _stats(totals: Tuple[Any, ...], groups: Iterable[Any], histograms: Optional[Any]) -> FeatureStats:
    evidence = {Group(group): Evidence(*rest) for group, *rest in groups}
    if histograms:
        histograms = Histograms._make([*map(Histogram._make, histograms[:3]), *histograms[3:]])
    return FeatureStats._make([*totals, evidence, histograms])


def merge_by_key(pairs: Iterable[Tuple[Any, Any]]) -> Dict[Any, Any]:
    merged: Dict[Any, Any] = {}
    for key, value in pairs:
        merged[key] = merged[key].merged(value) if key in merged else value
    return merged
