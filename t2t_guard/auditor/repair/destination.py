"""Has a format rewrite one shard, and takes what it writes."""

from contextlib import ExitStack
from typing import Any, BinaryIO, Dict, NamedTuple, Optional

import numpy as np

from t2t_guard import storage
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

    @property
    def records_out(self) -> int:
        return self.records_in - self.quarantined

    @property
    def is_changed(self) -> bool:
        return not self.job.needs_no_change


def rewrite_shard(job: ShardJob, staging: Staging, log: RepairLog, meter: Meter) -> Rewritten:
    if job.needs_no_change:
        staging.copy(job.shard.path, job.unfinished_name)  # Its sidecars are copied with the other files.
        meter.add(job.shard.size)
        return Rewritten(job, job.scan.records, 0, 0)
    if job.scan.damage:
        _require_no_neighbour(job)
    # Bytes that do not inflate can be kept only in the file as it was.
    if not job.is_kept or (job.scan.damage and job.scan.compression != "none"):
        _keep_original(job, staging, log)
    if not job.is_kept:
        return Rewritten(job, 0, 0, 0)
    if job.compression != job.scan.compression:
        log.add("inflate", job.name)
    with ExitStack() as files:
        destination = _Destination(job, staging, files, log)
        try:
            scan = FORMATS[job.shard.format].rewrite(job.shard, job.spec, destination, meter.add)
        except OverflowError as error:
            raise AuditError(f"cannot repair {job.shard.path}: {error}") from None
    if (scan.records, scan.end, scan.damage) != (job.scan.records, job.scan.end, job.scan.damage):
        raise AuditError(f"cannot repair: {job.shard.path} changed while it was read")
    dropped = destination.dropped
    return Rewritten(job, scan.records, scan.tally.bad_records - dropped, dropped + scan.corrupt_records)


def _require_no_neighbour(job: ShardJob) -> None:
    if job.neighbour:
        raise AuditError(
            f"cannot repair: the records of {job.shard.path} may line up with {job.neighbour}, so none can be dropped. "
            "Replace bad ids where they stand, with --repair_mode unknown --unknown_id N. "
            "If the files are unrelated, leave out the other with --exclude"
        )


def _keep_original(job: ShardJob, staging: Staging, log: RepairLog) -> None:
    if not staging.exists(job.quarantine("original")):
        staging.copy(job.shard.path, job.quarantine("original"))
        log.add("keep_original" if job.is_kept else "drop_file", job.name, quarantine=job.quarantine("original"))


class _Destination(Destination):
    def __init__(self, job: ShardJob, staging: Staging, files: ExitStack, log: RepairLog) -> None:
        self.compression, self.dropped = job.compression, 0
        self._job, self._staging, self._files, self._log = job, staging, files, log
        self._lines = ChangeLines(job)
        self._quarantines: Dict[str, BinaryIO] = {}

    def create(self, sidecar: Optional[str] = None) -> BinaryIO:
        folder = self._job.name[: self._job.name.rfind("/") + 1]
        name = self._job.unfinished_name if sidecar is None else folder + storage.basename(sidecar)
        return self._files.enter_context(self._staging.create(name))

    def quarantine(self, content: str) -> BinaryIO:
        if content not in self._quarantines:
            self._quarantines[content] = self._files.enter_context(self._staging.create(self._job.quarantine(content)))
        return self._quarantines[content]

    def log_changes(self, rows: Any) -> None:
        table = np.ascontiguousarray(rows, np.int64).reshape(-1, _ROW)
        self._log.write(self._lines.format(table))
        sizes = table[table[:, 0] < 0, -1].clip(0).tolist()
        if sizes:
            _require_no_neighbour(self._job)
            self.dropped += len(sizes)
            scan = self._job.scan  # Sizes are those of inflated bytes, and only some scans measure the file so.
            is_comparable = scan.compression == "none" or scan.end != self._job.shard.size
            self._job.loss.add(len(sizes), sum(sizes) if is_comparable else 0)

    def log_damage(self, kind: str, record: Optional[int], offset: int, size: int) -> None:
        place = {"record": record, "offset": offset, "bytes": size}
        self._log.add("drop_damage", self._job.name, kinds=[kind], quarantine=self._job.quarantine("damaged"), **place)

    def log_unreadable(self, kind: str, record: Optional[int], records: int) -> None:
        _keep_original(self._job, self._staging, self._log)
        place = {"record": record, "records": records, "offset": -1, "bytes": -1}
        self._log.add("drop_damage", self._job.name, kinds=[kind], quarantine=self._job.quarantine("original"), **place)
