"""Why ids are bad."""

import re
from collections import defaultdict
from typing import Dict, Iterator, List, Mapping, NamedTuple, Optional

from t2t_guard import causes
from t2t_guard.auditor.checks.sampled import Fit
from t2t_guard.auditor.results.report import Diagnosis
from t2t_guard.auditor.results.tally import Evidence, FeatureStats, Group
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.causes import IdSummary, describe_ids
from t2t_guard.formatting import flag, listed, plural, share
from t2t_guard.schema import dependence, roles
from t2t_guard.schema.feature import Feature
from t2t_guard.schema.resolve import Schema

_SAMPLE_FOR_DISTINCT = 20_000
_LEAVES_OUT = "--repair_dir OUT leaves these records out."
_MINUS_ONE_IN_LABELS = (
    "Write -100, not -1, for a label to ignore. A repair does so under padding, or everywhere with "
    "--repair_mode unknown."
)
_FOREIGN_FIX = "Pass the vocabulary that wrote the data, or regenerate the data. A larger size would only hide this."
_IN_RANGE_FIX = (
    "Tokenize with the vocabulary that you train with, or pass the one that wrote the data. "
    "If the ids are meant to be so, pass --ignore vocab_mismatch"
)
_FIXES = {
    "padded_with_negative": "Pad with {pad}, not -1. {repair} writes a repaired copy{if_assumed}.",
    "unknown_token": "Regenerate with a vocabulary that covers the text, or map -1 to the unknown id: {mapping}.",
    "ignore_index_in_inputs": "-100 belongs only in labels: copy the ids before masking them. Words that it overwrote "
    "are lost, so regenerate. Where it is only padding, {repair} repairs it.",
    "vocab_too_small": "Count reserved and added ids too: a size of {needed} is needed.",
    "wrong_vocab": "Train with the vocabulary that wrote the data (at least {needed} ids), or regenerate the data.",
    "shifted_ids": "{undo} every word's id where the data is written, and regenerate: reserved ids were probably "
    "counted {counted}. A larger size or a repair would only hide this.",
    "stray_or_shift": "Read a decoded record. If it makes sense, --repair_dir OUT --force leaves out the bad records. "
    "If it does not, shift the ids back where the data is written, and regenerate.",
    "bad_cast": causes.CAST_FIX,
    "labels_from_one": causes.LABELS_FROM_ONE_FIX,
    "ids_not_renumbered": causes.RENUMBER_FIX,
    "unknown": f"Look at a record with --show FILE:RECORD. {_LEAVES_OUT}",
}


class _Guess(NamedTuple):
    cause: str
    feature: str
    seen: Evidence
    evidence: str
    fix: Optional[str] = None  # Where that of the cause does not fit this feature.
    taints_good_ids: bool = False  # The ids that are in range are wrong too, so a repair would only hide it.


def diagnose_ids(result: DatasetResult, fits: Mapping[str, Fit]) -> Iterator[Diagnosis]:
    guesses: Dict[str, List[_Guess]] = defaultdict(list)
    for name, stats in sorted(result.features.items()):
        if stats.evidence and result.plan.schema.get(name):
            for guess in _FeatureGuesses(result, name, fits.get(name, Fit())):
                guesses[guess.cause].append(guess)
    is_foreign = any(fit.symptom for fit in fits.values())
    allow_hint = "" if is_foreign else _allow_hint([guess for same_cause in guesses.values() for guess in same_cause])
    for cause, same_cause in sorted(guesses.items(), key=lambda item: -max(c.seen.records for c in item[1])):
        evidence = f"In {result.plan.dataset.label}, " + "; ".join(guess.evidence for guess in same_cause) + "."
        if cause == "unknown":
            evidence += " This fits no known cause."
        needed, has_padding = max(guess.seen.high for guess in same_cause) + 1, "padded_with_negative" in guesses
        fixes = (g.fix or _fix(cause, result.plan.schema, g.feature, needed, has_padding) for g in same_cause)
        forbids_repair = any(guess.taints_good_ids for guess in same_cause)
        # Features share parts of their fixes.
        sentences = dict.fromkeys(sentence for fix in fixes for sentence in re.split(r"(?<=\.) ", fix))
        yield Diagnosis(cause, evidence, " ".join(sentences) + allow_hint, forbids_repair)
    shifts = {name: fit.shift for name, fit in fits.items() if fit.shift and fit.shift.is_sure}
    foreign = [name for name, fit in fits.items() if fit.symptom and fit.symptom.is_error]
    if "vocab_mismatch" in result.plan.options.ignore:
        return
    if foreign and not shifts and "wrong_vocab" not in guesses:
        evidence = f"In {result.plan.dataset.label}, the ids of {listed(foreign)} are in range, but spell other words."
        yield Diagnosis("wrong_vocab", evidence, _IN_RANGE_FIX)
    if shifts and "shifted_ids" not in guesses:
        evidence = "; ".join(f"{name} looks {shift}" for name, shift in shifts.items())
        fix = " ".join(dict.fromkeys(_shift_fix(shift.by) for shift in shifts.values()))
        yield Diagnosis("shifted_ids", f"In {result.plan.dataset.label}, {evidence}.", fix)


