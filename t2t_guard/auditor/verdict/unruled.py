"""Notes on features that were not held to a rule, where the reader might expect that they were."""

from typing import Iterator

from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.formatting import flag, listed, share
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import roles

_LARGEST_MASK_VALUE = 1000  # A packed record's mask may number its sequences.
_RIGHTLY_NEGATIVE = ("word_ids", "sequence_ids")


def notes_on_unruled(result: DatasetResult) -> Iterator[str]:
    plan, features = result.plan, result.features
    if plan.options.features:
        return
    others = {
        name: stats for name, stats in sorted(features.items()) if name not in {*plan.schema.ids, *plan.known.exempt}
    }
    not_integers = [
        name for name, stats in others.items() if roles.role_of(name) not in (None, roles.MASK) and not stats.records
    ]
    if not_integers:
        yield f"Not checked as ids, being floats or text: {listed(not_integers)} in {plan.dataset.label}."
    for name, stats in others.items():
        if name.endswith("mask") and stats.ids and (stats.low < 0 or stats.high > _LARGEST_MASK_VALUE):
            yield f"{name} holds values from {stats.low} to {stats.high}, which is odd for a mask."
        elif stats.low in (-1, IGNORE_INDEX) and stats.max_length > 1 and name not in _RIGHTLY_NEGATIVE:
            advice = flag("vocab_size", f"{name}=N")
            yield f"{name} holds {stats.low}, and was not checked. If it holds ids, pass {advice}"
    for rule in (rule for rule in plan.rules if rule.name in features and features[rule.name].records):
        stats = features[rule.name]
        differing = stats.records_with(Sign.LENGTH_DIFFERS)
        if differing and Sign.LENGTH_DIFFERS not in rule.error_signs:
            yield (
                f"{rule.name} and {rule.partner} differ in length in {share(differing, stats.records)}. "
                "That is right for a translation, and wrong if each token should have a label."
            )
    records = result.records
    may_be_absent = any(rule.name in features and features[rule.name].records != records for rule in plan.rules)
    for split, scans in result.scans_by_split.items() if len(plan.rules) > 1 and may_be_absent else ():
        held = {
            rule.name: sum(s.tally.features[rule.name].records for _, s in scans if rule.name in s.tally.features)
            for rule in plan.rules
        }
        for name, count in held.items():
            if 0 < count < max(held.values()):
                yield f"{name} is absent from {share(max(held.values()) - count, max(held.values()))} of {split}."
