"""Guesses why ids are bad from a few numbers. The auditor's diagnosis and the guards share this."""

from typing import NamedTuple, Optional

from t2t_guard.formatting import plural

CAST_VALUES = {
    -(2**31): "NaN or infinity cast to int32",
    -(2**63): "NaN or infinity cast to int64",
    2**31 - 1: "infinity cast to int32",
    2**63 - 1: "infinity cast to int64",
    2**64 - 1: "-1 stored as uint64",
    2**64 - 100: "-100 stored as uint64",
    2**32 - 1: "-1 stored as uint32",
    2**32 - 100: "-100 stored as uint32",
    2**16 - 1: "-1 stored as uint16",
    2**16 - 100: "-100 stored as uint16",
}
CAST_FIX = "Keep ids as int64 from the tokenizer to the writer, and regenerate."
LABELS_FROM_ONE_FIX = "If the classes are numbered from 1, subtract 1 from every label. If not, add the missing class."
RENUMBER_FIX = (
    "If these are raw ids of users, items or classes, number them from 0, with one mapping for all splits. "
    "If they are tokens, another vocabulary wrote them."
)
# Negative values down to this one are more often a marker, such as -2 or -200, than a wrapped id.
LOWEST_MARKER = -1000
_LARGEST_BYTE_VOCABULARY = 512
_ADDED_IDS, _ADDED_SHARE, _RESERVED_IDS = 128, 0.01, 4


class IdSummary(NamedTuple):
    """What is known of a feature that holds bad ids, in a dataset or in one batch."""

    lowest_bad: int
    highest_bad: int
    bound: Optional[int]
    lowest: int  # Of all its ids, bad ones included and allowed values left out.
    highest: int
    distinct: Optional[int] = None
    is_class_label: bool = False


class Cause(NamedTuple):
    name: str  # As in the JSON report.
    evidence: str  # Follows the feature's name: "has the id 65535 (...)".
    fix: str


def guess_cause(ids: IdSummary) -> Optional[Cause]:
    """The first cause that fits."""
    return bad_cast(ids) or labels_from_one(ids) or ids_not_renumbered(ids)


def bad_cast(ids: IdSummary) -> Optional[Cause]:
    """Values that a narrower or unsigned type leaves behind."""
    low, high, bound = ids.lowest_bad, ids.highest_bad, ids.bound or 0
    if low in CAST_VALUES and high in CAST_VALUES and low != bound:
        casts = " and ".join(f"{value} ({CAST_VALUES[value]})" for value in sorted({low, high}))
        return Cause("bad_cast", f"has {casts}", CAST_FIX)
    if _fits_wrap(ids, 16) and low < LOWEST_MARKER:
        return Cause("bad_cast", f"has {describe_ids(low, high)} (ids of 32768 or more, wrapped as int16)", CAST_FIX)
    if _fits_wrap(ids, 8) and bound <= _LARGEST_BYTE_VOCABULARY and low not in (high, -100) and low < -16:
        return Cause("bad_cast", f"has {describe_ids(low, high)} (ids of 128 or more, wrapped as int8)", CAST_FIX)
    return None


def labels_from_one(ids: IdSummary) -> Optional[Cause]:
    """Classes that are one too high: the bound is the only bad value, and 0 never occurs."""
    if ids.is_class_label and ids.lowest_bad == ids.highest_bad == ids.bound and ids.lowest >= 1:
        classes = "1 class" if ids.bound == 1 else f"{ids.bound} classes"
        return Cause("labels_from_one", f"reaches {ids.highest} and is never 0, with {classes}", LABELS_FROM_ONE_FIX)
    return None


def ids_not_renumbered(ids: IdSummary) -> Optional[Cause]:
    """A table with a row for each distinct id, while the ids themselves are spread far wider."""
    if ids.distinct is None or ids.bound is None or ids.lowest_bad < 0:
        return None
    if ids.bound / 2 < ids.distinct <= ids.bound and ids.highest >= 2 * ids.bound:
        evidence = f"has only {plural(ids.distinct, 'distinct id')}, for a bound of {ids.bound}, but they reach "
        return Cause("ids_not_renumbered", f"{evidence}{ids.highest}", RENUMBER_FIX)
    return None


def is_just_past(highest: int, bound: int) -> bool:
    """Whether reserved or added ids explain the excess. In a small table, 128 more would be another numbering."""
    excess = highest - bound
    return excess < _RESERVED_IDS or excess <= min(max(_ADDED_IDS, _ADDED_SHARE * bound), bound / 4)


def describe_ids(low: int, high: int) -> str:
    return f"the id {low}" if low == high else f"ids from {low} to {high}"


def _fits_wrap(ids: IdSummary, bits: int) -> bool:
    """Whether every value fits the signed type, and every negative one stands for an id below the bound."""
    half = 2 ** (bits - 1)
    fits = -half <= ids.lowest_bad <= ids.highest_bad < 0 and ids.highest < half
    return fits and ids.highest_bad + 2 * half < (ids.bound or 0)
