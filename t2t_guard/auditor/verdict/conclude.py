"""Turns the scans of a plan into a report."""

import heapq
from collections import Counter
from itertools import chain
from typing import Iterator, List, Optional, Sequence, Tuple

from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import KINDS, WARNING
from t2t_guard.auditor.results.report import FeatureSummary, FileSummary, Finding, ReportData
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.auditor.run.tasks import DatasetResult, Outcome, ShardResult, gather
from t2t_guard.auditor.verdict.copies import check_copies
from t2t_guard.auditor.verdict.diagnosis import diagnose
from t2t_guard.auditor.verdict.features import check_features
from t2t_guard.auditor.verdict.files import account_for_files
from t2t_guard.auditor.verdict.sampled import SampleVerdict, check_a_sample
from t2t_guard.auditor.verdict.shards import check_shards
from t2t_guard.auditor.verdict.tables import check_tables, notes_on_tables, unchecked_against_model
from t2t_guard.auditor.verdict.unchecked import find_notes, find_unchecked
from t2t_guard.auditor.verdict.wording import Located, worded
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed, plural
from t2t_guard.schema import roles


def conclude(plan: Plan, outcomes: Sequence[Outcome], vocabularies: Optional[Vocabularies] = None) -> ReportData:
    """`outcomes` are those of all rounds, in any order."""
    return report_on(plan, gather(plan, outcomes), vocabularies or Vocabularies())


def report_on(plan: Plan, results: Sequence[DatasetResult], vocabularies: Vocabularies) -> ReportData:
    options = plan.options
    _require_named_features(options, results)
    sampled = [check_a_sample(result, vocabularies, len(results)) for result in results]
    by_dataset = [_check_dataset(result, vocabularies, one) for result, one in zip(results, sampled)]
    copies = check_copies(results)
    for result, findings in zip(results, by_dataset):
        findings += copies.findings.get(result.plan.dataset.label, ())
    of_datasets = [found for findings in by_dataset for found in findings]
    scans = [scan for result in results for _, scan in result.scans]
    every = [*of_datasets, *(found for result in results for found in _in_scans(result))]
    every = [found for found in every if not found.raw.fault.is_hidden_by(found.plan.options.ignore)]
    counts = dict(sorted(sum(map(_counts, results, by_dataset), Counter()).items()))
    unchecked_files, passed_over = account_for_files(plan.found, results)
    unchecked = (
        *unchecked_files,
        *(gap for result in results for gap in (*find_unchecked(result), *unchecked_against_model(result))),
    )

    has_errors = any(scan.damage or scan.tally.bad_records for scan in scans)
    is_faulty = has_errors or any(found.raw.fault.is_error for found in every) or (options.strict and bool(counts))
    files = sorted((_file_summary(shard) for result in results for shard in result.shards), key=lambda f: f.path)
    notes = (
        *(note for result in results for note in find_notes(result, vocabularies)),
        *_notes_on_flags(plan),
    )
    notes += (*(note for one in sampled for note in one.notes), *copies.notes)
    notes += tuple(note for result in results for note in notes_on_tables(result, vocabularies))
    diagnoses = (diagnose(result, findings, one.fits) for result, findings, one in zip(results, by_dataset, sampled))
    return ReportData(
        status="faulty" if is_faulty else "incomplete" if unchecked else "clean",
        scanner="+".join(sorted({scanner for result in results for scanner in result.scanners})),
        records=sum(scan.records for scan in scans),
        bad_records=sum(file.bad_records or 0 for file in files),
        counts=counts,
        files=tuple(files),
        features=tuple(feature for result in results for feature in _feature_summaries(result)),
        findings=_listed(every, options.max_findings, vocabularies),
        diagnoses=tuple(chain.from_iterable(diagnoses)),
        unchecked=unchecked,
        notes=tuple(dict.fromkeys(notes)),
        passed_over=passed_over,
        samples=tuple(one.summary for one in sampled if one.summary),
        datasets=tuple(one.dataset for one in sampled),
    )


def _check_dataset(result: DatasetResult, vocabularies: Vocabularies, sampled: SampleVerdict) -> List[Located]:
    """The findings that no single record shows."""
    of_features = check_features(result, sampled.dataset.task)
    return [*check_shards(result), *of_features, *check_tables(result, vocabularies), *sampled.findings]


