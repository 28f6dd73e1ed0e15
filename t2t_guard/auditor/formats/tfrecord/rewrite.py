"""Rewrites one shard: good and mended records to the copy, all else to the quarantine."""

import zlib
from array import array
from contextlib import ExitStack
from typing import BinaryIO, Dict, NamedTuple

from t2t_guard import storage
from t2t_guard.auditor.formats.tfrecord.damage import Damage
from t2t_guard.auditor.formats.tfrecord.engine import chosen_scanner, new_scanner
from t2t_guard.auditor.formats.tfrecord.inflate import WINDOW_BITS
from t2t_guard.auditor.formats.tfrecord.walk import Walk
from t2t_guard.auditor.repair.jobs import ShardJob
from t2t_guard.auditor.repair.log import ChangeLines, RepairLog
from t2t_guard.auditor.repair.staging import Staging
from t2t_guard.auditor.run.threads import Meter, MeteredListener
from t2t_guard.errors import AuditError

_ROW = 4


class Rewritten(NamedTuple):
    job: ShardJob
    records_in: int
    mended: int
    quarantined: int


def rewrite_shard(job: ShardJob, staging: Staging, log: RepairLog, meter: Meter) -> Rewritten:
    # Bytes that do not inflate can be kept only in the file as it was.
    if not job.is_kept or (job.scan.harms and job.scan.compression != "none"):
        staging.copy(job.shard.path, job.quarantine("original"))
        log.add("keep_original" if job.is_kept else "drop_file", job.name, quarantine=job.quarantine("original"))
    if not job.is_kept:
        return Rewritten(job, 0, 0, 0)
    if job.compression != job.scan.compression:
        log.add("inflate", job.name)
    with ExitStack() as files, storage.open_file(job.shard.path) as source:
        writer = _Writer(job, staging, files, log, meter)
        scan = Walk(source, writer.scanner, writer, max_damage=0).whole()
        writer.finish()
    if (scan.records, scan.end, scan.harms) != (job.scan.records, job.scan.end, job.scan.harms):
        raise AuditError(f"cannot repair: {job.shard.path} changed while it was read")
    quarantined = writer.dropped + scan.corrupt_records
    return Rewritten(job, scan.records, scan.tally.bad_records - writer.dropped, quarantined)


class _Writer(MeteredListener):
    def __init__(self, job: ShardJob, staging: Staging, files: ExitStack, log: RepairLog, meter: Meter) -> None:
        super().__init__(meter)
        self.scanner = new_scanner(chosen_scanner(), job.spec)
        self.dropped = 0
        self._job, self._staging, self._files, self._log = job, staging, files, log
        self._lines = ChangeLines(job)
        self._copy = files.enter_context(staging.create(job.unfinished_name))
        self._deflater = None if job.compression == "none" else zlib.compressobj(wbits=WINDOW_BITS[job.compression])
        self._quarantines: Dict[str, BinaryIO] = {}

    def on_records(self, first_record: int, count: int, records: memoryview) -> None:
        kept, dropped, changes = self.scanner.take_output()
        self._copy.write(self._deflater.compress(kept) if self._deflater else kept)
        numbers = array("q", changes)
        whats = numbers[::_ROW]
        del numbers[::_ROW]
        self._log.write(self._lines.format(whats, numbers))
        if dropped:
            self._quarantine("records").write(dropped)
            drops = sum(what < 0 for what in whats)
            self.dropped += drops
            self._spend(drops)

    def on_skipped(self, junk: memoryview) -> None:
        self._quarantine("damaged").write(junk)

    def on_damage(self, damage: Damage) -> None:
        if damage.size:
            place = {"record": damage.record, "offset": damage.offset, "bytes": damage.size}
            quarantine = self._job.quarantine("damaged")
            self._log.add("drop_damage", self._job.name, kinds=[damage.harm.kind], quarantine=quarantine, **place)
        self._spend(damage.harm.kind == "corrupt_record" and damage.record is not None)

    def finish(self) -> None:
        if self._deflater:
            self._copy.write(self._deflater.flush())

    def _spend(self, records: int) -> None:
        if self._job.budget:
            self._job.budget.spend(records)

    def _quarantine(self, content: str) -> BinaryIO:
        if content not in self._quarantines:
            self._quarantines[content] = self._files.enter_context(self._staging.create(self._job.quarantine(content)))
        return self._quarantines[content]
