"""Rewrites a record without its bad ids. native/mend.c describes the rows of changes."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from t2t_guard.auditor.checks.ids import fault_of
from t2t_guard.auditor.formats.tfrecord.fallback.example import INTEGERS, decode_integers, open_values, top_level_fields
from t2t_guard.auditor.formats.tfrecord.fallback.wire import TAG_1, TAG_2, Reader, encode_field, encode_varint
from t2t_guard.auditor.formats.tfrecord.framing import frame
from t2t_guard.auditor.results.tally import Fault, Group, MendMode, ScanRule, ScanSpec
from t2t_guard.rules import EOS_ID, PAD_ID

FIXED_PADDING, MAPPED_TO_UNKNOWN = 0, 1


class BadSequence(NamedTuple):
    rule: ScanRule
    ids: List[int]
    bad: Dict[int, Group]

    @property
    def padding(self) -> List[int]:
        return [position for position, group in self.bad.items() if fault_of(group) is Fault.PADDING_LEAK]

    @property
    def can_be_mended(self) -> bool:
        content = len(self.ids) - len(self.padding) - (self.ids[-1] == EOS_ID)
        return self.rule.may_mend and len(self.ids) > 1 and content > 0


Change = Tuple[int, int, int]  # What, the first position, how many ids.


def mend_record(payload: bytes, sequences: Dict[int, BadSequence], spec: ScanSpec) -> Tuple[bytes, List[Change]]:
    """`sequences` is keyed by where each one's value starts in the payload."""
    fields = []
    changes: List[Change] = []
    for tag, body, where in top_level_fields(Reader(payload, 0, len(payload), set())):
        if body is None or tag not in (TAG_1, TAG_2):
            fields.append(payload[where])
            continue
        entries = []
        while body:
            start = body.at
            name, value = body.entry()
            sequence = sequences.get(value.at)
            if sequence is None:
                entries.append(payload[start : body.at])
                continue
            ids = _mended_ids(sequence, spec)
            encoded = b"".join(_steps(value, ids)) if tag == TAG_2 else _feature(ids)
            entries.append(encode_field(TAG_1, encode_field(TAG_1, name) + encode_field(TAG_2, encoded)))
            changes += _changes(sequence, spec)
        fields.append(encode_field(tag, b"".join(entries)))
    return frame(b"".join(fields)), changes


def _mended_ids(sequence: BadSequence, spec: ScanSpec) -> List[Optional[int]]:
    """None stands for a stripped id."""
    ids: List[Optional[int]] = list(sequence.ids)
    padding = set(sequence.padding)
    for position in sequence.bad:
        ids[position] = spec.unknown_id
    for position in padding:
        ids[position] = None if spec.mend is MendMode.STRIP else PAD_ID
    last = len(ids) - 1
    if spec.mend is MendMode.PAD and sequence.ids[last] == EOS_ID:
        front = last
        while front - 1 in padding:
            front -= 1
        if front < last:
            ids[front], ids[last] = EOS_ID, PAD_ID
    return ids


def _feature(ids: List[Optional[int]]) -> bytes:
    packed = b"".join(encode_varint(value) for value in ids if value is not None)
    return encode_field(INTEGERS, encode_field(TAG_1, packed))


def _steps(steps: Reader, ids: List[Optional[int]]) -> Iterator[bytes]:
    position = 0
    while steps:
        start = steps.at
        size = len(decode_integers(open_values(steps.field(TAG_1), in_lists=False).runs))
        step = ids[position : position + size]
        position += size
        if not size:
            yield steps.data[start : steps.at]
        elif any(value is not None for value in step):
            yield encode_field(TAG_1, _feature(step))


def _changes(sequence: BadSequence, spec: ScanSpec) -> Iterator[Change]:
    padding = sequence.padding
    mapped = sorted(set(sequence.bad) - set(padding))
    for action, positions in ((FIXED_PADDING, padding), (MAPPED_TO_UNKNOWN, mapped)):
        if positions:
            yield 2 * spec.rules.index(sequence.rule) + action, positions[0], len(positions)
