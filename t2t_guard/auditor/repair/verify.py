"""Audits the copy while it is still hidden, so that a faulty one never takes its name."""

from typing import Dict, List, Sequence

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.repair.destination import Rewritten
from t2t_guard.auditor.results.spec import Purpose
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.auditor.run.tasks import DatasetResult, Outcome, Task
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed, plural


def require_sound(results: Sequence[DatasetResult], rewritten: Sequence[Rewritten], is_forced: bool) -> None:
    """Every shard holds the records that were written to it, and none of them is bad."""
    scans: Dict[str, FileScan] = {_name(result, shard.path): scan for result in results for shard, scan in result.scans}
    for shard in (shard for shard in rewritten if shard.job.is_kept):
        name, scan = shard.job.name, scans.get(shard.job.name)
        if scan and (scan.damage or scan.records != shard.records_out):
            raise AuditError(f"cannot repair: the copy of {name} does not read back as it was written")
        if scan and scan.tally.bad_records and not is_forced:
            raise AuditError(
                f"cannot repair: the copy of {name} would still have {plural(scan.tally.bad_records, 'bad record')} "
                f"({listed(list(scan.tally.counts))}). Pass --force to keep it and see them"
            )


def carried_over(results: Sequence[DatasetResult], plan: Plan) -> List[Outcome]:
    """The scans of the hidden copy, as those of the same files under their final name."""
    done = {
        _name(result, shard.path): (
            result.specs[shard.path],
            min(result.scanners),
            scan,
            result.searched[Purpose.TRAINING][shard.path],
        )
        for result in results
        for shard, scan in result.scans
    }
    outcomes = []
    for index, dataset in enumerate(plan.datasets):
        for shard in dataset.dataset.shards:
            unread = dataset.scan_spec(shard.name.split), "", None, None
            spec, scanner, scan, found = done.get(dataset.dataset.folder.label + storage.basename(shard.path), unread)
            outcomes.append(Outcome(Task(0, index, shard, spec), scanner, scan, None, found))
    return outcomes


def _name(result: DatasetResult, path: str) -> str:
    return result.plan.dataset.folder.label + storage.basename(path)
