"""Writes a mended copy of a data_dir. See docs/repair.md."""

import dataclasses
import os
from typing import Any, List, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.tfrecord.rewrite import Rewritten, rewrite_shard
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.file_names import REPAIR_LOG
from t2t_guard.auditor.plan.planner import Plan, make_plan
from t2t_guard.auditor.repair.companions import copy_vocabularies, write_manifest
from t2t_guard.auditor.repair.jobs import ShardJob, make_jobs
from t2t_guard.auditor.repair.log import RepairLog
from t2t_guard.auditor.repair.staging import Staging, check_repair_dir
from t2t_guard.auditor.results.report import RepairSummary, Report
from t2t_guard.auditor.run.tasks import DatasetResult, gather
from t2t_guard.auditor.run.threads import Meter, OnProgress, map_in_threads, scan_locally
from t2t_guard.auditor.verdict.conclude import conclude, require_named_features
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural


def repair_and_audit(
    plan: Plan, repair: RepairOptions, vocabularies: Vocabularies, on_progress: Optional[OnProgress]
) -> Report:
    check_repair_dir(repair.folder, [dataset.dataset.folder.path for dataset in plan.datasets])
    survey = plan._replace(options=plan.options._replace(histograms=False, max_findings=1))
    results = gather(survey, scan_locally(survey, on_progress))
    require_named_features(plan.options, results)
    jobs = make_jobs(survey, results, repair)
    try:
        with Staging(repair.folder) as staging:
            rewritten = _write_copy(plan, repair, results, jobs, staging, on_progress)
            # Auditing first makes the rename the last step, so a kill at any earlier moment leaves nothing.
            copy = make_plan(plan.options._replace(paths=(staging.auditable_path,)), Vocabularies())
            report = conclude(copy, scan_locally(copy, on_progress), vocabularies)
            staging.publish()
    except OSError as error:
        raise AuditError(f"cannot write {repair.folder}: {storage.describe(error)}. Nothing was changed") from None
    report = _replaced(report, staging.auditable_path, repair.folder.rstrip("/\\"))
    return dataclasses.replace(report, repair=_summary(repair, rewritten), notes=(*_notes(rewritten), *report.notes))


def _write_copy(
    plan: Plan,
    repair: RepairOptions,
    results: Sequence[DatasetResult],
    jobs: Sequence[ShardJob],
    staging: Staging,
    on_progress: Optional[OnProgress],
) -> List[Rewritten]:
    meter = Meter("Repairing", sum(job.shard.size for job in jobs), on_progress)
    with staging.create(REPAIR_LOG) as stream:
        log = RepairLog(stream, plan.options.paths, repair)
        rewritten = map_in_threads(
            lambda job: rewrite_shard(job, staging, log, meter), jobs, plan.options.workers, meter
        )
        copy_vocabularies(results, staging)
        for index, result in enumerate(results):
            written = [shard for shard in rewritten if shard.job.dataset == index and shard.job.is_kept]
            write_manifest(result, plan.options, written, staging, log)
    for shard in rewritten:
        if shard.job.is_kept:
            staging.rename(shard.job.unfinished_name, shard.job.name)
    return rewritten


def _summary(repair: RepairOptions, rewritten: Sequence[Rewritten]) -> RepairSummary:
    return RepairSummary(
        repair_dir=repair.folder,
        log=os.path.join(repair.folder, REPAIR_LOG),
        records_in=sum(shard.records_in for shard in rewritten),
        records_out=sum(shard.records_in - shard.quarantined for shard in rewritten),
        mended=sum(shard.mended for shard in rewritten),
        quarantined=sum(shard.quarantined for shard in rewritten),
    )


def _notes(rewritten: Sequence[Rewritten]) -> List[str]:
    damaged = [shard.job.name for shard in rewritten if shard.job.scan.harms]
    if not damaged:
        return []
    files = f"{plural(len(damaged), 'file')} ({damaged[0]}{', ...' if len(damaged) > 1 else ''})"
    return [f"The source has damage in {files}. Records lost in it cannot be counted, and are not in the copy."]


def _replaced(value: Any, old: str, new: str) -> Any:
    """A report in which every mention of one path is replaced."""
    if isinstance(value, str):
        return value.replace(old, new)
    if type(value) is tuple:
        return tuple(_replaced(item, old, new) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **{name: _replaced(item, old, new) for name, item in vars(value).items()})
    return value
