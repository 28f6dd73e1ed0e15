"""Writes a repaired copy of a data_dir. See docs/repair.md."""

import os
from typing import List, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.file_names import REPAIR_LOG
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.repair.companions import copy_vocabularies, write_manifest
from t2t_guard.auditor.repair.destination import Rewritten, rewrite_shard
from t2t_guard.auditor.repair.jobs import make_jobs
from t2t_guard.auditor.repair.log import RepairLog
from t2t_guard.auditor.repair.staging import Staging, check_repair_dir
from t2t_guard.auditor.results.report import RepairSummary
from t2t_guard.auditor.run.tasks import gather
from t2t_guard.auditor.run.threads import Meter, OnProgress, map_in_threads, scan_locally
from t2t_guard.auditor.verdict.conclude import require_named_features
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural


def write_repair(
    plan: Plan, repair: RepairOptions, on_progress: Optional[OnProgress]
) -> Tuple[RepairSummary, List[str]]:
    """Returns the summary, and notes for the copy's report."""
    check_repair_dir(repair.folder, [dataset.dataset.folder.path for dataset in plan.datasets])
    survey = plan._replace(options=plan.options._replace(html=None, max_findings=1))
    results = gather(survey, scan_locally(survey, on_progress))
    require_named_features(plan.options, results)
    jobs = make_jobs(survey, results, repair)
    meter = Meter("Repairing", sum(job.shard.size for job in jobs), on_progress)
    try:
        with Staging(repair.folder) as staging:
            with staging.create(REPAIR_LOG) as stream:
                log = RepairLog(stream, plan.options.paths, repair)
                rewritten = map_in_threads(
                    lambda j: rewrite_shard(j, staging, log, meter), jobs, plan.options.workers, meter
                )
                copy_vocabularies(results, staging)
                for index, result in enumerate(results):
                    written = [shard for shard in rewritten if shard.job.dataset == index and shard.job.is_kept]
                    write_manifest(result, plan.options, written, staging, log)
            for job in filter(lambda job: job.is_kept, jobs):
                staging.rename(job.unfinished_name, job.name)
            staging.publish()
    except OSError as error:
        raise AuditError(f"cannot write {repair.folder}: {storage.describe(error)}. Nothing was changed") from None
    return _summary(repair, rewritten), _notes(rewritten)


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
    damaged = [shard.job.name for shard in rewritten if shard.job.scan.damage]
    if not damaged:
        return []
    files = f"{plural(len(damaged), 'file')} ({damaged[0]}{', ...' if len(damaged) > 1 else ''})"
    return [f"The source has damage in {files}. Records lost in it cannot be counted, and are not in the copy."]
