"""Mends or drops the bad records that a scanner has left as they were."""

import struct
from array import array
from typing import Any, Iterator, List, Optional, Tuple

from t2t_guard.auditor.checks.mend import is_mendable, mend
from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.engine import Scanner
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, frame
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, Reader, encode_field, encode_varint
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.formatting import feature_name


def take_repaired(scanner: Scanner, spec: ScanSpec) -> Tuple[bytes, bytes, Any]:
    """The records kept, those dropped, and the rows of changes, since the last call."""
    records, done, left = scanner.take_output()
    kept, dropped, changes = [], [], array("q")
    copied = logged = 0
    for number, offset, kinds, start, size, done_before in struct.iter_unpack("6q", left):
        kept.append(records[copied:start])
        changes.frombytes(done[logged:done_before])
        copied, logged = start + size, done_before
        record = records[start:copied]
        mended = mend_example(record[HEADER_BYTES:-4], spec) if is_mendable(kinds, spec) else None
        if mended:
            kept.append(frame(mended[0]))
        else:
            dropped.append(record)
        for what, where, how_many in mended[1] if mended else [(-kinds, offset, size)]:
            changes.extend((what, number, where, how_many))
    changes.frombytes(done[logged:])
    return b"".join([*kept, records[copied:]]), b"".join(dropped), changes


def mend_example(payload: bytes, spec: ScanSpec) -> Optional[Tuple[bytes, List[Tuple[int, int, int]]]]:
    """The new payload and its changes, or None. What does not change keeps its bytes."""
    ruled, replaced, changes = {rule.name for rule in spec.rules}, {}, []
    for (stored, in_lists), entry in sorted(example.parse_example(payload, set()).items(), key=lambda e: e[1].value.at):
        name, values = feature_name(stored), example.open_values(entry.value, in_lists)
        if name in ruled and values.kind == example.INTEGERS:
            mended = mend({name: example.decode_integers(values.runs)}, spec)
            if mended is None:
                return None
            replaced[entry.value.at] = mended.features.get(name)
            changes += mended.changes
    fields = []
    for tag, body, where in example.top_level_fields(Reader(payload, 0, len(payload), set())):
        if body is None or tag not in (TAG_1, TAG_2):
            fields.append(payload[where])
            continue
        entries = []
        while body:
            start = body.at
            stored, value = body.entry()
            ids = replaced.get(value.at)
            if ids is None:
                entries.append(payload[start : body.at])
                continue
            encoded = b"".join(_steps(value, ids)) if tag == TAG_2 else _feature(ids)
            entries.append(encode_field(TAG_1, encode_field(TAG_1, stored) + encode_field(TAG_2, encoded)))
        fields.append(encode_field(tag, b"".join(entries)))
    return b"".join(fields), changes


def _feature(ids: List[Optional[int]]) -> bytes:
    packed = b"".join(encode_varint(value) for value in ids if value is not None)
    return encode_field(example.INTEGERS, encode_field(TAG_1, packed))


def _steps(steps: Reader, ids: List[Optional[int]]) -> Iterator[bytes]:
    position = 0
    while steps:
        start = steps.at
        size = len(example.decode_integers(example.open_values(steps.field(TAG_1), in_lists=False).runs))
        step = ids[position : position + size]
        position += size
        if not size:
            yield steps.data[start : steps.at]
        elif any(value is not None for value in step):
            yield encode_field(TAG_1, _feature(step))
