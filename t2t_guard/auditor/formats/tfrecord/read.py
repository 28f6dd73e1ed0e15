"""Finds one record by its number, and decodes it."""

import struct
from typing import Optional

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Record, Shard
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.faults import Damage
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from t2t_guard.auditor.formats.tfrecord.values import shown_features
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural


class _Found(Exception):
    def __init__(self, record: bytes = b"", damage: Optional[Damage] = None) -> None:
        self.record, self.damage = record, damage


class _Finder(Listener):
    def __init__(self, wanted: int) -> None:
        super().__init__()
        self._wanted = wanted

    def on_records(self, first_record: int, count: int, records: memoryview, offset: int) -> None:
        if not first_record <= self._wanted < first_record + count:
            return
        start = end = 0
        for _ in range(self._wanted - first_record + 1):
            start, end = end, end + struct.unpack_from("<Q", records, end)[0] + FRAME_BYTES
        raise _Found(bytes(records[start:end]))

    def on_damage(self, damage: Damage) -> None:
        if damage.record == self._wanted:
            raise _Found(damage=damage)


def read_record(shard: Shard, number: int, spec: ScanSpec) -> Record:
    path = shard.path
    try:
        with storage.open_file(path) as raw:
            scan = Walk(raw, new_scanner(ScanSpec((), 0)), _Finder(number), 1).whole()
    except _Found as found:
        if found.damage:
            where = f"{plural(found.damage.size, 'byte')} at offset {found.damage.offset:,}"
            fault = found.damage.fault._replace(message=f"The record cannot be decoded: {where} are damaged.")
            return Record({}, (RawFinding(fault, number),))
        scanner = new_scanner(spec, packings=shard.packings)
        scanner.scan(memoryview(found.record), 1, number, 0)
        return Record(shown_features(found.record[HEADER_BYTES:-4], shard.packings), scanner.tally().findings)
    if scan.is_foreign:
        raise AuditError(f"{path}: {scan.tally.findings[0].fault.message}")
    if scan.unread and (number < scan.records or not scan.records):
        raise AuditError(f"cannot show record {number}: {path} {scan.unread}")
    raise AuditError(f"{path} has no record {number}: it holds {plural(scan.records, 'record')}, counted from 0")
