"""Features that were not held to a rule: those that may hold ids are unchecked, and others get a note."""

from typing import Iterator

from t2t_guard.auditor.results.files import Unchecked
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.formatting import flag, listed, share
from t2t_guard.schema import roles

_LARGEST_MASK_VALUE = 1000  # A packed record's mask may number its sequences.


def unchecked_negatives(result: DatasetResult) -> Iterator[Unchecked]:
    """A list that reaches -1, or that looks like tokens and leaves their table, may hold bad ids whatever its name."""
    for name, value in result.plan.schema.unsettled.items():
        if value or result.features[name].records_with(Sign.HOLDS_PADDING):
            reason = (
                f"{name} in {result.plan.dataset.label} holds {value or '-1 or -100'}, and nothing says what it is. "
                f"If it holds ids, pass {flag('vocab_size', f'{name}=N')}. If that value is right there, say so"
            )
            yield Unchecked(feature=name, reason=reason, flag=flag("allow", f"{name}={value or -1}"))


def notes_on_unruled(result: DatasetResult) -> Iterator[str]:
    plan, features = result.plan, result.features
    if plan.known.listed:
        return
    others = [n for n in sorted(features) if n not in plan.schema.ids and n not in plan.known.exempt]
    not_ids = [name for name in others if roles.role_of(name) in roles.OF_IDS and not roles.is_everyday_word(name)]
    if not_ids:
        yield f"Not checked as ids, being floats, text or one number: {listed(not_ids)} in {plan.dataset.label}."
    for name in (name for name, feature in plan.schema.others.items() if feature.role in roles.MASKS):
        if features[name].ids and features[name].high > _LARGEST_MASK_VALUE and not roles.is_of_packing(name):
            yield f"{name} holds values up to {features[name].high}, which is odd for a mask."
    for rule in (rule for rule in plan.rules if rule.name in features and features[rule.name].records):
        stats = features[rule.name]
        differing = stats.records_with(Sign.LENGTH_DIFFERS)
        if differing and Sign.LENGTH_DIFFERS not in rule.error_signs:
            yield (
                f"{rule.name} and {rule.partner} differ in length in {share(differing, stats.records)}. "
                "That is right for a translation, and wrong if each token should have a label. --task settles which."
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
