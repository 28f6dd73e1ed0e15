"""Runs the checks that read a sample, and decodes a few of its records for people to read."""

from typing import Callable, Dict, Iterator, NamedTuple, Optional, Sequence, TypeVar

from t2t_guard import storage
from t2t_guard.auditor.checks.sampled import Fit, Sample, SampledRecord, Symptom, check_sample
from t2t_guard.auditor.checks.sampled.sample import text_span
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.plan.scan_rules import seen_in
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.report import DecodedText, Excerpt, SampleSummary
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.wording import Located, excerpt
from t2t_guard.formatting import listed
from t2t_guard.rules import EOS_ID, PAD_ID
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature

_T = TypeVar("_T")
_RECORDS, _RECORDS_IN_ALL = 320, 32_000
_SHOWN_IDS, _SHOWN_RECORDS, _SHOWN_FEATURES = 32, 3, 2


class Sampled(NamedTuple):
    findings: Sequence[Located] = ()
    notes: Sequence[str] = ()
    fits: Dict[str, Fit] = {}  # noqa: RUF012
    summary: Optional[SampleSummary] = None


def check_a_sample(result: DatasetResult, vocabularies: Vocabularies, datasets: int) -> Sampled:
    """`datasets` is how many the audit has. Hundreds of them each get a smaller sample."""
    sample = _sample(result, vocabularies)
    sequences = [one for one in sample.features if loss.may_be_text(one) and sample.seen[one.name].max_length > 1]
    if not any(one.name in sample.vocabularies or one.name in sample.special for one in sequences):
        return Sampled(notes=list(_skipped(sample, [feature for feature in sequences if feature.role == roles.TOKEN])))
    sample = _filled(sample, draw_sample(result, min(_RECORDS, _RECORDS_IN_ALL // datasets)))
    if not sample.records:
        return Sampled(notes=[f"No sample of {result.plan.dataset.label} could be read, so its checks were skipped."])
    symptoms, texts, fits = check_sample(sample)
    notes = list(_skipped(sample, texts))
    for feature in texts:
        reason = fits[feature.name].skipped if feature.name in fits else None
        if reason:
            notes.append(f"Skipped the check that {sample.vocabularies[feature.name].source} wrote the ids: {reason}.")
    summary = SampleSummary(result.plan.dataset.label, len(sample.records), tuple(_decoded(result, sample, texts)))
    return Sampled([_finding(result, sample, symptom) for symptom in symptoms], notes, fits, summary)


def _sample(result: DatasetResult, vocabularies: Vocabularies) -> Sample:
    """As yet without records."""
    plan, schema = result.plan, result.plan.schema
    is_test = all(file_names.is_test_split(split, plan.dataset.folder.label) for split in result.scans_by_split)
    words = [one for one in schema.ids.values() if one.role in (roles.TOKEN, roles.LABEL) and not one.holds_classes]
    return Sample(
        (),
        schema,
        seen_in(result.features, plan.preview),
        _by_name(words, vocabularies.for_decoding),
        _by_name(words, loss.stated_special),
        _by_name(words, lambda one: loss.padding_mask_of(schema, one.name)),
        plan.unit == "stream",
        plan.is_t2t_problem,
        is_test,
    )


def _by_name(features: Sequence[Feature], look_up: Callable[[Feature], Optional[_T]]) -> Dict[str, _T]:
    return {one.name: found for one in features for found in [look_up(one)] if found is not None}


def _filled(sample: Sample, records: Sequence[SampledRecord]) -> Sample:
    def integers(record: SampledRecord) -> SampledRecord:
        return record._replace(features={n: ids for n, ids in record.features.items() if ids and type(ids[0]) is int})

    sample = sample._replace(records=list(map(integers, records)))
    return sample._replace(special={n: ids for n, ids in sample.special.items() if _has_special_ids(sample, n)})


def _has_special_ids(sample: Sample, name: str) -> bool:
    """In a tensor2tensor problem without a vocabulary, 0 and 1 may be pixels, unless the records end as text does."""
    if not sample.is_t2t or name in sample.vocabularies or name not in sample.seen:
        return True
    ends = [ids[text_span(ids, [PAD_ID])[1] - 1] for _, ids in sample.rows(sample.schema.ids[name])]
    return 10 * ends.count(EOS_ID) >= 9 * len(ends) and sample.seen[name].high > EOS_ID + 1


def _skipped(sample: Sample, texts: Sequence[Feature]) -> Iterator[str]:
    """A feature without a bound is reported as unchecked already."""
    blind = [feature for feature in texts if feature.name not in sample.vocabularies and feature.has_own_size]
    if blind:
        names = listed([feature.name for feature in blind])
        also = "" if all(feature.name in sample.special for feature in blind) else "misplaced special tokens and "
        yield f"Skipped the search for {also}another tokenizer's ids in {names}: it needs a tokenizer as --vocab_file."


def _finding(result: DatasetResult, sample: Sample, symptom: Symptom) -> Located:
    record, message = symptom.record, symptom.message
    if record is None:
        raw = RawFinding(Fault(symptom.kind, message), None, None, symptom.feature)
        return Located(_path(result, sample.records[0]), raw, result.plan)
    if symptom.also and not sample.is_stream:
        others = [f"{storage.basename(_path(result, other))}:{other.number}" for other in symptom.also]
        message += f" Also in {listed(others)}."
    feature = next(feature for feature in sample.features if feature.name == (symptom.shown or symptom.feature))
    raw = RawFinding(Fault(symptom.kind, message), record.number, None, symptom.feature)
    return Located(_path(result, record), raw, result.plan, _excerpt(sample, record, feature, symptom.position))


def _decoded(result: DatasetResult, sample: Sample, texts: Sequence[Feature]) -> Iterator[DecodedText]:
    features = [feature for feature in texts if feature.name in sample.vocabularies][:_SHOWN_FEATURES]
    records = [record for record in sample.records if any(feature.name in record.features for feature in features)]
    for record in records[:: -(-len(records) // _SHOWN_RECORDS) or 1]:
        for feature in (feature for feature in features if feature.name in record.features):
            yield DecodedText(
                _path(result, record), record.number, feature.name, str(_excerpt(sample, record, feature, None))
            )


def _path(result: DatasetResult, record: SampledRecord) -> str:
    return result.scans[record.shard][0].path


def _excerpt(sample: Sample, record: SampledRecord, feature: Feature, position: Optional[int]) -> Excerpt:
    """The ids around `position`, or else the first ones that are not padding."""
    ids, special = record.features[feature.name], sample.special.get(feature.name)
    pad = None if special is None or special.pad == special.eos else special.pad
    first, last = text_span(sample.unmasked(record, feature), [pad])
    start = first if position is None else max(min(first, position), position - _SHOWN_IDS // 2)
    last = max(last, start + 1 if position is None else position + 1)
    stop = min(last, start + _SHOWN_IDS)
    pieces = excerpt(ids[start:stop], feature, sample.vocabularies.get(feature.name)).pieces
    return Excerpt((*[("...", False)] * (start > first), *pieces, *[("...", False)] * (stop < last)))
