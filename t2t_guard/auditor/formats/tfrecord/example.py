"""Parses an Example or a SequenceExample as TensorFlow's fast parser does."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from t2t_guard.auditor.formats.tfrecord import faults
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, TAG_3, TAG_FIXED32_1, TAG_VARINT_1, Reader
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.protobuf import Malformed

NO_KIND, BYTES, FLOATS, INTEGERS = 0, TAG_1, TAG_2, TAG_3  # The tags of Feature's oneof.

FeatureKey = Tuple[bytes, bool]  # Its name, and whether it is among a SequenceExample's lists.


class Unparsable(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Entry(NamedTuple):
    value: Reader
    duplicate: Optional[Fault]


class Run(NamedTuple):
    values: Reader
    tagged: bool  # Each value follows a tag of its own.


class Values(NamedTuple):
    kind: int  # NO_KIND also when TensorFlow raises.
    fault: Optional[Fault] = None
    runs: Tuple[Run, ...] = ()  # One for a Feature, and one a step for a FeatureList.


def parse_example(payload: bytes, notes: Set[Fault]) -> Dict[FeatureKey, Entry]:
    """The last entry of each name, in order of first appearance. Raises Unparsable."""
    entries: Dict[FeatureKey, Entry] = {}
    has_unknown_fields = False
    for tag, body, _ in top_level_fields(Reader(payload, 0, len(payload), notes)):
        if body is None or tag not in (TAG_1, TAG_2):
            has_unknown_fields = True
            if tag < 8 or (body is not None and body.overran):
                notes.add(faults.STRAY_BYTES)
            continue
        try:
            while body:
                name, value = body.entry()
                key = (name, tag == TAG_2)
                entries[key] = Entry(value, _duplicate(entries.get(key), value, in_lists=key[1]))
        except Malformed:
            is_other_message = has_unknown_fields and not entries
            raise Unparsable(faults.NOT_EXAMPLE if is_other_message else faults.BAD_ENTRY) from None
    if has_unknown_fields and not entries:
        raise Unparsable(faults.NOT_EXAMPLE)
    if faults.VALUE_FIRST in notes and any(in_lists for _, in_lists in entries):
        raise Unparsable(faults.BAD_ENTRY)
    if not entries:
        notes.add(faults.EMPTY_RECORD)
    return entries


def top_level_fields(payload: Reader) -> Iterator[Tuple[int, Optional[Reader], slice]]:
    """Each field's tag, its body if it is delimited, and where it lies."""
    while payload:
        start = payload.at
        try:
            tag = payload.varint() & 0xFFFFFFFF
            if tag in (TAG_1, TAG_2) and payload.at - start > 1:
                raise Unparsable(faults.HIDDEN_FEATURES)
            body = payload.skip_value(tag)
        except Malformed:
            raise Unparsable(faults.NOT_EXAMPLE) from None
        if tag in (TAG_1, TAG_2) and body is not None and body.overran:
            raise Unparsable(faults.NOT_EXAMPLE)
        yield tag, body, slice(start, payload.at)


def _duplicate(earlier: Optional[Entry], value: Reader, in_lists: bool) -> Optional[Fault]:
    if earlier is None:
        return None
    had_kind = len(earlier.value) > 0 or earlier.duplicate is faults.AMBIGUOUS_DUPLICATE
    return faults.AMBIGUOUS_DUPLICATE if had_kind and not value and not in_lists else faults.DUPLICATE


def open_values(value: Reader, in_lists: bool) -> Values:
    try:
        return _open_steps(value.copy()) if in_lists else _open_list(value.copy(), is_step=False)
    except Malformed:
        return Values(NO_KIND, faults.BAD_LIST)


def _open_steps(steps: Reader) -> Values:
    kind = NO_KIND
    runs: List[Run] = []
    while steps:
        step = _open_list(steps.field(TAG_1), is_step=True)
        if NO_KIND not in (kind, step.kind) and kind != step.kind:
            return Values(NO_KIND, faults.MIXED_STEPS)
        kind = kind or step.kind
        runs += step.runs
    return Values(kind, None, tuple(runs))


def _open_list(feature: Reader, is_step: bool) -> Values:
    if not feature:
        return Values(NO_KIND)
    kind = next((tag for tag in (INTEGERS, BYTES, FLOATS) if feature.take_tag(tag)), None)
    if kind is None:
        raise Malformed
    body = feature.body()
    bad_length = body.overran
    if kind != BYTES and body.take_tag(TAG_1):
        run = Run(body.body(), tagged=False)
        bad_length |= run.values.overran or (kind == FLOATS and len(run.values) % 4 != 0)
    else:
        run = Run(body.copy(), tagged=True)
        _pass_tagged_values(body, kind)
    if is_step and (bad_length or body or feature):  # That parser raises on what the other ignores.
        raise Malformed
    if bad_length:
        return Values(kind, faults.BAD_LENGTH, (run,))
    return Values(kind, _ignored(body, kind, inside_list=True) or _ignored(feature, kind, False), (run,))


def _pass_tagged_values(body: Reader, kind: int) -> None:
    while body:
        if kind == BYTES:
            body.field(TAG_1)
        elif kind == INTEGERS:
            body.skip(len(body))  # decode_integers judges these.
        elif body.take_tag(TAG_FIXED32_1):
            body.skip(4)
        else:
            raise Malformed


def _ignored(rest: Reader, kind: int, inside_list: bool) -> Optional[Fault]:
    """TensorFlow ignores all after the first list, or after its first packed run; protobuf does not."""
    while rest:
        try:
            tag = rest.varint()
            if tag < 8:
                raise Malformed
            body = rest.skip_value(tag)
        except Malformed:
            return faults.BAD_LENGTH
        if body is not None and body.overran:
            return faults.BAD_LENGTH
        if inside_list:
            is_lost = tag == (TAG_FIXED32_1 if kind == FLOATS else TAG_VARINT_1) or (tag == TAG_1 and bool(body))
        else:
            is_lost = tag in (BYTES, FLOATS, INTEGERS) and (tag != kind or bool(body))
        if is_lost:
            return faults.LOST_VALUES
    return None


def decode_integers(runs: Tuple[Run, ...]) -> List[int]:
    """Raises Unparsable."""
    integers = []
    for run in runs:
        values = run.values.copy()
        while values.at < values.end:
            if run.tagged and not values.take_tag(TAG_VARINT_1):
                raise Unparsable(faults.BAD_LIST)
            try:
                integers.append(values.int64())
            except Malformed:
                raise Unparsable(faults.BAD_VARINT) from None
    return integers
