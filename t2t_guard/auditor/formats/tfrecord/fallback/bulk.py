"""Decodes plainly written Examples a block at a time, with NumPy. All others are left to the caller."""

from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.formats.tfrecord.example import BYTES, FLOATS, INTEGERS
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from t2t_guard.auditor.formats.tfrecord.packing import Form, Packings
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2
from t2t_guard.formatting import is_utf8

Array = Any
_MAX_NAMES = 64
_SLACK = 256  # Reads that a malformed record sends past the block's end land here.
_DIGITS_KEPT = np.array([0, 2**7 - 1, 2**14 - 1, 2**21 - 1], np.int32)


class _Entries(NamedTuple):
    """One item for each entry of each record."""

    record: Array
    name_start: Array
    name_size: Array
    kind: Array
    start: Array  # Of its values.
    end: Array


def decode_ordinary(
    block: bytes, offsets: List[int], feature_named: Callable[[bytes], Optional[FeatureTotals]], packings: Packings
) -> Tuple[Array, Dict[FeatureTotals, Tuple[Array, Column]]]:
    """Which records it took; and for each feature, those of them that hold integers, and the integers.

    `offsets` holds each record's start, and the last one's end. Bytes and floats are counted here.
    """
    data = np.frombuffer(block + bytes(_SLACK), np.uint8)
    bounds = np.array(offsets)
    ordinary = np.ones(len(offsets) - 1, bool)
    entries = _walk(data, bounds[:-1] + HEADER_BYTES, bounds[1:] - (FRAME_BYTES - HEADER_BYTES), ordinary)
    columns = []
    for name, chosen in _by_name(data, entries, ordinary):
        feature = feature_named(name)
        records, kinds = entries.record[chosen], entries.kind[chosen]
        if feature is None or not is_utf8(name):
            ordinary[records] = False
            continue
        ordinary[np.flatnonzero(np.bincount(records) > 1)] = False
        packing = packings.get(feature.name)
        if packing:
            ordinary[records[kinds == FLOATS] if packing.form is Form.FLOATS else records] = False
        if feature.rule and (feature.rule.holds_ids or feature.rule.bytes_are_wrong):
            ordinary[records[kinds != INTEGERS]] = False
        chosen = chosen[kinds == INTEGERS]
        chosen = chosen[np.argsort(entries.start[chosen], kind="stable")]
        column, malformed = _decode(data, entries.start[chosen], entries.end[chosen])
        rows = entries.record[chosen]
        ordinary[rows[malformed]] = False
        columns.append((feature, records, kinds, rows, column))
    integers = {}
    for feature, records, kinds, rows, column in columns:
        kinds = kinds[ordinary[records]]
        feature.bytes_records += int(np.count_nonzero(kinds == BYTES))
        feature.float_records += int(np.count_nonzero(kinds == FLOATS))
        integers[feature] = rows[ordinary[rows]], column.rows(ordinary[rows])
    return ordinary, integers


def _field(data: Array, at: Array, limit: Array) -> Tuple[Array, Array, Array]:
    """The tag, and the body's start and end, of the delimited field at each position.

    One with a length of over three bytes gets an end past its limit.
    """
    at = np.minimum(at, limit)
    first, second, third = (data[at + i].astype(np.int64) for i in (1, 2, 3))
    has_second = first >> 7
    has_third = has_second & second >> 7
    length = first & 0x7F | has_second * (second & 0x7F) << 7 | has_third * third << 14
    start = at + 2 + has_second + has_third
    return data[at], start, np.where(length < 2**21, start + length, limit + 1)


def _walk(data: Array, starts: Array, ends: Array, ordinary: Array) -> _Entries:
    """Steps through all records at once, an entry a step."""
    tag, at, end = _field(data, starts, ends)
    ordinary &= (tag == TAG_1) & (end == ends) & (at < ends)
    records = np.flatnonzero(ordinary)
    at, ends = at[records], ends[records]
    steps = [(records[:0],) * len(_Entries._fields)]
    while len(records) and len(steps) <= _MAX_NAMES:
        tag, at, entry_end = _field(data, at, ends)
        ok = (tag == TAG_1) & (entry_end <= ends)
        tag, name_start, name_end = _field(data, at, ends)
        ok &= (tag == TAG_1) & (name_end - name_start < _SLACK)
        tag, at, end = _field(data, name_end, ends)
        ok &= (tag == TAG_2) & (end == entry_end)
        kind, at, end = _field(data, at, ends)
        ok &= end == entry_end
        is_empty = at == entry_end
        tag, at, end = _field(data, at, ends)
        ok &= is_empty | ((tag == TAG_1) & (end == entry_end))
        at = np.where(is_empty, entry_end, at)
        ends_a_varint = (at == entry_end) | (data[np.minimum(entry_end, ends) - 1] < 0x80)
        whole_floats = (entry_end - at) % 4 == 0
        ok &= (kind == BYTES) | ((kind == FLOATS) & whole_floats) | ((kind == INTEGERS) & ends_a_varint)

        ordinary[records[~ok]] = False
        steps.append(tuple(x[ok] for x in (records, name_start, name_end - name_start, kind, at, entry_end)))
        more = ok & (entry_end < ends)
        records, at, ends = records[more], entry_end[more], ends[more]
    ordinary[records] = False
    return _Entries._make(np.concatenate(column) for column in zip(*steps))


def _by_name(data: Array, entries: _Entries, ordinary: Array) -> Iterator[Tuple[bytes, Array]]:
    left = np.arange(len(entries.record))
    for _ in range(_MAX_NAMES):
        if not len(left):
            return
        start, size = entries.name_start[left[0]], entries.name_size[left[0]]
        name = data[start : start + size]
        same = entries.name_size[left] == size
        same[same] = (data[entries.name_start[left[same], None] + np.arange(size)] == name).all(axis=1)
        yield name.tobytes(), left[same]
        left = left[~same]
    ordinary[entries.record[left]] = False


def _decode(data: Array, starts: Array, ends: Array) -> Tuple[Column, Array]:
    """The ids of packed runs, and which runs hold a bad varint."""
    edges = np.stack([starts, ends], axis=1).ravel()
    inside = np.repeat(np.arange(len(edges) + 1) % 2 == 1, np.diff(edges, prepend=0, append=len(data)))
    inside[-4:] = True  # So that a word can be read at the last id.
    packed = data[inside]
    stops = np.flatnonzero(packed[:-4] < 0x80) + 1
    sizes = np.diff(stops, prepend=0)
    firsts = stops - sizes
    words = np.ndarray(len(packed) - 3, "<i4", packed, strides=(1,)).take(firsts)
    ids = (words & 0x7F | words >> 1 & 0x3F80 | words >> 2 & 0x1FC000) & _DIGITS_KEPT.take(sizes, mode="clip")

    long = firsts[:0]
    if len(ids) and sizes.max() > 3:
        ids, long = ids.astype(np.int64), np.flatnonzero(sizes > 3)
        for index in range(3, 10):
            long = long[sizes[long] > index]
            ids[long] |= (packed[firsts[long] + index] & 0x7F).astype(np.int64) << 7 * index
    offsets = np.searchsorted(stops, np.cumsum(np.append(0, ends - starts)), side="right")
    return Column(ids, offsets), np.searchsorted(offsets, long[sizes[long] > 10], side="right") - 1
