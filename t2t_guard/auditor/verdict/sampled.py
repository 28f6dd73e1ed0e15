"""Draws a sample of a dataset, runs the checks that read it, and looks again at the shards that stand out."""

from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.checks.sampled import Examined, Fit, Sample, SampledRecord, Symptom, check_sample
from t2t_guard.auditor.checks.sampled.odd_shards import KINDS_OF_A_SHARD, odd_shards
from t2t_guard.auditor.checks.sampled.sample import text_span
from t2t_guard.auditor.checks.sampled.shares import stated_summary, summarize
from t2t_guard.auditor.formats import file_names, masks
from t2t_guard.auditor.plan.scan_rules import seen_in
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.report import DatasetSummary, Excerpt, SampleSummary, Unchecked
from t2t_guard.auditor.run.sample import draw_from, draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.decoded import decode_records
from t2t_guard.auditor.verdict.wording import Located, Remark, excerpt
from t2t_guard.formatting import flag, listed, plural
from t2t_guard.rules import EOS_ID, PAD_ID
from t2t_guard.schema import loss, roles

_RECORDS, _RECORDS_IN_ALL, _FEWEST_RECORDS = 320, 32_000, 64
_IDS, _IDS_WITHOUT_TOKENIZER = 64_000, 8_000  # Without one, there is less to look for.
_ODD_SHARDS = 8
_SHOWN_IDS = 32
_KINDS_OF_ONE_TOKEN = ("masked_eos", "loss_on_padding", "inner_padding", "unknown_flood", "untrained_tokens")
_SAYS_ITS_OWN_FIX = ""  # In place of a cause, so that the diagnosis does not repeat it.


class SampleVerdict(NamedTuple):
    dataset: DatasetSummary
    remarks: Sequence[Remark] = ()
    fits: Dict[str, Fit] = {}  # noqa: RUF012
    summary: Optional[SampleSummary] = None


