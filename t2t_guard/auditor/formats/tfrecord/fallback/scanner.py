"""The fallback's side of the interface in ../engine.py."""

import struct
from array import array
from typing import Any, List, Optional, Set, Tuple

from t2t_guard.auditor.checks.counter import RecordCounter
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
_unpack_checksum = struct.Struct("<I").unpack_from
_RECORD_NOTES = (faults.EMPTY_RECORD, faults.VALUE_FIRST, faults.LONG_LENGTH, faults.STRAY_BYTES)


class FallbackScanner:
    find_header = staticmethod(frames.find_header)

    def __init__(self, spec: ScanSpec, packings: Packings) -> None:
        self._spec, self._counter, self.packings = spec, RecordCounter(spec), packings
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

    def frame(self, payloads: Tuple[bytes, ...]) -> bytes:
        return b"".join(map(frame, payloads))

    def take_output(self) -> Tuple[bytes, bytes, bytes]:
        output = bytes(self._records), b"", self._left.tobytes()
        self._records, self._left = bytearray(), array("q")
        return output

    def _check_block(self, block: bytes, offsets: List[int], first_record: int, offset: int) -> None:
        unchecked: Any = range(len(offsets) - 1)
        step, drawn = self._spec.sample_step, set()
        if self._spec.histograms:  # As in native/framing.h.
            drawn = {index for index in unchecked if not _unpack_checksum(block, offsets[index + 1] - 4)[0] % step}
        if offsets[-1] >= _BULK_PAYS_FROM and len(drawn) < len(unchecked):
            counted = bulk.count_ordinary(block, offsets, self._feature, self.packings, list(drawn), self._spec.checks)
            unchecked = (~counted).nonzero()[0].tolist()
        for index in unchecked:
            start, end = offsets[index : index + 2]
            self._counter.begin_record(first_record + index, offset + start, step if index in drawn else 0)
            notes = self._check_record(block[start + HEADER_BYTES : end - 4])
            errors = self._counter.end_record(*(note for note in _RECORD_NOTES if note in notes))
            if errors and self._spec.repair_mode:
                self._left.extend(
                    (first_record + index, offset + start, errors, len(self._records) + start, end - start)
                )
        if self._spec.repair_mode:
            self._records += block[: offsets[-1]]

    def _feature(self, name: bytes, in_lists: bool = False) -> Optional[FeatureTotals]:
        if len(name) > MAX_NAME_BYTES and all(rule.name != feature_name(name) for rule in self._spec.rules):
            self._counter.features_overflowed = True
            return None
        feature = self._counter.feature(feature_name(name), in_lists)
        if feature:
            feature.sample_step = self._spec.sample_step
        return feature

    def _check_record(self, payload: bytes) -> Set[Fault]:
        notes: Set[Fault] = set()
        try:
            entries = example.parse_example(payload, notes)
        except example.Unparsable as error:
            self._counter.report(error.fault)
            return set()
        for (name, in_lists), entry in entries.items():
            feature = self._feature(name, in_lists)
            if feature:
                values, packing = example.open_values(entry.value, in_lists), self.packings.get(feature.name)
                is_packed = packing and not in_lists and _is_packed(values, packing)
                ids = _unpacked(values, packing) if packing and is_packed else None
                if is_packed and ids is None:
                    feature.bytes_records += 1
                    values = example.Values(example.NO_KIND, faults.NOT_PACKED if feature.rule else None)
                for fault in filter(None, (entry.duplicate, None if is_utf8(name) else faults.BAD_NAME, values.fault)):
                    self._counter.report(fault, feature.name)
                if ids is None:
                    self._check_values(feature, values)
                else:
                    self._counter.check_ids(feature, ids)
        return notes

    def _check_values(self, feature: FeatureTotals, values: example.Values) -> None:
        report, holds_ids = self._counter.report, feature.rule and feature.rule.holds_ids
        if values.kind == example.INTEGERS:
            try:
                self._counter.check_ids(feature, example.decode_integers(values.runs))
            except example.Unparsable as error:
                is_unused = error.fault is faults.BAD_VARINT and not holds_ids
                report(faults.BAD_OTHER_VARINT if is_unused else error.fault, feature.name)
        elif values.kind == example.FLOATS:
            feature.float_records += 1
            if holds_ids:
                report(faults.FLOAT_IDS, feature.name)
        elif values.kind == example.BYTES:
            feature.bytes_records += 1
            if feature.rule and feature.rule.bytes_are_wrong:
                report(faults.BYTES_AMONG_IDS, feature.name)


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