def _shift_fix(shift: int) -> str:
    undo, counted = (f"Take {shift} from", "twice") if shift > 0 else (f"Add {-shift} to", "in the vocabulary only")
    return _FIXES["shifted_ids"].format(undo=undo, counted=counted)


def ends_are_chance(stats: FeatureStats) -> bool:
    """Whether -1 at the ends of sequences is an unknown word, as it is inside them, and not padding."""
    end, inner = stats.evidence.get(Group.END_MINUS_1), stats.evidence.get(Group.INNER_MINUS_1)
    return bool(inner and end and inner.records > 1 and end.ids <= min(inner.ids, 2 * end.records))


def _fix(cause: str, schema: Schema, name: str, needed: int, has_padding: bool) -> str:
    bound = schema.get(name) or Feature()
    may_pad = not dependence.doubt_of_pad(bound) or dependence.is_covered(schema, name)
    flags = "" if may_pad else " --pad_id N" if "pad" in bound.assumed else " --repair_mode strip"
    pad, unknown = bound.special.pad, bound.special.unknown
    mode = "" if has_padding else " --repair_mode unknown"
    return _FIXES[cause].format(
        needed=needed,
        if_assumed="; if 0 is not the pad id, add --vocab_file or --pad_id"
        if "pad" in bound.assumed and may_pad
        else "",
        pad=pad if may_pad and pad is not None else "an id that training ignores",
        repair=f"--repair_dir OUT{flags}",
        mapping=f"--repair_dir OUT{mode} --unknown_id {'N' if unknown is None else unknown}",
    )


def _allow_hint(guesses: List[_Guess]) -> str:
    """For one value that explains every bad id. One just past the table is a row that is missing, not a marker."""
    values = {value for guess in guesses for value in (guess.seen.low, guess.seen.high)}
    if len(values) != 1 or any(g.cause in ("bad_cast", "vocab_too_small") or g.taints_good_ids for g in guesses):
        return ""
    (value,) = values
    flags = " ".join(flag("allow", f"{feature}={value}") for feature in sorted({guess.feature for guess in guesses}))
    return f" If {value} is deliberate, pass {flags}"