def _require_named_features(options: Options, results: Sequence[DatasetResult]) -> None:
    present = {name for result in results for name in result.features}
    named = {
        *options.features_with_bounds,
        *(options.features or ()),
        *options.allow,
        *filter(None, options.max_lengths),
    }
    all_were_read = not any(shard.failure for result in results for shard in result.shards)
    if present and all_were_read and named - present:
        names = listed(sorted(present), 12)
        raise AuditError(f"no record has a feature named {min(named - present)}; the features are {names}")


def _notes_on_flags(plan: Plan) -> Iterator[str]:
    for pattern in plan.options.exclude:
        count = sum(file._pattern == pattern for file in plan.found.passed_over)
        yield f"--exclude {pattern} left out {plural(count, 'path')}."
    if plan.options.ignore:
        yield f"--ignore hides {listed(sorted(plan.options.ignore), len(KINDS))}."


def _counts(result: DatasetResult, of_dataset: Sequence[Located]) -> "Counter[str]":
    options, scans = result.plan.options, [scan for _, scan in result.scans]
    faults = [*(found.raw.fault for found in of_dataset), *(fault for scan in scans for fault in scan.remarks)]
    counts = Counter(fault.kind for fault in faults if not fault.is_hidden_by(options.ignore))
    hidden = {kind for kind in options.ignore if KINDS[kind].severity == WARNING}
    for scan in (scan for scan in scans if scan.damage or scan.tally.counts):
        of_files = Counter({fault.kind: 1 for fault in scan.damage})
        of_files["corrupt_record"] = sum(n for fault, n in scan.damage.items() if fault.kind == "corrupt_record")
        counts.update(of_files + Counter({kind: n for kind, n in scan.tally.counts.items() if kind not in hidden}))
    return counts


def _file_summary(result: ShardResult) -> FileSummary:
    shard, scan, _ = result
    if not scan:
        return FileSummary(shard.path, None, None, None, shard.format)
    bad_records = scan.tally.bad_records + scan.corrupt_records
    return FileSummary(shard.path, scan.records, scan.compression, bad_records, shard.format)


def _feature_summaries(result: DatasetResult) -> Iterator[FeatureSummary]:
    for name, stats in sorted(result.features.items()):
        bound, feature = result.plan.schema.ids.get(name), result.plan.schema.get(name)
        if bound or stats.records:
            yield FeatureSummary(
                dataset=result.plan.dataset.label,
                name=name,
                checked=bound is not None and (bound.has_own_size or bound.is_held_to_partner) and stats.records > 0,
                vocab_size=bound.size if bound else None,
                vocab_source=bound.source if bound else None,
                ids=stats.ids,
                min=stats.low if stats.ids else None,
                max=stats.high if stats.ids else None,
                role=feature.role if feature else None,
                min_length=stats.min_length if stats.records else None,
                max_length=stats.max_length if stats.records else None,
                _is_id=bound is not None,
                _histograms=stats.histograms,
                _partner=feature.partner if feature else None,
                _is_left_out=bool(result.plan.known.listed) and not bound and roles.role_of(name) in roles.OF_IDS,
                _negative_ids=sum(seen.ids for seen in stats.evidence.values() if seen.low < 0),
                _too_large_ids=sum(seen.ids for seen in stats.evidence.values() if seen.low >= 0),
            )


def _listed(found: Sequence[Located], limit: int, vocabularies: Vocabularies) -> Tuple[Finding, ...]:
    """Errors are chosen first. Only the chosen are worded."""
    chosen = heapq.nsmallest(limit, found, key=lambda one: (not one.raw.fault.is_error, one.place))
    return tuple(worded(one, vocabularies) for one in sorted(chosen, key=lambda one: one.place))


def _in_scans(result: DatasetResult) -> Iterator[Located]:
    for shard, scan in (one for one in result.scans if one[1].remarks or one[1].tally.findings):
        for raw in (*map(RawFinding, scan.remarks), *scan.tally.findings):
            yield Located(shard.path, raw, result.plan)
