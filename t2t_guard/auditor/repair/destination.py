"""Has a format rewrite one shard, and takes what it writes."""

from contextlib import ExitStack
from typing import BinaryIO, Dict, NamedTuple, Optional, Sequence

from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.repair.jobs import ShardJob
from t2t_guard.auditor.repair.log import ChangeLines, RepairLog
from t2t_guard.auditor.repair.staging import Staging
from t2t_guard.auditor.run.threads import Meter
from t2t_guard.errors import AuditError

_ROW = 4


class Rewritten(NamedTuple):
    job: ShardJob
    records_in: int
    mended: int
    quarantined: int


def rewrite_shard(job: ShardJob, staging: Staging, log: RepairLog, meter: Meter) -> Rewritten:
    # Bytes that do not inflate can be kept only in the file as it was.
    if not job.is_kept or (job.scan.damage and job.scan.compression != "none"):
        staging.copy(job.shard.path, job.quarantine("original"))
        log.add("keep_original" if job.is_kept else "drop_file", job.name, quarantine=job.quarantine("original"))
    if not job.is_kept:
        return Rewritten(job, 0, 0, 0)
    if job.compression != job.scan.compression:
        log.add("inflate", job.name)
    with ExitStack() as files:
        destination = _Destination(job, staging, files, log)
        scan = FORMATS[job.shard.format].rewrite(job.shard, job.spec, destination, meter.add)
    if (scan.records, scan.end, scan.damage) != (job.scan.records, job.scan.end, job.scan.damage):
        raise AuditError(f"cannot repair: {job.shard.path} changed while it was read")
    dropped = destination.dropped
    return Rewritten(job, scan.records, scan.tally.bad_records - dropped, dropped + scan.corrupt_records)


class _Destination(Destination):
    def __init__(self, job: ShardJob, staging: Staging, files: ExitStack, log: RepairLog) -> None:
        self.compression, self.dropped = job.compression, 0
        self._job, self._staging, self._files, self._log = job, staging, files, log
        self._lines = ChangeLines(job)
        self._quarantines: Dict[str, BinaryIO] = {}

    def create(self) -> BinaryIO:
        return self._files.enter_context(self._staging.create(self._job.unfinished_name))

    def quarantine(self, content: str) -> BinaryIO:
        if content not in self._quarantines:
            self._quarantines[content] = self._files.enter_context(self._staging.create(self._job.quarantine(content)))
        return self._quarantines[content]

    def log_changes(self, rows: Sequence[int]) -> None:
        whats, numbers = rows[::_ROW], list(rows)
        del numbers[::_ROW]
        self._log.write(self._lines.format(whats, numbers))
        drops = sum(what < 0 for what in whats) if min(whats, default=0) < 0 else 0
        self.dropped += drops
        self._spend(drops)

    def log_damage(self, kind: str, record: Optional[int], offset: int, size: int) -> None:
        place = {"record": record, "offset": offset, "bytes": size}
        self._log.add("drop_damage", self._job.name, kinds=[kind], quarantine=self._job.quarantine("damaged"), **place)
        self._spend(kind == "corrupt_record" and record is not None)

    def _spend(self, records: int) -> None:
        if self._job.budget:
            self._job.budget.spend(records)
