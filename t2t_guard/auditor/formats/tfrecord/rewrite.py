"""Rewrites one shard: good and mended records to the copy, all else to the quarantine."""

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Destination, OnRead, Shard
from t2t_guard.auditor.formats.compression import deflater_for
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.faults import Damage
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan

_CHUNK_BYTES = 2**18  # With larger ones, malloc gives each chunk's copies back to the system, and maps them again.


def rewrite_shard(shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
    with storage.open_file(shard.path) as source:
        writer = _Writer(shard, spec, destination, on_read)
        scan = Walk(source, writer.scanner, writer, max_damage=0, chunk=_CHUNK_BYTES).whole()
    writer.finish()
    return scan


class _Writer(Listener):
    def __init__(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> None:
        super().__init__(on_read)
        self.scanner = new_scanner(spec, packings=shard.packings)
        self._spec, self._destination, self._copy = spec, destination, destination.create()
        self._deflater = deflater_for(destination.compression)

    def on_records(self, first_record: int, count: int, records: memoryview, offset: int) -> None:
        from t2t_guard.auditor.formats.tfrecord.mend import take_repaired  # It imports NumPy, which is slow.

        kept, dropped, changes = take_repaired(self.scanner, self._spec)
        self._copy.write(self._deflater.compress(kept) if self._deflater else kept)
        if dropped:
            self._destination.quarantine("records").write(dropped)
        self._destination.log_changes(changes)

    def on_skipped(self, junk: memoryview) -> None:
        self._destination.quarantine("damaged").write(junk)

    def on_damage(self, damage: Damage) -> None:
        if damage.size:
            self._destination.log_damage(damage.fault.kind, damage.record, damage.offset, damage.size)

    def finish(self) -> None:
        if self._deflater:
            self._copy.write(self._deflater.flush())
