"""Mends or drops the bad records that a scanner has left as they were."""

import struct
from array import array
from itertools import islice
from typing import Any, Collection, Dict, Iterator, List, Optional, Tuple

import numpy as np

from t2t_guard.auditor.checks.mend.batch import mend, with_drops, worth_mending
from t2t_guard.auditor.checks.mend.edits import STRIPPED, Sequences, changes_by_row
from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.engine import Scanner
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, frame
from t2t_guard.auditor.formats.tfrecord.packing import Packings, innermost_lists, repack, unpack
from t2t_guard.auditor.formats.tfrecord.values import decode_values, encode_values, usual_entries
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, Reader
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.formatting import feature_name
from t2t_guard.protobuf import encode_field

_KIND_OF = {int: example.INTEGERS, float: example.FLOATS, bytes: example.BYTES}


def take_repaired(scanner: Scanner, spec: ScanSpec) -> Tuple[bytes, bytes, Any]:
    """The records kept, those dropped, and the rows of changes, since the last call."""
    records, done, left = scanner.take_output()
    if not left:
        return records, b"", array("q", done)
    numbers, offsets, kinds, starts, sizes = zip(*struct.iter_unpack("5q", left))
    bad, errors = [records[start : start + size] for start, size in zip(starts, sizes)], dict(enumerate(kinds))
    names = {rule.name for rule in spec.rules}
    opened = {row: _Example(bad[row][HEADER_BYTES:-4], names, scanner.packings) for row in worth_mending(errors, spec)}
    lists = {name: [opened[row].lists.get(name, []) if row in opened else [] for row in errors] for name in names}
    features = {name: Sequences.of_lists(rows) for name, rows in lists.items() if any(rows)}
    mended = mend(features, errors, spec)
    changes = changes_by_row(mended.edits, lists, features, mended.dropped)
    kept: List[Any] = []
    view, copied = memoryview(records), 0
    for row, start in enumerate(starts):
        kept += [view[copied:start], frame(opened[row].with_values(changes[row])) if row in changes else b""]
        copied = start + sizes[row]
    logged = with_drops(mended, errors, [(offsets[row], sizes[row]) for row in mended.dropped])
    logged[:, 1] = np.array(numbers)[logged[:, 1]]
    logged = np.concatenate([np.frombuffer(done, np.int64).reshape(-1, 4), logged])
    in_order = array("q", logged[np.argsort(logged[:, 1], kind="stable")].tobytes())
    return b"".join([*kept, view[copied:]]), b"".join(bad[row] for row in mended.dropped), in_order


class _Example:
    """`lists` has the innermost lists of each of `names`. What does not change keeps its bytes."""

    def __init__(self, payload: bytes, names: Collection[str], packings: Packings) -> None:
        self._payload, self._usual = payload, usual_entries(payload)
        self._name_at: Dict[int, str] = {}
        self._packings = packings
        self.lists = {name: [entry.values] for name, entry in (self._usual or {}).items() if name in names}
        for (stored, in_lists), entry in () if self._usual else example.parse_example(payload, set()).items():
            name = feature_name(stored)
            if name in self.lists:  # Both in the context and in the lists: nothing says what runs beside what.
                self.lists = {}
                break
            if name in names:
                values = example.open_values(entry.value, in_lists)
                steps = [decode_values(values._replace(runs=(run,))) for run in values.runs]
                is_flat = all(len(step) <= 1 for step in steps)
                self.lists[name] = [[value for step in steps for value in step]] if is_flat else steps
                self._name_at[entry.value.at] = name
        flat = {name: lists[0] for name, lists in self.lists.items() if name in packings and len(lists) == 1}
        self._packed = {name: values for name, values in flat.items() if values and isinstance(values[0], bytes)}
        self.lists.update({name: innermost_lists(values, packings[name]) for name, values in self._packed.items()})

    def with_values(self, new: Dict[str, List[Any]]) -> bytes:
        payload = self._payload
        new = {name: self._repacked(name, values) if name in self._packed else values for name, values in new.items()}
        if self._usual:
            parts = [
                _entry(stored, _feature(_KIND_OF[type(old[0])], new[name])) if name in new else payload[start:end]
                for name, (stored, old, start, end) in self._usual.items()
            ]
            return encode_field(TAG_1, b"".join(parts))
        fields = []
        for tag, body, where in example.top_level_fields(Reader(payload, 0, len(payload), set())):
            is_map = body is not None and tag in (TAG_1, TAG_2)
            fields.append(encode_field(tag, b"".join(self._entries(body, tag, new))) if is_map else payload[where])
        return b"".join(fields)

    def _repacked(self, name: str, ids: List[Any]) -> List[bytes]:
        packing, rest = self._packings[name], iter(ids)
        own = ((old, islice(rest, len(unpack([old], packing) or ()))) for old in self._packed[name])
        return [repack(old, [one for one in new if one is not STRIPPED], packing) for old, new in own]

    def _entries(self, body: Optional[Reader], tag: int, new: Dict[str, List[Any]]) -> Iterator[bytes]:
        while body:
            start = body.at
            stored, value = body.entry()
            name = self._name_at.get(value.at)
            if name in new:
                kind = example.open_values(value, tag == TAG_2).kind
                yield _entry(
                    stored, b"".join(_steps(value, kind, new[name])) if tag == TAG_2 else _feature(kind, new[name])
                )
            else:
                yield self._payload[start : body.at]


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
