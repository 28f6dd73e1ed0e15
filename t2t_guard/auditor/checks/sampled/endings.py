"""Whether a model could learn from these targets when to stop."""

from typing import FrozenSet, Iterator, List, Optional, Tuple

from t2t_guard.auditor.checks.sampled.sample import (
    Ids,
    Sample,
    SampledRecord,
    Symptom,
    labelled_by,
    text_span,
)
from t2t_guard.formatting import plural
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import SpecialIds

_MIN_LENGTHS = 3


def check_endings(sample: Sample, texts: List[Feature]) -> Iterator[Symptom]:
    if sample.is_stream:
        return
    for feature, labels in _targets(sample, texts):
        special = sample.special.get(feature.name)
        if special is None or special.eos is None:
            continue
        # A chat model ends its turns with a marker of its own, which need not be the tokenizer's EOS.
        enders = frozenset(special.all - {special.pad, special.bos, special.unknown} | {special.eos})
        if any(not enders.isdisjoint(_learned(sample, record, feature, labels)) for record, _ in sample.rows(feature)):
            continue
        symptom = _masked_eos(sample, feature, labels, enders) if labels else None
        symptom = symptom or _missing_eos(sample, feature, special)
        if symptom:
            yield symptom


def _targets(sample: Sample, texts: List[Feature]) -> List[Tuple[Feature, Optional[Feature]]]:
    """Each feature that a model learns to write, with the labels that pick from it, if there are any."""
    labels = [feature for feature in sample.features if feature.role == roles.LABEL]
    for feature in labels:
        ids = labelled_by(sample, feature)
        if ids and _are_next_tokens(sample, ids, feature):
            return [(ids, feature)]
    named = [feature for feature in texts if loss.is_target(feature.name)]
    if named:
        return [(feature, None) for feature in named]
    # Ids with nothing else to predict are a language model's, unless they are made for an encoder.
    alone = len(texts) == 1 and all(
        feature.role in (roles.MASK, roles.POSITION, roles.TYPE) for feature in sample.features if feature not in texts
    )
    has_answers = any(loss.may_be_an_answer(name) for name in sample.seen if name != texts[0].name) if alone else False
    if (
        alone
        and not has_answers
        and not sample.is_test
        and loss.is_document(texts[0].name)
        and not _has_mask_token(sample, texts[0])
    ):
        return [(texts[0], None)]
    return []


def _has_mask_token(sample: Sample, feature: Feature) -> bool:
    vocabulary, special = sample.vocabularies.get(feature.name), sample.special.get(feature.name)
    tokens = vocabulary.tokens if vocabulary else {}
    return any("mask" in tokens.get(id_, "").lower() for id_ in (special.all if special else ()))


def _are_next_tokens(sample: Sample, feature: Feature, labels: Feature) -> bool:
    """The labels are the ids themselves, in place or already shifted by one. A masked LM's or a tagger's are not."""
    count = in_place = shifted = 0
    for record, values in sample.rows(labels):
        ids = record.features.get(feature.name, ())
        for label, id_, following in zip(values, ids, [*ids[1:], None]):
            if label != IGNORE_INDEX:
                count += 1
                in_place += label == id_
                shifted += label == following or following is None
    return count > 0 and sample.seen[feature.name].max_length > 1 and 20 * max(in_place, shifted) > 19 * count


def _learned(sample: Sample, record: SampledRecord, feature: Feature, labels: Optional[Feature]) -> Ids:
    return record.features.get(labels.name, ()) if labels else sample.unmasked(record, feature)


def _masked_eos(sample: Sample, feature: Feature, labels: Feature, enders: FrozenSet[int]) -> Optional[Symptom]:
    found = []
    for record, ids in sample.rows(feature):
        values = record.features.get(labels.name, ())
        after_answer = [
            place
            for place in range(1, min(len(ids), len(values)))
            if ids[place] in enders and values[max(place - 2, 0) : place].count(IGNORE_INDEX) < min(place, 2)
        ]
        if after_answer:
            found.append((record, after_answer[0]))
    if not found:
        return None
    record, place = found[0]
    eos = record.features[feature.name][place]
    shared = sample.special[feature.name].pad in (None, eos)
    reason = " This happens when the EOS is also the pad token, and labels are masked by id." if shared else ""
    message = (
        f"{feature.name} has the EOS ({eos}) in {len(found):,} of {plural(len(sample.records), 'sampled record')}, but "
        f"its label in {labels.name} is always -100, so a model cannot learn to stop.{reason}"
    )
    return Symptom("masked_eos", labels.name, message, record, place, shown=feature.name)


def _missing_eos(sample: Sample, feature: Feature, special: SpecialIds) -> Optional[Symptom]:
    """Windows and truncated records rightly lack it, and they all have the greatest length."""
    spans = [(record, text_span(sample.unmasked(record, feature), [special.pad])) for record, _ in sample.rows(feature)]
    longest = max(stop - start for _, (start, stop) in spans)
    whole = [(record, span) for record, span in spans if span[1] - span[0] < longest and not record.is_cut]
    if 4 * len(whole) < len(spans) or len({stop - start for _, (start, stop) in whole}) + 1 < _MIN_LENGTHS:
        return None
    record, (_, stop) = whole[0]
    message = (
        f"{feature.name} ends with the EOS ({special.eos}) in none of {plural(len(spans), 'sampled record')} of varied "
        "lengths, so a model cannot learn to stop. Append it, unless your loader does."
    )
    return Symptom("missing_eos", feature.name, message, record, max(stop - 1, 0))
