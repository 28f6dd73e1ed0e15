"""Decides what a repair does with each shard, or refuses it."""

import threading
from typing import Dict, List, NamedTuple, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.formats.file_names import QUARANTINE_FOLDER
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import has_wrong_compression
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural


class DropBudget:
    """Ends a repair as soon as it has dropped over a tenth of one dataset."""

    def __init__(self, result: DatasetResult) -> None:
        self._label, self._records = result.plan.dataset.label, result.records
        self._dropped = 0
        self._lock = threading.Lock()

    def spend(self, count: int) -> None:
        with self._lock:
            self._dropped += count
            if 10 * self._dropped > self._records:
                raise AuditError(
                    f"a repair would drop over a tenth of the {plural(self._records, 'record')} of {self._label}, "
                    "so the bound is probably wrong. Audit without --repair_dir to see why, or pass --force"
                )


class ShardJob(NamedTuple):
    number: int
    dataset: int
    shard: Shard
    scan: FileScan  # Of the survey before the repair.
    spec: ScanSpec
    name: str  # Its path in the copy.
    compression: str  # In the copy.
    budget: Optional[DropBudget]

    @property
    def is_kept(self) -> bool:
        return not self.scan.is_foreign

    @property
    def unfinished_name(self) -> str:
        return f"unfinished-{self.number:05d}"

    def quarantine(self, content: str) -> str:
        """Numbered, so that no pattern for shards matches it."""
        return f"{QUARANTINE_FOLDER}/{self.number:05d}.{content}"


def make_jobs(plan: Plan, results: Sequence[DatasetResult], repair: RepairOptions) -> List[ShardJob]:
    for gap in plan.unreadable:
        raise AuditError(f"cannot repair: {gap.file} {gap.reason}")
    jobs: Dict[str, ShardJob] = {}
    for index, result in enumerate(results):
        _check_unknown_id(result, repair.unknown_id)
        spec = result.plan.scan_spec(plan.options)._replace(
            max_findings=0, repair_mode=repair.mode, unknown_id=repair.unknown_id
        )
        budget = None if repair.force else DropBudget(result)
        for shard, scan, failure in result.shards:
            if not scan or (scan.unread and not scan.damage):
                cause = scan.unread if scan else f"cannot be read: {failure}"
                raise AuditError(f"cannot repair: {shard.path} {cause}")
            name = result.plan.dataset.folder.label + storage.basename(shard.path)
            if name in jobs:
                raise AuditError(f"cannot repair: {jobs[name].shard.path} and {shard.path} would both be {name}")
            inflate = has_wrong_compression(shard, scan, result.plan.is_t2t_problem)
            compression = "none" if inflate else scan.compression
            jobs[name] = ShardJob(len(jobs), index, shard, scan, spec, name, compression, budget)
    if not any(job.is_kept for job in jobs.values()):
        raise AuditError("cannot repair: no file holds any records")
    return list(jobs.values())


def _check_unknown_id(result: DatasetResult, unknown_id: Optional[int]) -> None:
    for name, stats in result.features.items():
        size = result.plan.bounds[name].size if stats.evidence else None
        if unknown_id is not None and size is not None and size <= unknown_id and stats.max_length > 1:
            raise AuditError(f"--unknown_id {unknown_id} is itself not in [0, {size}), the range of {name}")
