"""Why ids are bad."""

from collections import defaultdict
from typing import Dict, Iterator, List, NamedTuple, Optional

from t2t_guard.auditor.results.report import Diagnosis
from t2t_guard.auditor.results.tally import Evidence, FeatureStats, Group
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.formatting import flag, share

_NEAR_IDS, _NEAR_SHARE = 128, 0.01
_CAST_VALUES = {
    -(2**31): "NaN or infinity cast to int32",
    -(2**63): "NaN or infinity cast to int64",
    2**31 - 1: "infinity cast to int32",
    2**63 - 1: "infinity cast to int64",
    2**32 - 1: "-1 stored as uint32",
    2**32 - 100: "-100 stored as uint32",
    2**16 - 1: "-1 stored as uint16",
    2**16 - 100: "-100 stored as uint16",
}
_FIXES = {
    "padded_with_negative": "Pad with 0, not -1. --repair_dir OUT writes a repaired copy.",
    "unknown_token": "Regenerate with a vocabulary that covers the text, or map -1 to the unknown id: "
    "--repair_dir OUT --unknown_id N.",
    "ignore_index_in_inputs": "-100 belongs only in labels: replace it with the pad id before ids are fed to a model. "
    "--repair_dir OUT repairs runs at the ends.",
    "vocab_too_small": "Count reserved and added ids too: a size of {needed} is needed.",
    "wrong_vocab": "Train with the vocabulary that wrote the data (at least {needed} ids), or regenerate the data.",
    "bad_cast": "Keep ids as int64 from the tokenizer to the writer, and regenerate. "
    "--repair_dir OUT leaves these records out.",
    "unknown": "Look at a record with --show FILE:RECORD. --repair_dir OUT leaves these records out.",
}


class _Guess(NamedTuple):
    cause: str
    feature: str
    seen: Evidence
    evidence: str


def diagnose_ids(result: DatasetResult) -> Iterator[Diagnosis]:
    guesses: Dict[str, List[_Guess]] = defaultdict(list)
    for name, stats in sorted(result.features.items()):
        if stats.evidence:
            for guess in _FeatureGuesses(name, stats, result.plan.bounds[name].size):
                guesses[guess.cause].append(guess)
    allow_hint = _allow_hint([guess for same_cause in guesses.values() for guess in same_cause])
    for cause, same_cause in sorted(guesses.items(), key=lambda item: -max(c.seen.records for c in item[1])):
        evidence = f"In {result.plan.dataset.label}, " + "; ".join(guess.evidence for guess in same_cause) + "."
        if cause == "unknown":
            evidence += " This fits no known cause."
        fix = _FIXES[cause].format(needed=max(guess.seen.high for guess in same_cause) + 1)
        yield Diagnosis(cause, evidence, fix + allow_hint)


def _allow_hint(guesses: List[_Guess]) -> str:
    values = {value for guess in guesses for value in (guess.seen.low, guess.seen.high)}
    if len(values) != 1 or any(guess.cause == "bad_cast" for guess in guesses):
        return ""
    (value,) = values
    flags = " ".join(flag("allow", f"{feature}={value}") for feature in sorted({guess.feature for guess in guesses}))
    return f" If {value} is deliberate, pass {flags}"


class _FeatureGuesses:
    def __init__(self, name: str, stats: FeatureStats, bound: Optional[int]) -> None:
        self._name, self._stats, self._bound = name, stats, bound

    def __iter__(self) -> Iterator[_Guess]:
        yield from self._minus_one()
        for group, seen in sorted(self._stats.evidence.items()):
            if group is Group.END_MINUS_100:
                yield self._guess("ignore_index_in_inputs", seen, "is padded with -100")
            elif group is Group.INNER_MINUS_100:
                yield self._guess("ignore_index_in_inputs", seen, "has -100 inside a sequence")
            elif group is Group.PAST_BOUND:
                yield self._past_bound(seen)
            elif group in (Group.OTHER_NEGATIVE, Group.PAST_INT32):
                yield self._wild(seen)

    def _minus_one(self) -> Iterator[_Guess]:
        stats = self._stats
        end, inner = stats.evidence.get(Group.END_MINUS_1), stats.evidence.get(Group.INNER_MINUS_1)
        one_length = stats.min_length == stats.max_length and stats.records > 1
        # A token can be unknown at an end too, as often as at any other position.
        ends_are_chance = inner and end and not one_length and end.ids <= min(inner.ids, 2 * end.records)
        if end and stats.max_length == 1:
            yield self._guess("unknown", end, "is a single value, and that is -1")
        elif end and not ends_are_chance:
            lengths = f", and all have length {stats.max_length}" if one_length else ""
            yield self._guess("padded_with_negative", end, "begins or ends with a run of -1", lengths)
        if inner and inner.ids > stats.ids / 4 and inner.ids > 2 * inner.records:
            yield self._guess("unknown", inner, "has -1 inside a sequence", ", too many for unknown tokens")
        elif inner:
            lengths = "" if one_length or stats.records == 1 else ", and lengths vary"
            yield self._guess("unknown_token", inner, "has -1 inside a sequence", lengths)

    def _past_bound(self, seen: Evidence) -> _Guess:
        bound = self._bound or 0
        if seen.high - bound <= max(_NEAR_IDS, _NEAR_SHARE * bound):
            return self._guess("vocab_too_small", seen, f"has {_values(seen)}, just past the bound {bound},")
        if seen.low in _CAST_VALUES and seen.high in _CAST_VALUES:
            return self._wild(seen)
        return self._guess("wrong_vocab", seen, f"has {_values(seen)}, far past the bound {bound},")

    def _wild(self, seen: Evidence) -> _Guess:
        if seen.low in _CAST_VALUES and seen.high in _CAST_VALUES:
            casts = " and ".join(f"{value} ({_CAST_VALUES[value]})" for value in sorted({seen.low, seen.high}))
            return self._guess("bad_cast", seen, f"has {casts}")
        if seen.low >= -(2**15) and 0 <= seen.high + 2**16 < (self._bound or 0) <= 2**16 and self._stats.high < 2**15:
            return self._guess("bad_cast", seen, f"has {_values(seen)} (ids of 32768 or more, wrapped as int16)")
        return self._guess("unknown", seen, f"has {_values(seen)}")

    def _guess(self, cause: str, seen: Evidence, what: str, remark: str = "") -> _Guess:
        return _Guess(
            cause,
            self._name,
            seen,
            f"{self._name} {what} in {share(seen.records, self._stats.records)}{remark}",
        )


def _values(seen: Evidence) -> str:
    return f"the id {seen.low}" if seen.low == seen.high else f"ids from {seen.low} to {seen.high}"
