"""The fallback's side of the interface in ../engine.py."""

import struct
from array import array
from collections import defaultdict
from itertools import chain
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set, Tuple

import numpy as np

from t2t_guard.auditor.checks.batches import BatchCounter, Faulty, check_signs
from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.formats.tfrecord import example, faults
from t2t_guard.auditor.formats.tfrecord.fallback import bulk, frames
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, frame, payload_length
from t2t_guard.auditor.formats.tfrecord.packing import Form, Packing, Packings, unpack
from t2t_guard.auditor.formats.tfrecord.values import decode_values
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import MAX_NAME_BYTES
from t2t_guard.formatting import feature_name, is_utf8

_BLOCK_BYTES = 512 * 2**10
_BULK_PAYS_FROM = 2048  # Bytes of records.
_NO_ROWS = np.empty(0, np.intp), Column(np.empty(0, np.int64), np.zeros(1, np.intp))
_unpack_checksum = struct.Struct("<I").unpack_from
_RECORD_NOTES = (faults.EMPTY_RECORD, faults.VALUE_FIRST, faults.LONG_LENGTH, faults.STRAY_BYTES)


class FallbackScanner:
    find_header = staticmethod(frames.find_header)

    def __init__(self, spec: ScanSpec, packings: Packings) -> None:
        self._spec, self._counter, self.packings = spec, BatchCounter(spec), packings
        self._compared = {name for rule in spec.rules for name in (rule.name, rule.partner)}
        self._compared |= {name for check in spec.checks for name in check.features}
        self._records, self._left = bytearray(), array("q")
        self.tally = self._counter.tally

    def scan(self, data: memoryview, stop: int, record: int, offset: int) -> Tuple[int, int]:
        used = count = 0
        while True:
            length = payload_length(bytes(data[used : used + HEADER_BYTES]))
            if length is None or used + length + FRAME_BYTES > len(data):
                return used, count
            block = bytes(data[used : used + max(_BLOCK_BYTES, length + FRAME_BYTES)])
            offsets = frames.intact_records(block, stop - used)
            if len(offsets) == 1:
                return used, count
            self._check_block(block, offsets, record + count, offset + used)
            used += offsets[-1]
            count += len(offsets) - 1

    def scan_file(self, descriptor: int, size: int, stop: int, record: int, offset: int) -> List[Tuple[int, int]]:
        return []

    def frame(self, payloads: Tuple[bytes, ...]) -> bytes:
        return b"".join(map(frame, payloads))

    def take_output(self) -> Tuple[bytes, bytes, bytes]:
        output = bytes(self._records), b"", self._left.tobytes()
        self._records, self._left = bytearray(), array("q")
        return output

    def _check_block(self, block: bytes, offsets: List[int], first: int, offset: int) -> None:
        rows, odd = len(offsets) - 1, _OddRecords(self._feature, self.packings)
        is_ordinary = np.zeros(rows, bool)
        decoded: Dict[FeatureTotals, Tuple[Any, Column]] = {}
        if offsets[-1] >= _BULK_PAYS_FROM:
            is_ordinary, decoded = bulk.decode_ordinary(block, offsets, self._feature, self.packings)

        def payload(row: int) -> bytes:
            return block[offsets[row] + HEADER_BYTES : offsets[row + 1] - 4]

        def features_of(row: int) -> List[Optional[FeatureTotals]]:
            return [self._feature(*key) for key in example.parse_example(payload(row), set())]

        for row in np.flatnonzero(~is_ordinary).tolist():
            odd.add(row, payload(row))
        columns = {
            one: _column(rows, decoded.get(one, _NO_ROWS), odd.ids.get(one, {}), one.name in self._compared)
            for one in {**decoded, **odd.ids}
        }
        if self._spec.finder:
            self._spec.finder.add_columns(first, rows, _by_name(columns, self._spec.finder.search.features))
        is_drawn = None
        if self._spec.histograms:  # As in native/framing.h.
            checksums = np.array([_unpack_checksum(block, end - 4)[0] for end in offsets[1:]])
            is_drawn = checksums % self._spec.sample_step == 0
        in_values = [*odd.faulty, *self._counter.check_values(columns, is_drawn)]
        stages = in_values, check_signs(first, columns), self._counter.check_rows(first, columns), odd.notes
        errors = self._counter.count(first, stages, offset + np.array(offsets), features_of)
        if self._spec.repair_mode:
            for row, kinds in errors.items():
                start, end = offsets[row : row + 2]
                self._left.extend((first + row, offset + start, kinds, len(self._records) + start, end - start))
            self._records += block[: offsets[-1]]

    def _feature(self, name: bytes, in_lists: bool = False) -> Optional[FeatureTotals]:
        if len(name) > MAX_NAME_BYTES and not self._spec.rule_for(feature_name(name)):
            self._counter.features_overflowed = True
            return None
        return self._counter.feature(feature_name(name), in_lists)


