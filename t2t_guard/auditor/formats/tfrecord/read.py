"""Finds one record by its number, and decodes it."""

import struct
from typing import Any, Dict, List, Optional

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Record, Shard
from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.faults import Damage
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.errors import AuditError
from t2t_guard.formatting import feature_name, plural


class _Found(Exception):
    def __init__(self, record: bytes = b"", damage: Optional[Damage] = None) -> None:
        self.record, self.damage = record, damage


class _Finder(Listener):
    def __init__(self, wanted: int) -> None:
        super().__init__()
        self._wanted = wanted

    def on_records(self, first_record: int, count: int, records: memoryview) -> None:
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
        scanner = new_scanner(spec)
        scanner.scan(memoryview(found.record), 1, number, 0)
        return Record(decode_example(found.record[HEADER_BYTES:-4]), scanner.tally().findings)
    if scan.is_foreign:
        raise AuditError(f"{path}: {scan.tally.findings[0].fault.message}")
    if number < scan.records:
        raise AuditError(f"record {number} of {path} is over the limit on size")
    raise AuditError(f"{path} has no record {number}: it holds {plural(scan.records, 'record')}, counted from 0")


def decode_example(payload: bytes) -> Dict[str, List[Any]]:
    try:
        entries = example.parse_example(payload, set())
    except example.Unparsable:
        return {"(not an Example)": [payload]}
    features: Dict[str, List[Any]] = {}
    for (name, in_lists), entry in entries.items():
        features.setdefault(feature_name(name), []).extend(_items(example.open_values(entry.value, in_lists)))
    return features


def _items(values: example.Values) -> List[Any]:
    if values.kind == example.INTEGERS:
        try:
            return example.decode_integers(values.runs)
        except example.Unparsable:
            return []
    items: List[Any] = []
    for reader, tagged in values.runs:
        if values.kind == example.FLOATS:
            layout = "<xf" if tagged else "<f"
            whole = len(reader) - len(reader) % struct.calcsize(layout)
            items += [value for (value,) in struct.iter_unpack(layout, reader.rest()[:whole])]
        while values.kind == example.BYTES and reader:
            items.append(reader.field(TAG_1).rest())
    return items
