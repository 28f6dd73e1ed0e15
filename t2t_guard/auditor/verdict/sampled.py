"""Runs the checks that read a sample, and decodes a few of its records for people to read."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.checks.sampled import Feature, Fit, Record, Sample, Sign, check_sample
from t2t_guard.auditor.checks.sampled.sample import may_be_text, text_span, unmasked
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.report import DecodedText, Excerpt, SampleSummary
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.wording import Located, excerpt
from t2t_guard.formatting import listed
from t2t_guard.rules import EOS_ID, PAD_ID
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature as Bound
from t2t_guard.vocab import SpecialIds

_RECORDS, _RECORDS_IN_ALL = 320, 32_000
_SHOWN_IDS, _SHOWN_RECORDS, _SHOWN_FEATURES = 32, 3, 2


class Sampled(NamedTuple):
    findings: Sequence[Located] = ()
    notes: Sequence[str] = ()
    fits: Dict[str, Fit] = {}  # noqa: RUF012
    summary: Optional[SampleSummary] = None


def check_a_sample(result: DatasetResult, vocabularies: Vocabularies, datasets: int) -> Sampled:
    """`datasets` is how many the audit has. Hundreds of them each get a smaller sample."""
    features = list(_features(result, vocabularies))
    sequences = [feature for feature in features if may_be_text(feature)]
    if not any(feature.vocabulary or feature.special for feature in sequences):
        return Sampled(notes=list(_skipped(result, [feature for feature in sequences if feature.role == roles.TOKEN])))
    sample = _sample(result, features, min(_RECORDS, _RECORDS_IN_ALL // datasets))
    if not sample.records:
        return Sampled(notes=[f"No sample of {result.plan.dataset.label} could be read, so its checks were skipped."])
    signs, texts, fits = check_sample(sample)
    notes = list(_skipped(result, texts))
    for feature in texts:
        reason = fits[feature.name].skipped if feature.name in fits else None
        if reason and feature.vocabulary:
            notes.append(f"Skipped the check that {feature.vocabulary.source} wrote the ids: {reason}.")
    summary = SampleSummary(result.plan.dataset.label, len(sample.records), tuple(_decoded(result, sample, texts)))
    return Sampled([_finding(result, sample, sign) for sign in signs], notes, fits, summary)


def _features(result: DatasetResult, vocabularies: Vocabularies) -> Iterator[Feature]:
    rules = [rule for rule in result.plan.rules if rule.name in result.features and result.features[rule.name].ids]
    # X_position is also 0 at the first token, so it does not tell padding apart.
    masks = {rule.partner: rule.name for rule in rules if rule.role == roles.MASK and "_position" not in rule.name}
    for rule in rules:
        bound, stats = result.plan.schema.ids.get(rule.name), result.features[rule.name]
        if bound is None or bound.role not in (roles.TOKEN, roles.LABEL) or bound.holds_classes:
            yield Feature(rule.name, roles.LABEL if rule.role == roles.TOKEN else rule.role or roles.MASK)
        else:
            vocabulary, mask = vocabularies.for_decoding(bound), masks.get(rule.name)
            yield Feature(rule.name, bound.role, vocabulary, _stated(bound), mask, stats.high, stats.max_length)


def _stated(bound: Bound) -> Optional[SpecialIds]:
    if len(bound.assumed) == 2:
        return None
    return bound.special._replace(**dict.fromkeys(bound.assumed))  # type: ignore[arg-type]


def _sample(result: DatasetResult, features: List[Feature], size: int) -> Sample:
    names, records = [feature.name for feature in features], []
    for path, number, stored in draw_sample(result, size):
        ids = {name: stored[name] for name in names if stored.get(name) and type(stored[name][0]) is int}
        records.append(Record(ids, path, number, any(len(values) >= MAX_SAMPLED_VALUES for values in ids.values())))
    others = [name for name in result.features if name not in names]
    is_test = all(file_names.is_test_split(split, result.plan.dataset.folder.label) for split in result.scans_by_split)
    sample = Sample(records, features, result.plan.unit == "stream", result.plan.is_t2t_problem, others, is_test)
    return sample._replace(features=[f if _has_special_ids(sample, f) else f._replace(special=None) for f in features])


def _has_special_ids(sample: Sample, feature: Feature) -> bool:
    """In a tensor2tensor problem without a vocabulary, 0 and 1 may be pixels, unless the records end as text does."""
    if not sample.is_t2t or feature.vocabulary:
        return True
    ends = [ids[text_span(ids, [PAD_ID])[1] - 1] for _, ids in sample.rows(feature)]
    return 10 * ends.count(EOS_ID) >= 9 * len(ends) and (feature.high or 0) > EOS_ID + 1


def _skipped(result: DatasetResult, texts: Sequence[Feature]) -> Iterator[str]:
    """A feature without a bound is reported as unchecked already."""
    bounds = result.plan.schema.ids
    blind = [f for f in texts if not f.vocabulary and f.name in bounds and bounds[f.name].has_own_size]
    if blind:
        names = listed([feature.name for feature in blind])
        also = "" if all(feature.special for feature in blind) else "misplaced special tokens and "
        yield f"Skipped the search for {also}another tokenizer's ids in {names}: it needs a tokenizer as --vocab_file."


def _finding(result: DatasetResult, sample: Sample, sign: Sign) -> Located:
    record, message = sign.record, sign.message
    if record is None:
        raw = RawFinding(Fault(sign.kind, message), None, None, sign.feature)
        return Located(sample.records[0].file, raw, result.plan)
    if sign.also and not sample.is_stream:
        message += f" Also in {listed([f'{storage.basename(other.file)}:{other.number}' for other in sign.also])}."
    feature = next(feature for feature in sample.features if feature.name == (sign.shown or sign.feature))
    raw = RawFinding(Fault(sign.kind, message), record.number, None, sign.feature)
    return Located(record.file, raw, result.plan, _excerpt(result, record, feature, sign.position))


def _decoded(result: DatasetResult, sample: Sample, texts: Sequence[Feature]) -> Iterator[DecodedText]:
    features = [feature for feature in texts if feature.vocabulary][:_SHOWN_FEATURES]
    records = [record for record in sample.records if any(feature.name in record.features for feature in features)]
    for record in records[:: -(-len(records) // _SHOWN_RECORDS) or 1]:
        for feature in (feature for feature in features if feature.name in record.features):
            yield DecodedText(record.file, record.number, feature.name, str(_excerpt(result, record, feature, None)))


def _excerpt(result: DatasetResult, record: Record, feature: Feature, position: Optional[int]) -> Excerpt:
    """The ids around `position`, or else the first ones that are not padding."""
    ids, special = record.features[feature.name], feature.special
    pad = None if special is None or special.pad == special.eos else special.pad
    first, last = text_span(unmasked(record, feature), [pad])
    start = first if position is None else max(min(first, position), position - _SHOWN_IDS // 2)
    last = max(last, start + 1 if position is None else position + 1)
    stop = min(last, start + _SHOWN_IDS)
    pieces = excerpt(ids[start:stop], result.plan.schema.ids[feature.name], feature.vocabulary).pieces
    return Excerpt((*[("...", False)] * (start > first), *pieces, *[("...", False)] * (stop < last)))
