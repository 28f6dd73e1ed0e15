"""Turns the scans of a plan into a report."""

import heapq
from collections import Counter, defaultdict
from operator import attrgetter
from typing import Iterator, List, Optional, Sequence, Tuple

from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.files import Unchecked, Why
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.report import Diagnosis, FeatureSummary, FileSummary, Finding, ReportData
from t2t_guard.auditor.results.tally import FileScan, RawFinding
from t2t_guard.auditor.run.tasks import DatasetResult, Outcome, ShardResult, gather
from t2t_guard.auditor.verdict.copies import check_copies
from t2t_guard.auditor.verdict.diagnosis import diagnose
from t2t_guard.auditor.verdict.features import check_features
from t2t_guard.auditor.verdict.notes import find_notes, notes_on_flags
from t2t_guard.auditor.verdict.sampled import SampleVerdict, check_a_sample
from t2t_guard.auditor.verdict.shards import check_shards
from t2t_guard.auditor.verdict.tables import check_tables
from t2t_guard.auditor.verdict.unchecked import find_unchecked, unchecked_files
from t2t_guard.auditor.verdict.wording import Located, Remark, worded
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed
from t2t_guard.schema import roles


def conclude(plan: Plan, outcomes: Sequence[Outcome], vocabularies: Optional[Vocabularies] = None) -> ReportData:
    """`outcomes` are those of all rounds, in any order."""
    return report_on(plan, gather(plan, outcomes), vocabularies or Vocabularies())


def report_on(plan: Plan, results: Sequence[DatasetResult], vocabularies: Vocabularies) -> ReportData:
    options = plan.options
    _require_named_features(options, results)
    sampled = [check_a_sample(result, vocabularies, len(results)) for result in results]
    remarks = list(_remarks(plan, results, sampled, vocabularies))
    found = [one for one in remarks if isinstance(one, Located) and not one.is_hidden]
    unchecked = tuple(dict.fromkeys(one for one in remarks if isinstance(one, Unchecked)))
    counts = Counter(one.raw.fault.kind for one in found)
    by_dataset = defaultdict(list)
    for one in found:
        by_dataset[id(one.plan)].append(one)
    diagnoses: List[Diagnosis] = []
    is_faulty = False
    for result, verdict in zip(results, sampled):
        troubled = [(shard, scan) for shard, scan in result.scans if _has_faults(scan)]
        diagnoses += diagnose(result, troubled, by_dataset[id(result.plan)], verdict.fits)
        for shard, scan in troubled:
            own = (
                Located(shard.path, raw, result.plan) for raw in (*map(RawFinding, scan.remarks), *scan.tally.findings)
            )
            found += [one for one in own if not one.is_hidden]
            counts.update(_counts(scan, result.plan.options.ignore))
            is_faulty |= bool(scan.damage or scan.tally.bad_records)
    is_faulty |= any(one.raw.fault.is_error for one in found) or (options.strict and bool(counts))
    files = sorted((_file_summary(shard) for result in results for shard in result.shards), key=attrgetter("path"))
    batches_first = sorted(
        zip(results, sampled), key=lambda pair: not pair[0].plan.is_collated
    )  # The model gets those.
    in_doubt = {gap.file for gap in unchecked}
    passed_over = (one for one in plan.found.passed_over if one._why is not Why.METADATA and one.path not in in_doubt)
    return ReportData(
        status="faulty" if is_faulty else "incomplete" if unchecked else "clean",
        scanner="+".join(sorted({scanner for result in results for scanner in result.scanners})),
        records=sum(file.records or 0 for file in files),
        bad_records=sum(file.bad_records or 0 for file in files),
        counts=dict(sorted(counts.items())),
        files=tuple(files),
        features=tuple(feature for result in results for feature in _feature_summaries(result)),
        findings=_listed(found, options.max_findings, vocabularies),
        diagnoses=tuple(diagnoses),
        unchecked=unchecked,
        notes=tuple(dict.fromkeys(one for one in remarks if isinstance(one, str))),
        passed_over=tuple(passed_over),
        samples=tuple(one.summary for _, one in batches_first if one.summary),
        datasets=tuple(one.dataset for one in sampled),
    )


def _remarks(
    plan: Plan, results: Sequence[DatasetResult], sampled: Sequence[SampleVerdict], vocabularies: Vocabularies
) -> Iterator[Remark]:
    """All that no single record shows. A terminal has room for only the first few notes."""
    yield from unchecked_files(plan.found, results)
    for result, verdict in zip(results, sampled):
        yield from check_shards(result)
        yield from check_features(result, verdict.dataset.task)
        yield from find_unchecked(result)
        yield from find_notes(result, vocabularies)
    yield from notes_on_flags(plan)
    yield from (remark for verdict in sampled for remark in verdict.remarks)
    yield from check_copies(results)
    yield from (remark for result in results for remark in check_tables(result, vocabularies))


def _require_named_features(options: Options, results: Sequence[DatasetResult]) -> None:
    present = {name for result in results for name in result.features}
    named = {
        *options.features_with_bounds,
        *(options.features or ()),
        *options.allow,
        *filter(None, options.max_lengths),
    }
    all_were_read = not any(result.failures for result in results)
    if present and all_were_read and named - present:
        names = listed(sorted(present), 12)
        raise AuditError(f"no record has a feature named {min(named - present)}; the features are {names}")


def _has_faults(scan: FileScan) -> bool:
    return bool(scan.damage or scan.remarks or scan.tally.counts or scan.tally.findings or scan.tally.bad_records)


def _counts(scan: FileScan, ignore: Sequence[str]) -> "Counter[str]":
    """Damage counts once for its file, except that each corrupt record counts."""
    counts = Counter({fault.kind: 1 for fault in scan.damage})
    counts["corrupt_record"] = sum(n for fault, n in scan.damage.items() if fault.kind == "corrupt_record")
    counts.update(fault.kind for fault in scan.remarks if not fault.is_hidden_by(ignore))
    counts.update({kind: n for kind, n in scan.tally.counts.items() if kind not in ignore or Fault(kind).is_error})
    return +counts


def _file_summary(result: ShardResult) -> FileSummary:
    shard, scan = result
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
    chosen = heapq.nsmallest(limit, found, key=lambda one: (not one.raw.fault.is_error, one.is_repeat, one.place))
    return tuple(worded(one, vocabularies) for one in sorted(chosen, key=lambda one: one.place))