class _FeatureGuesses:
    def __init__(self, result: DatasetResult, name: str, fit: Fit) -> None:
        self._result, self._name, self._fit = result, name, fit
        self._stats, self._bound = result.features[name], result.plan.schema.get(name) or Feature()

    def __iter__(self) -> Iterator[_Guess]:
        evidence = self._stats.evidence
        wrapped = self._wild(evidence[Group.OTHER_NEGATIVE]) if Group.OTHER_NEGATIVE in evidence else None
        if wrapped and wrapped.taints_good_ids:  # Then -1 and -100 are wrapped ids like the others.
            yield wrapped
            return
        yield from self._minus_one()
        for group, seen in sorted(evidence.items()):
            if group in (Group.END_MINUS_100, Group.INNER_MINUS_100):
                what = "is padded with -100" if group is Group.END_MINUS_100 else "has -100 inside a sequence"
                fix = f"Only a loss that ignores -100 can take it in {self._name}. {_LEAVES_OUT}"
                yield self._guess(
                    "ignore_index_in_inputs", seen, what, fix=fix if roles.is_predicted(self._name) else None
                )
            elif group is Group.PAST_BOUND:
                yield self._past_bound(seen)
            elif group in (Group.OTHER_NEGATIVE, Group.PAST_INT32):
                yield self._wild(seen)

    def _minus_one(self) -> Iterator[_Guess]:
        stats, role = self._stats, self._bound.role
        end, inner = stats.evidence.get(Group.END_MINUS_1), stats.evidence.get(Group.INNER_MINUS_1)
        one_length = stats.min_length == stats.max_length and stats.records > 1
        fix = None if role == roles.TOKEN else _MINUS_ONE_IN_LABELS if role == roles.LABEL else "Pad it with 0, not -1."
        if end and stats.max_length == 1:
            yield self._guess(
                "unknown", end, "is a single value, and that is -1", fix=f"If -1 means unlabelled, {_LEAVES_OUT}"
            )
        elif end and not (ends_are_chance(stats) and role == roles.TOKEN):
            lengths = f", and all have length {stats.max_length}" if one_length else ""
            if role == roles.TOKEN and end.ids == end.records > 2 and not one_length:
                fix = _fix("padded_with_negative", self._result.plan.schema, self._name, 0, True)
                fix += " But each run is a single -1: if that is an unknown word, use --repair_mode unknown."
            yield self._guess("padded_with_negative", end, "begins or ends with a run of -1", lengths, fix)
        if inner and (role != roles.TOKEN or (inner.ids > stats.ids / 4 and inner.ids > 2 * inner.records)):
            yield self._guess(
                "unknown", inner, "has -1 inside a sequence", "" if fix else ", too many for unknown tokens", fix
            )
        elif inner:
            lengths = "" if one_length or stats.records == 1 else ", and lengths vary"
            yield self._guess("unknown_token", inner, "has -1 inside a sequence", lengths)

    def _past_bound(self, seen: Evidence) -> _Guess:
        bound, ids = self._bound.size or 0, describe_ids(seen.low, seen.high)
        is_near = causes.is_just_past(seen.high, bound)
        summary = self._summary(seen)
        cause = causes.labels_from_one(summary) or (None if is_near else causes.bad_cast(summary))
        if self._fit.symptom and not cause:
            return self._foreign(seen, f"has {ids}, past the bound {bound},")
        cause = cause or causes.ids_not_renumbered(summary._replace(distinct=self._distinct(seen)))
        if cause:
            return self._guess(cause.name, seen, cause.evidence)._replace(taints_good_ids=cause.name != "bad_cast")
        name, distance = ("vocab_too_small", "just") if is_near else ("wrong_vocab", "far")
        fix = None
        if self._bound.holds_classes and self._bound.is_word_table:
            fix = _FIXES[name].format(needed=seen.high + 1)
            fix += f" If {self._name} holds classes, give their number with {flag('vocab_size', self._name + '=N')}."
        elif self._bound.holds_classes or self._bound.role in (roles.TYPE, roles.POSITION):
            fix = f"Write {self._name} for this model, or give its table {seen.high + 1} rows."
        elif seen.high in causes.CAST_VALUES and not is_near:
            fix = f"{seen.high} is probably {causes.CAST_VALUES[seen.high]}, not a word. {causes.CAST_FIX}"
        return self._guess(name, seen, f"has {ids}, {distance} past the bound {bound},", fix=fix)

    def _foreign(self, seen: Evidence, what: str) -> _Guess:
        shift = self._fit.shift
        if shift and not shift.is_sure:
            remark = f": either a stray, or a sign that all its words are {shift}"
            guess = self._guess("stray_or_shift", seen, what, remark)
        elif shift:
            guess = self._guess("shifted_ids", seen, what, f", and all its words look {shift}", _shift_fix(shift.by))
        else:
            guess = self._guess("wrong_vocab", seen, what, ", and its other ids look foreign too", _FOREIGN_FIX)
        return guess._replace(taints_good_ids=True)

    def _wild(self, seen: Evidence) -> _Guess:
        cause = causes.bad_cast(self._summary(seen))
        if not cause:
            return self._guess("unknown", seen, f"has {describe_ids(seen.low, seen.high)}")
        if seen.low in causes.CAST_VALUES:
            return self._guess(cause.name, seen, cause.evidence, fix=f"{cause.fix} {_LEAVES_OUT}")
        return self._guess(cause.name, seen, cause.evidence)._replace(taints_good_ids=True)

    def _summary(self, seen: Evidence) -> IdSummary:
        stats, bound = self._stats, self._bound
        lowest = min(stats.low_non_negative, seen.low)
        is_class_label = bound.role == roles.LABEL and not bound.is_word_table
        return IdSummary(seen.low, seen.high, bound.size, lowest, stats.high, None, is_class_label)

    def _distinct(self, seen: Evidence) -> Optional[int]:
        """How many different ids there are, if most ids are far too large and a sample can tell."""
        if seen.high < 2 * (self._bound.size or 0) or 2 * seen.ids < self._stats.ids:
            return None
        sample = draw_sample(self._result, _SAMPLE_FOR_DISTINCT, 10 * _SAMPLE_FOR_DISTINCT)
        ids = [id_ for record in sample for id_ in record.features.get(self._name, ())]
        distinct = len(set(ids))
        return distinct if len(ids) >= min(self._stats.ids, 4 * distinct) else None

    def _guess(self, cause: str, seen: Evidence, what: str, remark: str = "", fix: Optional[str] = None) -> _Guess:
        extent = share(seen.records, self._stats.records)
        if self._result.plan.unit == "stream":
            extent = f"{seen.ids:,} of its {plural(self._stats.ids, 'id')}"
        evidence = f"{self._name} {what} in {extent}{remark}"
        return _Guess(cause, self._name, seen, evidence, fix)
