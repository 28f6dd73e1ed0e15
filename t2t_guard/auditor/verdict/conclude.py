"""Turns the scans of a plan into a report."""

import heapq
from collections import Counter
from typing import Dict, Iterator, Optional, Sequence, Tuple

from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.results.report import FeatureSummary, FileSummary, Finding, Report
from t2t_guard.auditor.results.tally import FileScan, RawFinding
from t2t_guard.auditor.run.tasks import DatasetResult, Outcome, ShardResult, gather
from t2t_guard.auditor.verdict.diagnosis import diagnose
from t2t_guard.auditor.verdict.shards import check_shards
from t2t_guard.auditor.verdict.unchecked import find_gaps, find_notes
from t2t_guard.auditor.verdict.wording import Located, worded
from t2t_guard.errors import AuditError


def conclude(plan: Plan, outcomes: Sequence[Outcome], vocabularies: Optional[Vocabularies] = None) -> Report:
    """`outcomes` are those of all rounds, in any order."""
    vocabularies = vocabularies or Vocabularies()
    results = gather(plan, outcomes)
    require_named_features(plan.options, results)
    by_dataset = [check_shards(result) for result in results]
    shard_findings = [finding for findings in by_dataset for finding in findings]
    scans = [scan for result in results for _, scan in result.scans]
    counts = _counts(scans, shard_findings)
    unchecked = (*plan.unreadable, *(gap for result in results for gap in find_gaps(result)))

    has_errors = any(scan.damage or scan.tally.bad_records or any(f.is_error for f in scan.remarks) for scan in scans)
    has_errors |= any(finding.raw.fault.is_error for finding in shard_findings)
    is_faulty = has_errors or (plan.options.strict and bool(counts))
    records = sum(scan.records for scan in scans)
    files = sorted((_file_summary(shard) for result in results for shard in result.shards), key=lambda f: f.path)
    return Report(
        status="faulty" if is_faulty else "incomplete" if unchecked else "clean",
        scanner="+".join(sorted({outcome.scanner for outcome in outcomes})),
        records=records,
        bad_records=sum(file.bad_records or 0 for file in files),
        counts=counts,
        files=tuple(files),
        features=tuple(feature for result in results for feature in _feature_summaries(result)),
        findings=_listed(
            [*shard_findings, *(one for r in results for one in _in_scans(r))], plan.options.max_findings, vocabularies
        ),
        diagnoses=tuple(d for result, findings in zip(results, by_dataset) for d in diagnose(result, findings)),
        unchecked=unchecked,
        notes=tuple(dict.fromkeys(note for result in results for note in find_notes(result))),
    )


def require_named_features(options: Options, results: Sequence[DatasetResult]) -> None:
    present = {name for result in results for name in result.features}
    named = {*options.features_with_bounds, *(options.features or ()), *options.allow}
    all_were_read = not any(shard.failure for result in results for shard in result.shards)
    if present and all_were_read and named - present:
        listed = ", ".join(sorted(present)[:12]) + (", ..." if len(present) > 12 else "")
        raise AuditError(f"no record has a feature named {min(named - present)}; the features are {listed}")


def _counts(scans: Sequence[FileScan], shard_findings: Sequence[Located]) -> Dict[str, int]:
    counts = Counter(finding.raw.fault.kind for finding in shard_findings)
    for scan in scans:
        of_files = Counter({fault.kind: 1 for fault in (*scan.damage, *scan.remarks)})
        of_files["corrupt_record"] = sum(n for fault, n in scan.damage.items() if fault.kind == "corrupt_record")
        counts.update(of_files + Counter(scan.tally.counts))
    return {kind: count for kind, count in sorted(counts.items()) if count}


def _file_summary(result: ShardResult) -> FileSummary:
    shard, scan, _ = result
    if not scan:
        return FileSummary(shard.path, None, None, None)
    return FileSummary(shard.path, scan.records, scan.compression, scan.tally.bad_records + scan.corrupt_records)


def _feature_summaries(result: DatasetResult) -> Iterator[FeatureSummary]:
    for name, stats in sorted(result.features.items()):
        bound = result.plan.bounds.get(name)
        if bound or stats.records:
            yield FeatureSummary(
                dataset=result.plan.dataset.label,
                name=name,
                checked=bound is not None and bound.size is not None and stats.records > 0,
                vocab_size=bound.size if bound else None,
                vocab_source=bound.source if bound else None,
                ids=stats.ids,
                min=stats.low if stats.ids else None,
                max=stats.high if stats.ids else None,
                _is_id=bound is not None,
                _histograms=stats.histograms,
            )


def _listed(found: Sequence[Located], limit: int, vocabularies: Vocabularies) -> Tuple[Finding, ...]:
    """Errors are chosen first. Only the chosen are worded."""
    chosen = heapq.nsmallest(limit, found, key=lambda one: (not one.raw.fault.is_error, one.place))
    return tuple(worded(one, vocabularies) for one in sorted(chosen, key=lambda one: one.place))


def _in_scans(result: DatasetResult) -> Iterator[Located]:
    for shard, scan in result.scans:
        yield from (
            Located(shard.path, raw, result.plan) for raw in (*map(RawFinding, scan.remarks), *scan.tally.findings)
        )
