"""Turns the scans of a plan into a report."""

import heapq
from collections import Counter
from functools import partial
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.tfrecord.damage import Damage
from t2t_guard.auditor.formats.tfrecord.messages import damage_message, event_message
from t2t_guard.auditor.formats.tfrecord.walk import FileScan
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.planner import DatasetPlan, Plan
from t2t_guard.auditor.results.report import FeatureSummary, FileSummary, Finding, Report
from t2t_guard.auditor.results.tally import RECORD_KINDS, Event
from t2t_guard.auditor.run.tasks import DatasetResult, Outcome, ShardResult, gather
from t2t_guard.auditor.verdict.diagnosis import diagnose
from t2t_guard.auditor.verdict.excerpts import event_context
from t2t_guard.auditor.verdict.shards import check_shards
from t2t_guard.auditor.verdict.unchecked import find_gaps, find_notes, is_checked
from t2t_guard.errors import AuditError
from t2t_guard.formatting import feature_name


class _Candidate(NamedTuple):
    """A finding that is worded only if it is listed."""

    is_warning: bool
    place: Tuple[str, int]  # File and offset.
    finding: Callable[[], Finding]


def conclude(plan: Plan, outcomes: Sequence[Outcome], vocabularies: Optional[Vocabularies] = None) -> Report:
    """`outcomes` are those of all rounds, in any order."""
    vocabularies = vocabularies or Vocabularies()
    results = gather(plan, outcomes)
    require_named_features(plan.options, results)
    by_dataset = [list(check_shards(result)) for result in results]
    shard_findings = [finding for findings in by_dataset for finding in findings]
    scans = [scan for result in results for _, scan in result.scans]
    counts = _counts(scans, shard_findings)
    unchecked = (*plan.unreadable, *(gap for result in results for gap in find_gaps(result)))

    has_errors = any(scan.harms or scan.tally.bad_records for scan in scans)
    has_errors |= any(finding.severity == "error" for finding in shard_findings)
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
        findings=_listed(_candidates(results, shard_findings, vocabularies), plan.options.max_findings),
        diagnoses=tuple(d for result, findings in zip(results, by_dataset) for d in diagnose(result, findings)),
        unchecked=unchecked,
        notes=tuple(dict.fromkeys(note for result in results for note in find_notes(result))),
    )


def require_named_features(options: Options, results: Sequence[DatasetResult]) -> None:
    present = {feature_name(name) for result in results for name in result.features}
    named = {*options.features_with_bounds, *(options.features or ()), *options.allow}
    all_were_read = not any(shard.failure for result in results for shard in result.shards)
    if present and all_were_read and named - present:
        listed = ", ".join(sorted(present)[:12]) + (", ..." if len(present) > 12 else "")
        raise AuditError(f"no record has a feature named {min(named - present)}; the features are {listed}")


def _counts(scans: Sequence[FileScan], shard_findings: Sequence[Finding]) -> Dict[str, int]:
    counts = Counter(finding.kind for finding in shard_findings)
    for scan in scans:
        counts.update(dict(zip(RECORD_KINDS, scan.tally.counts)))
        of_records = Counter({harm.kind: 1 for harm in scan.harms})
        of_records["corrupt_record"] = sum(n for harm, n in scan.harms.items() if harm.kind == "corrupt_record")
        counts.update(of_records)
    return {kind: count for kind, count in sorted(counts.items()) if count}


def _file_summary(result: ShardResult) -> FileSummary:
    shard, scan, _ = result
    if not scan:
        return FileSummary(shard.path, None, None, None)
    return FileSummary(shard.path, scan.records, scan.compression, scan.tally.bad_records + scan.corrupt_records)


def _feature_summaries(result: DatasetResult) -> Iterator[FeatureSummary]:
    for stored, stats in sorted(result.features.items()):
        name = feature_name(stored)
        bound = result.plan.bounds.get(name)
        if bound or stats.records:
            yield FeatureSummary(
                dataset=result.plan.dataset.label,
                name=name,
                checked=bound is not None and is_checked(stats, bound.size),
                vocab_size=bound.size if bound else None,
                vocab_source=bound.source if bound else None,
                ids=stats.ids,
                min=stats.low if stats.ids else None,
                max=stats.high if stats.ids else None,
                _is_id=bound is not None,
                _histograms=stats.histograms,
            )


def _candidates(
    results: Sequence[DatasetResult], shard_findings: Sequence[Finding], vocabularies: Vocabularies
) -> Iterator[_Candidate]:
    for finding in shard_findings:
        yield _Candidate(finding.severity == "warning", (finding.file, -1), partial(_as_is, finding))
    for result in results:
        for shard, scan in result.scans:
            for event in scan.tally.events:
                word = partial(_event_finding, shard.path, event, result.plan, vocabularies)
                yield _Candidate(not event.fault.is_error, (shard.path, event.offset), word)
            for damage in scan.damage:
                yield _Candidate(False, (shard.path, damage.offset), partial(_damage_finding, shard.path, damage, scan))


def _listed(candidates: Iterator[_Candidate], limit: int) -> Tuple[Finding, ...]:
    """Warnings never crowd out an error."""
    chosen: List[_Candidate] = heapq.nsmallest(limit, list(candidates), key=lambda candidate: candidate[:2])
    return tuple(candidate.finding() for candidate in sorted(chosen, key=lambda candidate: candidate.place))


def _as_is(finding: Finding) -> Finding:
    return finding


def _event_finding(path: str, event: Event, plan: DatasetPlan, vocabularies: Vocabularies) -> Finding:
    feature = None if event.feature is None else feature_name(event.feature)
    bound = plan.bounds[feature] if feature is not None and event.fault.is_bad_id else None
    return Finding(
        kind=event.fault.kind,
        severity="error" if event.fault.is_error else "warning",
        file=path,
        record=event.record,
        offset=event.offset,
        feature=feature,
        position=event.position if bound else None,
        value=event.value if bound else None,
        message=event_message(event, bound),
        context=event_context(event, bound, vocabularies.for_decoding(bound)) if bound else None,
    )


def _damage_finding(path: str, damage: Damage, scan: FileScan) -> Finding:
    return Finding(damage.harm.kind, "error", path, damage.record, damage.offset, message=damage_message(damage, scan))
