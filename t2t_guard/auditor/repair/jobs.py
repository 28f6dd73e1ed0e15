"""Decides what a repair does with each shard, or refuses it."""

from typing import Dict, List, NamedTuple, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.formats.file_names import QUARANTINE_FOLDER
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.repair.loss import Loss, losses_by_split
from t2t_guard.auditor.repair.neighbours import Neighbours
from t2t_guard.auditor.repair.rules import NOTHING_TO_LEARN, MendingRules
from t2t_guard.auditor.results.files import Why
from t2t_guard.auditor.results.report import ReportData
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import has_wrong_compression
from t2t_guard.errors import AuditError

# With any of these, the ids that are in range are wrong too.
_KINDS_BEYOND_REPAIR = ("vocab_mismatch", "wrong_width", "narrow_dtype")


class ShardJob(NamedTuple):
    number: int
    dataset: int
    shard: Shard
    scan: FileScan  # Of the survey before the repair.
    spec: ScanSpec
    name: str  # Its path in the copy.
    compression: str  # In the copy.
    loss: Loss
    home: str  # Where our own files go in the copy: "", or the hidden folder with its slash.
    neighbour: Optional[str]  # A file whose records may line up with its own.

    @property
    def is_kept(self) -> bool:
        return not self.scan.is_foreign

    @property
    def needs_no_change(self) -> bool:
        scan, is_strict = self.scan, any(check.fault is NOTHING_TO_LEARN for check in self.spec.checks)
        return not (
            scan.tally.bad_records or scan.damage or scan.remarks or is_strict or self.compression != scan.compression
        )

    @property
    def unfinished_name(self) -> str:
        return f"unfinished-{self.number:05d}"

    def quarantine(self, content: str) -> str:
        """Numbered, so that no pattern for shards matches it."""
        return f"{self.home}{QUARANTINE_FOLDER}/{self.number:05d}.{content}"


class Work(NamedTuple):
    jobs: List[ShardJob]
    losses: List[Loss]
    notes: List[str]


def make_jobs(
    plan: Plan,
    survey: ReportData,
    results: Sequence[DatasetResult],
    repair: RepairOptions,
    home: str,
    ignored: Sequence[str],
) -> Work:
    """`survey` is the report on the source."""
    _refuse_what_it_cannot_mend(survey, results, repair)
    jobs: Dict[str, ShardJob] = {}
    work, neighbours = Work([], [], []), Neighbours(plan, results)
    for index, result in enumerate(results):
        neighbour = neighbours.of(result)
        rules = MendingRules(result, repair, neighbour, ignored)
        losses = losses_by_split(result, repair.force, rules.advice())
        specs = {split: rules.spec(split) for split in losses}
        work.losses.extend(losses.values())
        work.notes.extend(rules.notes)
        for shard, scan in result.scans:
            name, split = result.plan.dataset.folder.label + storage.basename(shard.path), shard.name.split
            if name in jobs:
                raise AuditError(f"cannot repair: {jobs[name].shard.path} and {shard.path} would both be {name}")
            inflate = has_wrong_compression(shard, scan, result.plan.is_t2t_problem)
            compression = "none" if inflate else scan.compression
            how = specs[split], name, compression, losses[split], home, neighbour
            jobs[name] = ShardJob(len(jobs), index, shard, scan, *how)
    return work._replace(jobs=list(jobs.values()))


def _refuse_what_it_cannot_mend(survey: ReportData, results: Sequence[DatasetResult], repair: RepairOptions) -> None:
    for gap in survey.unchecked:
        if gap._why is Why.UNREADABLE:
            raise AuditError(f"cannot repair: {gap.file} {gap.reason}")
    scans = [one for result in results for one in result.scans]
    for shard, scan in scans:
        if scan.unread and not scan.damage:
            raise AuditError(f"cannot repair: {shard.path} {scan.unread}")
        _refuse_unverified_lines(shard, scan, repair.force)
    if all(scan.is_foreign for _, scan in scans):
        raise AuditError("cannot repair: no file holds any records that the audit can read")
    signs = [diagnosis.cause for diagnosis in survey.diagnoses if diagnosis._forbids_repair]
    signs += [kind for kind in _KINDS_BEYOND_REPAIR if kind in survey.counts]
    if signs and not repair.force:
        raise AuditError(
            f"a repair would hide {signs[0]}: the ids that are in range may be wrong too. "
            "Audit without --repair_dir to see why, or pass --force"
        )


def _refuse_unverified_lines(shard: Shard, scan: FileScan, is_forced: bool) -> None:
    """One checksum covers all the lines of a compressed file, and it comes last."""
    kinds = {fault.kind for fault in scan.damage} if shard.format == "jsonl" and scan.compression != "none" else set()
    restore = "Restore the file, or leave it out with --exclude"
    if "corrupt_record" in kinds:
        raise AuditError(f"cannot repair: {shard.path} fails its checksum, so any of its rows may be wrong. {restore}")
    if "truncated_file" in kinds and not is_forced:
        raise AuditError(
            f"cannot repair: {shard.path} is cut, and nothing tells how much is lost. {restore}. "
            "--force keeps the rows before the cut"
        )
