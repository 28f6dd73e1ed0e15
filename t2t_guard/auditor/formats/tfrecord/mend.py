"""Mends or drops the bad records that a scanner has left as they were."""

import struct
from array import array
from typing import Any, Dict, Iterator, List, Optional, Tuple

from t2t_guard.auditor.checks.mend import STRIPPED, is_mendable, mend
from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.engine import Scanner
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, frame
from t2t_guard.auditor.formats.tfrecord.values import UsualEntry, decode_values, encode_values, usual_entries
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, Reader, encode_field
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.formatting import feature_name

_Mended = Optional[Tuple[bytes, List[Tuple[int, int, int]]]]
_KIND_OF = {int: example.INTEGERS, float: example.FLOATS, bytes: example.BYTES}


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


def mend_example(payload: bytes, spec: ScanSpec) -> _Mended:
    """The new payload and its changes, or None. What does not change keeps its bytes."""
    usual = usual_entries(payload)
    if usual:
        return _mend_usual(payload, usual, spec)
    entries = sorted(example.parse_example(payload, set()).items(), key=lambda item: item[1].value.at)
    ruled = [(feature_name(name), entry.value, in_lists) for (name, in_lists), entry in entries]
    ruled = [item for item in ruled if spec.rule_for(item[0])]
    values = {name: example.open_values(value, in_lists) for name, value, in_lists in ruled}
    # With one name both in a SequenceExample's context and in its lists, nothing says what runs beside what.
    mended = len(values) == len(ruled) and mend({name: decode_values(one) for name, one in values.items()}, spec)
    if not mended:
        return None
    changed = {value.at: name for name, value, _ in ruled if name in mended.features}
    fields = []
    for tag, body, where in example.top_level_fields(Reader(payload, 0, len(payload), set())):
        if body is None or tag not in (TAG_1, TAG_2):
            fields.append(payload[where])
            continue
        parts = []
        while body:
            start = body.at
            stored, value = body.entry()
            if value.at not in changed:
                parts.append(payload[start : body.at])
                continue
            kind, new = values[changed[value.at]].kind, mended.features[changed[value.at]]
            encoded = b"".join(_steps(value, kind, new)) if tag == TAG_2 else _feature(kind, new)
            parts.append(_entry(stored, encoded))
        fields.append(encode_field(tag, b"".join(parts)))
    return b"".join(fields), mended.changes


def _mend_usual(payload: bytes, entries: Dict[str, UsualEntry], spec: ScanSpec) -> _Mended:
    ruled = {rule.name for rule in spec.rules}
    mended = mend({name: entry.values for name, entry in entries.items() if name in ruled}, spec)
    if not mended:
        return None
    parts = [
        _entry(stored, _feature(_KIND_OF[type(old[0])], mended.features[name]))
        if name in mended.features
        else payload[start:end]
        for name, (stored, old, start, end) in entries.items()
    ]
    return encode_field(TAG_1, b"".join(parts)), mended.changes


def _entry(name: bytes, value: bytes) -> bytes:
    return encode_field(TAG_1, encode_field(TAG_1, name) + encode_field(TAG_2, value))


def _feature(kind: int, values: List[Any]) -> bytes:
    return encode_values(kind, [value for value in values if value is not STRIPPED])


def _steps(steps: Reader, kind: int, values: List[Any]) -> Iterator[bytes]:
    position = 0
    while steps:
        start = steps.at
        size = len(decode_values(example.open_values(steps.field(TAG_1), in_lists=False)))
        step = values[position : position + size]
        position += size
        if not size:
            yield steps.data[start : steps.at]
        elif any(value is not STRIPPED for value in step):
            yield encode_field(TAG_1, _feature(kind, step))
