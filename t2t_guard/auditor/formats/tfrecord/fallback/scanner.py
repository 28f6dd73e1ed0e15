"""The fallback's side of the interface in ../engine.py."""

from array import array
from typing import Any, Dict, List, Optional, Set, Tuple

from t2t_guard.auditor.checks.ids import bad_ids, fault_of
from t2t_guard.auditor.checks.totals import Feature
from t2t_guard.auditor.formats.tfrecord.fallback import bulk, example, frames
from t2t_guard.auditor.formats.tfrecord.fallback.mend import BadSequence, mend_record
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, payload_length
from t2t_guard.auditor.results.tally import (
    CONTEXT_RADIUS,
    ERROR_KINDS_MASK,
    MAX_NAME_BYTES,
    MAX_OTHER_FEATURES,
    RECORD_KINDS,
    Event,
    Fault,
    MendMode,
    ScanSpec,
)

_BLOCK_BYTES = 512 * 2**10
_BULK_PAYS_FROM = 2048  # Bytes of records.
_RECORD_NOTES = (Fault.EMPTY_RECORD, Fault.VALUE_FIRST, Fault.LONG_LENGTH, Fault.STRAY_BYTES)


class FallbackScanner:
    find_header = staticmethod(frames.find_header)

    def __init__(self, spec: ScanSpec) -> None:
        self._spec = spec
        self._features = {
            (rule.name, in_lists): Feature(rule.name, rule, spec.histograms)
            for rule in spec.rules
            for in_lists in (False, True)
        }
        self._max_features = len(self._features) + MAX_OTHER_FEATURES
        self._overflowed = False
        self._counts, self._bad_records = [0] * len(RECORD_KINDS), 0
        self._events: List[Event] = []
        self._events_kept = {True: 0, False: 0}  # By whether they are errors.
        self._kept, self._dropped, self._changes = bytearray(), bytearray(), array("q")
        self._record = self._offset = self._record_kinds = 0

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

    def result(self) -> Tuple[Any, ...]:
        met = [f for f in self._features.values() if f.records or f.bytes_records or f.float_records]
        return self._counts, self._bad_records, [f.plain() for f in met], self._events, self._overflowed

    def take_output(self) -> Tuple[bytes, bytes, bytes]:
        output = bytes(self._kept), bytes(self._dropped), self._changes.tobytes()
        self._kept, self._dropped, self._changes = bytearray(), bytearray(), array("q")
        return output

    def _check_block(self, block: bytes, offsets: List[int], first_record: int, offset: int) -> None:
        unchecked: Any = range(len(offsets) - 1)
        if offsets[-1] >= _BULK_PAYS_FROM and not self._spec.histograms:
            counted = bulk.count_ordinary(block, offsets, lambda name: self._feature((name, False)))
            unchecked = (~counted).nonzero()[0].tolist()
        copied = 0
        for index in unchecked:
            start, end = offsets[index : index + 2]
            self._record, self._offset = first_record + index, offset + start
            payload = block[start + HEADER_BYTES : end - 4]
            sequences = self._check_record(payload)
            if self._spec.mend and self._record_kinds & ERROR_KINDS_MASK:
                self._kept += block[copied:start]
                self._mend_or_drop(block[start:end], payload, sequences)
                copied = end
        if self._spec.mend:
            self._kept += block[copied : offsets[-1]]

    def _feature(self, key: example.FeatureKey) -> Optional[Feature]:
        if key not in self._features:
            if len(key[0]) > MAX_NAME_BYTES or len(self._features) >= self._max_features:
                self._overflowed = True
                return None
            self._features[key] = Feature(key[0], None, want_histograms=False)
        return self._features[key]

    def _check_record(self, payload: bytes) -> Dict[int, BadSequence]:
        self._record_kinds = 0
        notes: Set[Fault] = set()
        sequences = {}
        try:
            entries = example.parse_example(payload, notes)
        except example.Unparsable as error:
            self._report(error.fault)
            entries, notes = {}, set()
        for key, entry in entries.items():
            feature = self._feature(key)
            sequence = feature and self._check_feature(feature, entry, in_lists=key[1])
            if sequence:
                sequences[entry.value.at] = sequence
        for note in _RECORD_NOTES:
            if note in notes:
                self._report(note)
        if self._record_kinds:
            self._counts = [n + (self._record_kinds >> kind & 1) for kind, n in enumerate(self._counts)]
            self._bad_records += bool(self._record_kinds & ERROR_KINDS_MASK)
        return sequences

    def _check_feature(self, feature: Feature, entry: example.Entry, in_lists: bool) -> Optional[BadSequence]:
        values = example.open_values(entry.value, in_lists)
        for fault in (entry.duplicate, None if feature.name_is_utf8 else Fault.BAD_NAME, values.fault):
            if fault is not None:
                self._report(fault, feature.name)
        if values.kind == example.INTEGERS:
            return self._check_ids(feature, values)
        if values.kind == example.FLOATS:
            feature.float_records += 1
            if feature.rule:
                self._report(Fault.FLOAT_IDS, feature.name)
        elif values.kind == example.BYTES:
            feature.bytes_records += 1
            if feature.rule and feature.rule.bytes_are_wrong:
                self._report(Fault.BYTES_AMONG_IDS, feature.name)
        return None

    def _check_ids(self, feature: Feature, values: example.Values) -> Optional[BadSequence]:
        try:
            ids = example.decode_integers(values.runs)
        except example.Unparsable as error:
            is_unused = error.fault is Fault.BAD_VARINT and not feature.rule
            self._report(Fault.BAD_OTHER_VARINT if is_unused else error.fault, feature.name)
            return None
        bad = bad_ids(ids, feature.rule) if feature.rule else {}
        feature.add_sequence(ids, bad)
        first_of_kind: Dict[Fault, int] = {}
        for position, group in bad.items():
            first_of_kind.setdefault(fault_of(group), position)
        for fault, position in first_of_kind.items():
            start = max(0, position - CONTEXT_RADIUS)
            context = tuple(ids[start : position + CONTEXT_RADIUS + 1])
            self._report(fault, feature.name, position, ids[position], start, context)
        return BadSequence(feature.rule, ids, bad) if feature.rule and bad else None

    def _report(self, fault: Fault, name: Optional[bytes] = None, *bad_id: Any) -> None:
        self._record_kinds |= 1 << fault // 16
        if self._events_kept[fault.is_error] < self._spec.max_events:
            self._events_kept[fault.is_error] += 1
            self._events.append(Event(self._record, self._offset, fault, name, *bad_id))

    def _mend_or_drop(self, record: bytes, payload: bytes, sequences: Dict[int, BadSequence]) -> None:
        errors = self._record_kinds & ERROR_KINDS_MASK
        mendable = 0b001 if self._spec.unknown_id < 0 else 0b111
        can_mend = not errors & ~mendable and all(sequence.can_be_mended for sequence in sequences.values())
        if can_mend and self._spec.mend is not MendMode.DROP:
            mended, changes = mend_record(payload, sequences, self._spec)
            self._kept += mended
        else:
            self._dropped += record
            changes = [(-errors, self._offset, len(record))]
        for what, where, how_many in changes:
            self._changes.extend((what, self._record, where, how_many))