def _column(size: int, decoded: Tuple[Any, Column], odd: Dict[int, List[int]], is_compared: bool) -> Column:
    """Joins the ordinary records' ids and the others'. Rows without any stay only if `is_compared` with a rule."""
    rows, ordinary = decoded
    if len(rows) == size:
        return ordinary
    lengths, is_odd = np.full(size, -1), np.zeros(size, bool)
    lengths[rows] = ordinary.lengths()
    lengths[list(odd)], is_odd[list(odd)] = list(map(len, odd.values())), True
    is_odd = np.repeat(is_odd, lengths.clip(0))
    values = np.empty(len(is_odd), np.int64)
    values[~is_odd], values[is_odd] = ordinary.values, list(chain.from_iterable(odd.values()))
    lengths = lengths if is_compared else lengths[lengths >= 0]
    absent = dict.fromkeys(np.flatnonzero(lengths < 0).tolist(), Other.ABSENT)
    return Column(values, np.append(0, np.cumsum(lengths.clip(0))), absent)


def _by_name(columns: Dict[FeatureTotals, Column], names: Sequence[str]) -> Dict[str, Column]:
    """A SequenceExample may use one name twice. The ids of its context then come first."""
    joined: Dict[str, Column] = {}
    for feature in sorted((one for one in columns if one.name in names), key=lambda one: bool(one.key)):
        first, later = joined.setdefault(feature.name, columns[feature]), columns[feature]
        if first is not later:
            places = np.repeat(first.offsets[1:], np.diff(later.offsets))
            joined[feature.name] = Column(np.insert(first.values, places, later.values), first.offsets + later.offsets)
    return joined


class _OddRecords:
    """Parses, one at a time, the records that bulk.py leaves. Bytes and floats are counted here."""

    def __init__(self, feature_named: Any, packings: Packings) -> None:
        self._feature_named, self._packings = feature_named, packings
        self.ids: Dict[FeatureTotals, Dict[int, List[int]]] = defaultdict(dict)  # By row.
        self.faulty: List[Faulty] = []
        self.notes: List[Faulty] = []  # On the spelling of whole records.

    def add(self, row: int, payload: bytes) -> None:
        notes: Set[Fault] = set()
        try:
            entries = example.parse_example(payload, notes)
        except example.Unparsable as error:
            self.faulty.append(Faulty.of(error.fault, [row]))
            return
        for (name, in_lists), entry in entries.items():
            feature = self._feature_named(name, in_lists)
            if feature:
                in_values = self._add_values(row, feature, example.open_values(entry.value, in_lists), in_lists)
                found = (entry.duplicate, None if is_utf8(name) else faults.BAD_NAME, *in_values)
                self.faulty += (Faulty.of(fault, [row], feature) for fault in found if fault)
        self.notes += (Faulty.of(note, [row]) for note in _RECORD_NOTES if note in notes)

    def _add_values(
        self, row: int, feature: FeatureTotals, values: example.Values, in_lists: bool
    ) -> Iterator[Optional[Fault]]:
        rule, packing = feature.rule, self._packings.get(feature.name)
        if packing and not in_lists and _is_packed(values, packing):
            ids = _unpacked(values, packing)
            if ids is None:
                feature.bytes_records += 1
                yield faults.NOT_PACKED if rule else None
            else:
                self.ids[feature][row] = ids
                yield values.fault
            return
        yield values.fault
        if values.kind == example.INTEGERS:
            try:
                self.ids[feature][row] = example.decode_integers(values.runs)
            except example.Unparsable as error:
                is_unused = error.fault is faults.BAD_VARINT and not (rule and rule.holds_ids)
                yield faults.BAD_OTHER_VARINT if is_unused else error.fault
        elif values.kind == example.FLOATS:
            feature.float_records += 1
            yield faults.FLOAT_IDS if rule and rule.holds_ids else None
        elif values.kind == example.BYTES:
            feature.bytes_records += 1
            yield faults.BYTES_AMONG_IDS if rule and rule.bytes_are_wrong else None


def _is_packed(values: example.Values, packing: Packing) -> bool:
    """Whether they should be. A mask may be integers or floats."""
    if packing.form is Form.FLOATS:
        return (
            values.kind == example.FLOATS and not values.fault and not (values.runs[0].tagged and values.runs[0].values)
        )
    return values.kind != example.NO_KIND


def _unpacked(values: example.Values, packing: Packing) -> Optional[List[int]]:
    kind = example.FLOATS if packing.form is Form.FLOATS else example.BYTES
    return unpack(decode_values(values), packing) if values.kind == kind else None
