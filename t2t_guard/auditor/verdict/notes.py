"""What a reader should know, though it is no fault and leaves nothing unchecked."""

from typing import Iterator

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import KINDS
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.unchecked import features_with_ids, why_no_size
from t2t_guard.formatting import listed, plural, share
from t2t_guard.manifest import manifest_name
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Source

_LARGEST_MASK_VALUE = 1000  # A packed record's mask may number its sequences.


def notes_on_flags(plan: Plan) -> Iterator[str]:
    for pattern in plan.options.exclude:
        count = sum(file._pattern == pattern for file in plan.found.passed_over)
        yield f"--exclude {pattern} left out {plural(count, 'path')}."
    if plan.options.ignore:
        yield f"--ignore hides {listed(sorted(plan.options.ignore), len(KINDS))}."


def find_notes(result: DatasetResult, vocabularies: Vocabularies) -> Iterator[str]:
    plan, dataset = result.plan, result.plan.dataset
    bounds = dict(sorted(features_with_ids(result)))
    sized = (
        one for one in bounds.values() if one.size_is_from(Source.VOCABULARY) or one.size_is_from(Source.FILE_NAME)
    )
    read = (vocabularies.try_to_read(one.vocabulary) for one in sized)
    yield from (vocabulary.note for vocabulary in read if vocabulary and vocabulary.note)
    yield from _on_other_features(result)
    unbounded = (one for one in bounds.values() if not one.has_own_size and not one.is_held_to_partner)
    half_checked = [one.name for one in unbounded if one.size or not one.needs_size]
    if half_checked:
        flags = " ".join(why_no_size(bounds[name], result)[1] for name in half_checked)
        flags = flags if plan.options.checkpoint else f"--checkpoint or {flags}"
        yield f"Only the lower bound of {listed(half_checked)} was checked. For the upper, pass {flags}"
    if plan.unit == "stream" and any(bound.length_is_from(Source.FLAG) for bound in bounds.values()):
        yield f"--max_length does not apply to {dataset.label}, which is a stream without records."
    if not plan.manifest:
        return
    manifest = manifest_name(dataset.name)
    for name, digest in plan.vocabulary_hashes.items():
        if digest is None:
            yield f"{name} is missing, so it was not compared with {manifest}."
    strays = find_strays(dataset.shards)
    others = [
        s for s in dataset.shards if storage.basename(s.path) not in plan.manifest.shards and s.path not in strays
    ]
    if others:
        example = storage.basename(others[0].path)
        yield f"{manifest} does not list {plural(len(others), 'shard')}, such as {example}."


def _on_other_features(result: DatasetResult) -> Iterator[str]:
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
