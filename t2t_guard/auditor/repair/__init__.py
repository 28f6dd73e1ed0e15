"""Stage 5: writes a repaired copy of a data_dir. See docs/repair.md."""

import os
from typing import Callable, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.file_names import REPAIR_LOG
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.output.manifests import home_among
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.repair.companions import Companions
from t2t_guard.auditor.repair.destination import Rewritten, rewrite_shard
from t2t_guard.auditor.repair.jobs import Work, make_jobs
from t2t_guard.auditor.repair.log import RepairLog
from t2t_guard.auditor.repair.staging import Staging, check_repair_dir
from t2t_guard.auditor.repair.verify import carried_over, require_sound
from t2t_guard.auditor.results.report import RepairSummary
from t2t_guard.auditor.run.tasks import Outcome
from t2t_guard.auditor.run.threads import Meter, OnProgress, map_in_threads, scan_locally
from t2t_guard.auditor.verdict.conclude import report_on
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed, plural
from t2t_guard.manifest import OWN_FOLDER


class Repaired(NamedTuple):
    summary: RepairSummary
    notes: List[str]
    plan: Plan  # Of the copy,
    outcomes: List[Outcome]  # and its scans.


def write_repair(
    plan: Plan,
    repair: RepairOptions,
    vocabularies: Vocabularies,
    plan_for: Callable[[str], Plan],
    on_progress: Optional[OnProgress],
) -> Repaired:
    """`plan_for` plans the audit of a folder."""
    check_repair_dir(repair.folder, [dataset.dataset.folder.path for dataset in plan.datasets])
    plan, notes = _without_earlier_copies(plan)
    outputs = [path for path in (plan.options.json, plan.options.html) if path]
    ignored = plan.options.ignore
    quick = plan.options._replace(html=None, max_findings=1, ignore=("duplicate_shard", "split_overlap"))
    plan = plan._replace(options=quick, datasets=tuple(dataset._replace(options=quick) for dataset in plan.datasets))
    results = scan_locally(plan, on_progress)
    home = home_among(shard for result in results for shard, _ in result.scans)
    work = make_jobs(plan, report_on(plan, results, vocabularies), results, repair, home, ignored)
    meter = Meter("Repairing", sum(job.shard.size for job in work.jobs), on_progress)
    try:
        with Staging(repair.folder) as staging:
            with staging.create(home + REPAIR_LOG) as stream:
                log = RepairLog(stream, quick.paths, repair)
                rewritten = map_in_threads(
                    lambda j: rewrite_shard(j, staging, log, meter), work.jobs, quick.workers, meter
                )
                for job in (job for job in work.jobs if job.is_kept):
                    staging.rename(job.unfinished_name, job.name)
                notes += Companions(plan, rewritten, staging, log).write(results, vocabularies)
            checked = scan_locally(_plan_of_copy(plan_for, staging, rewritten), on_progress)
            require_sound(checked, rewritten, repair.force)
            staging.publish(never_over=outputs)
    except OSError as error:
        raise AuditError(f"cannot write {repair.folder}: {storage.describe(error)}. Nothing was changed") from None
    notes = [*_notes_on_damage(rewritten), *dict.fromkeys(work.notes), *notes]
    plan = plan_for(repair.folder)
    return Repaired(_summary(repair, rewritten, work, home), notes, plan, carried_over(checked, plan))


def _plan_of_copy(plan_for: Callable[[str], Plan], staging: Staging, rewritten: Sequence[Rewritten]) -> Plan:
    try:
        return plan_for(staging.as_data_dir)
    except AuditError as error:
        has_records = any(shard.records_out for shard in rewritten)
        cause = f"its copy could not be audited: {error}" if has_records else "no record would be left"
        raise AuditError(f"cannot repair: {cause}") from None


def _without_earlier_copies(plan: Plan) -> Tuple[Plan, List[str]]:
    """A finished repair of this data, inside it, would put every record in the new copy twice."""
    found = plan.found
    copies = [
        folder
        for folder in found.folders
        if folder.label and {REPAIR_LOG, f"{OWN_FOLDER}/{REPAIR_LOG}"} & folder.other_names
    ]
    elsewhere = {d.name for d in found.datasets if not d.folder.label.startswith(tuple(c.label for c in copies))}
    copies = [
        c for c in copies if any(d.name in elsewhere for d in found.datasets if d.folder.label.startswith(c.label))
    ]
    if not copies:
        return plan, []
    inside = tuple(storage.join(copy.path, "") for copy in copies)
    found = found._replace(
        unchecked=tuple(gap for gap in found.unchecked if not str(gap.file).startswith(inside)),
        passed_over=tuple(file for file in found.passed_over if not file.path.startswith(inside)),
    )
    datasets = tuple(d for d in plan.datasets if not storage.join(d.dataset.folder.path, "").startswith(inside))
    note = f"The copy leaves out {listed([copy.path for copy in copies])}, which holds an earlier repair."
    return plan._replace(datasets=datasets, found=found), [note]


def _summary(repair: RepairOptions, rewritten: Sequence[Rewritten], work: Work, home: str) -> RepairSummary:
    return RepairSummary(
        repair_dir=repair.folder,
        log=os.path.join(repair.folder, home + REPAIR_LOG),
        records_in=sum(shard.records_in for shard in rewritten),
        records_out=sum(shard.records_out for shard in rewritten),
        mended=sum(shard.mended for shard in rewritten),
        quarantined=sum(shard.quarantined for shard in rewritten),
        splits=tuple(loss.summary() for loss in work.losses),
    )


def _notes_on_damage(rewritten: Sequence[Rewritten]) -> List[str]:
    damaged = [shard.job.name for shard in rewritten if shard.job.scan.damage]
    if not damaged:
        return []
    files = f"{plural(len(damaged), 'file')} ({damaged[0]}{', ...' if len(damaged) > 1 else ''})"
    return [f"The source has damage in {files}. Records lost in it cannot be counted exactly, and are not in the copy."]