def check_a_sample(result: DatasetResult, vocabularies: Vocabularies, datasets: int) -> SampleVerdict:
    """`datasets` is how many the audit has. Hundreds of them each get a smaller sample."""
    sample, label = _sample(result, vocabularies), result.plan.dataset.label
    sequences = [one for one in sample.features if loss.may_be_text(one) and sample.seen[one.name].max_length > 1]
    has_tokenizer = any(one.name in sample.vocabularies or one.name in sample.special for one in sequences)
    numeric = [stats for stats in result.features.values() if stats.ids or stats.float_records]
    shows_only_lengths = not has_tokenizer and len(numeric) == 1
    size = max(_FEWEST_RECORDS, 0 if shows_only_lengths else min(_RECORDS, _RECORDS_IN_ALL // datasets))
    records = draw_sample(result, size, _IDS if has_tokenizer else _IDS_WITHOUT_TOKENIZER) if sequences else []
    if not records:
        is_intact = not any(scan.damage or scan.unread or scan.tally.bad_records for _, scan in result.scans)
        reason = f"what {label} teaches, since no sample of its records could be read after the scan. Audit it again"
        gaps = [Unchecked(reason=reason)] if sequences and result.records and is_intact else []
        return SampleVerdict(stated_summary(label, sample), gaps)
    filled = _filled(sample, records)
    examined = check_sample(filled)
    remarks, fits = _with_odd_shards(result, filled, examined)
    remarks += _skipped(filled, examined, result.plan.options.ignore)
    summary = _decoded(result, filled, examined) if has_tokenizer else None
    return SampleVerdict(summarize(label, filled, examined.learning, examined.endings), remarks, fits, summary)


def _decoded(result: DatasetResult, sample: Sample, examined: Examined) -> SampleSummary:
    paths = {record.shard: result.scans[record.shard][0].path for record in sample.records}
    decoded = tuple(decode_records(sample, examined.learning, paths))
    left_out = sum(scan.records > 0 for _, scan in result.scans) - len(paths)
    return SampleSummary(result.plan.dataset.label, len(sample.records), decoded, left_out)


def _with_odd_shards(result: DatasetResult, sample: Sample, examined: Examined) -> Tuple[List[Remark], Dict[str, Fit]]:
    """A fault that a shard shows by itself, and the rest of the dataset does not, is that shard's."""
    own: Dict[int, List[Symptom]] = {}
    fits, odd = dict(examined.fits), odd_shards(sample, examined.learning, examined.endings, examined.fits)
    for label in odd[:_ODD_SHARDS]:
        shard, scan = result.scans[label]
        alone = _filled(sample, draw_from(result, [label], _RECORDS // 2, _IDS // 2))._replace(
            seen=seen_in(scan.tally.features, result.plan.preview),
            is_test=file_names.is_test_split(shard.name.split, result.plan.dataset.folder.label),
        )
        again = check_sample(alone)
        symptoms = [one for one in again.symptoms if one.kind in KINDS_OF_A_SHARD]
        if symptoms:
            own[label] = symptoms
            fits.update({name: fit for name, fit in again.fits.items() if fit.symptom})
    symptoms, notes = examined.symptoms, []
    if own:
        rest = check_sample(sample._replace(records=[one for one in sample.records if one.shard not in own]))
        general = [one for one in rest.symptoms if one.kind in KINDS_OF_A_SHARD]
        symptoms = [*(one for one in symptoms if one.kind not in KINDS_OF_A_SHARD), *general]
        for one in (one for shard in sorted(own) for one in own[shard]):
            if not any(one[:2] == other[:2] and other.is_error >= one.is_error for other in general):
                symptoms.append(one._replace(message=f"This file is unlike most others: {one.message}"))
        others = [storage.basename(result.scans[label][0].path) for label in odd[_ODD_SHARDS:]]
        if others:
            notes = [f"{plural(len(others), 'more file')} stood out: {listed(others)}. Audit each by itself."]
    return [*(_finding(result, sample, symptom) for symptom in symptoms), *notes], fits


def _sample(result: DatasetResult, vocabularies: Vocabularies) -> Sample:
    """As yet without records."""
    plan, schema = result.plan, result.plan.schema
    is_test = all(file_names.is_test_split(split, plan.dataset.folder.label) for split in result.scans_by_split)
    words = [one for one in schema.ids.values() if one.role in (roles.TOKEN, roles.LABEL) and not one.holds_classes]
    return Sample(
        (),
        schema,
        seen_in(result.features, plan.preview),
        {one.name: found for one in words for found in [vocabularies.for_decoding(one)] if found},
        {one.name: found for one in words for found in [loss.stated_special(one)] if found},
        {one.name: found for one in words for found in [loss.padding_mask_of(schema, one.name)] if found},
        plan.unit == "stream",
        plan.is_t2t_problem,
        is_test,
        plan.is_collated,
    )


def _filled(sample: Sample, records: Sequence[SampledRecord]) -> Sample:
    def numbers(record: SampledRecord) -> SampledRecord:
        features = {name: own for name, own in record.features.items() if _are_numbers(own, name in sample.schema.ids)}
        return record if len(features) == len(record.features) else record._replace(features=features)

    records = list(map(numbers, records))
    for name in (name for name in sample.masks.values() if is_additive_in(records, name)):
        records = [
            one._replace(features={**one.features, name: [not value for value in one.features.get(name, ())]})
            for one in records
        ]
    sample = sample._replace(records=records)
    return sample._replace(special={n: ids for n, ids in sample.special.items() if _has_special_ids(sample, n)})


def is_additive_in(records: Sequence[SampledRecord], mask: str) -> bool:
    rows = [record.features[mask] for record in records if record.features.get(mask)]
    return bool(rows) and all(masks.is_additive(mask, row) for row in rows)


def _are_numbers(values: Sequence[Any], are_ids: bool) -> bool:
    """Ids must be integers, but weights may be floats. A line of JSON may hold anything."""
    try:
        return bool(values) and (type(sum(values)) is int or not are_ids)
    except (TypeError, OverflowError):
        return False


def _has_special_ids(sample: Sample, name: str) -> bool:
    """In a tensor2tensor problem without a vocabulary, 0 and 1 may be pixels, unless the records end as text does."""
    if not sample.is_t2t or name in sample.vocabularies or name not in sample.seen:
        return True
    ends = [ids[text_span(ids, [PAD_ID])[1] - 1] for _, ids in sample.rows(sample.schema.ids[name])]
    return 10 * ends.count(EOS_ID) >= 9 * len(ends) and sample.seen[name].high > EOS_ID + 1


def _skipped(sample: Sample, examined: Examined, ignored: Sequence[str]) -> Iterator[Remark]:
    """A feature without a bound is reported as unchecked already."""
    blind = [one for one in examined.learning.texts if one.name not in sample.vocabularies and one.has_own_size]
    if blind:
        names = listed([feature.name for feature in blind])
        also = "" if all(feature.name in sample.special for feature in blind) else "misplaced special tokens and "
        yield f"Skipped the search for {also}another tokenizer's ids in {names}: it needs a tokenizer as --vocab_file."
    for name, fit in examined.fits.items() if "vocab_mismatch" not in ignored else ():
        what = f"{sample.vocabularies[name].source} wrote the ids"
        if fit.has_faulty_setup:
            reason = f"whether {what}; {fit.skipped}. You may also do without this check"
            yield Unchecked(reason=reason, flag=flag("ignore", "vocab_mismatch"))
        elif fit.skipped:
            yield f"Skipped the check that {what}: {fit.skipped}."


def _finding(result: DatasetResult, sample: Sample, symptom: Symptom) -> Located:
    record, message = symptom.record, symptom.message
    if symptom.also and not sample.is_stream:
        others = [f"{storage.basename(result.scans[one.shard][0].path)}:{one.number}" for one in symptom.also]
        message += f" Also in {listed(others)}."
    fault = Fault(symptom.kind, message, _SAYS_ITS_OWN_FIX, ERROR if symptom.is_error else WARNING)
    path = result.scans[(record or sample.records[0]).shard][0].path
    finding = Located.at(result.plan, path, fault, symptom.feature, record.number if record else None)
    return finding._replace(shown=_excerpt(sample, record, symptom)) if record else finding


def _excerpt(sample: Sample, record: SampledRecord, symptom: Symptom) -> Excerpt:
    """The ids around its position, or else the first ones that are not padding. A token at fault is marked."""
    feature, position = sample.schema.ids[symptom.shown or symptom.feature], symptom.position
    ids, special = record.features[feature.name], sample.special.get(feature.name)
    # A last label that is already shifted lies past the ids.
    is_marked = symptom.kind in _KINDS_OF_ONE_TOKEN and (position or 0) < len(ids)
    pad = special.pad if special and special.pad != special.eos else None
    first, last = text_span(sample.unmasked(record, feature), [pad, ids[position or 0] if is_marked else None])
    start = first if position is None else max(min(first, position), position - _SHOWN_IDS // 2)
    last = max(last, start + 1 if position is None else position + 1)
    stop = min(last, start + _SHOWN_IDS)
    marked = position - start if is_marked and position is not None else None
    return excerpt(ids[start:stop], feature, sample.vocabularies.get(feature.name), marked).within(
        start > first, stop < last
    )
