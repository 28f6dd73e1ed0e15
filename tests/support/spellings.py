"""Ways to spell one record, each with the auditor's answer and what TensorFlow's parser does."""

import struct
from typing import NamedTuple, Optional

from tests.support import tfr
from tests.support.tfr import Feature, Spelling, delimited, entry, example, feature, sequence_example, varint

IDS = [1, 2, 300]
BOUND = 1000
RAISES = "raises"
CLEAN, UNPARSABLE, UNUSUAL, WRONG_KIND = None, "unparsable_record", "unusual_encoding", "wrong_kind"


class Case(NamedTuple):
    payload: bytes
    kind: Optional[str]
    tensorflow: object  # The values that it reads from `inputs`, or RAISES; None where its parsers differ.
    counted: object = None  # The values that the auditor counts, where they are not those.


def packed(*values):
    return delimited(1, b"".join(map(varint, values)))


def with_entries(*entries):
    return delimited(1, b"".join(entries))


def with_value(value, name="inputs"):
    return with_entries(entry(name, value))


def spelled(**choices):
    return example({"inputs": IDS}, Spelling(**choices))


def floats_spelled(**choices):
    return example({"inputs": IDS, "weights": [1.0, 2.0, 3.0]}, Spelling(**choices))


def beside_ids(value):
    return with_entries(entry("inputs", feature(IDS)), entry("other", value))


def other_floats(**choices):
    return beside_ids(feature([1.0, 2.0, 3.0], Spelling(**choices)))


USUAL = spelled()
KEY, VALUE = delimited(1, b"inputs"), delimited(2, feature(IDS))
UNKNOWN = tfr.tag(15, tfr.VARINT) + b"\x01"
TWO_RUNS = ((True, 2), (True, None))
PACKED_THEN_NOT, UNPACKED_THEN_PACKED = ((True, 2), (False, None)), ((False, 1), (True, None))

EXAMPLES = {
    "packed": Case(floats_spelled(), CLEAN, IDS),
    "unpacked": Case(floats_spelled(runs=((False, None),)), CLEAN, IDS),
    "two packed runs": Case(spelled(runs=TWO_RUNS), UNPARSABLE, [1, 2]),
    "two packed runs of floats": Case(other_floats(runs=TWO_RUNS), UNPARSABLE, IDS),
    "empty run first": Case(spelled(empty_run=True), UNPARSABLE, []),
    "empty run last": Case(with_value(delimited(3, packed(*IDS) + packed())), CLEAN, IDS),
    "packed then unpacked": Case(spelled(runs=PACKED_THEN_NOT), UNPARSABLE, [1, 2]),
    "packed then unpacked floats": Case(other_floats(runs=PACKED_THEN_NOT), UNPARSABLE, IDS),
    "unpacked then packed": Case(spelled(runs=UNPACKED_THEN_PACKED), UNPARSABLE, RAISES),
    "unpacked then packed floats": Case(other_floats(runs=UNPACKED_THEN_PACKED), UNPARSABLE, IDS),
    "list repeated": Case(spelled(split_kind=True), UNPARSABLE, [1]),
    "integers then floats": Case(with_value(feature(IDS) + feature([1.0])), UNPARSABLE, IDS),
    "value before key": Case(spelled(value_first=True), UNUSUAL, None, IDS),
    "entry without key": Case(with_entries(delimited(1, VALUE)), UNPARSABLE, RAISES),
    "entry without value": Case(with_entries(delimited(1, KEY)), UNPARSABLE, RAISES),
    "entry with two keys": Case(with_entries(delimited(1, KEY + KEY + VALUE)), UNPARSABLE, RAISES),
    "entry with two values": Case(with_entries(delimited(1, KEY + VALUE + VALUE)), UNPARSABLE, RAISES),
    "empty name": Case(example({"inputs": IDS, "": [5]}), CLEAN, IDS),
    "duplicate name": Case(example([("inputs", [-1]), ("inputs", IDS)]), UNUSUAL, IDS),
    "duplicate of another kind": Case(example([("inputs", [1.0]), ("inputs", IDS)]), UNUSUAL, IDS),
    "duplicate without kind": Case(example([("inputs", IDS), ("inputs", Feature(None))]), UNPARSABLE, None, []),
    "joined with other names": Case(USUAL + example({"other": [4]}), CLEAN, IDS),
    "joined with same names": Case(example({"inputs": [4]}) + USUAL, UNUSUAL, IDS),
    "unknown varint": Case(spelled(unknown_in=["example"], unknown_first=True), CLEAN, IDS),
    "unknown fixed": Case(USUAL + tfr.tag(9, tfr.FIXED64) + bytes(8) + tfr.tag(9, tfr.FIXED32) + bytes(4), CLEAN, IDS),
    "unknown delimited": Case(USUAL + delimited(9, b"abc"), CLEAN, IDS),
    "unknown group": Case(USUAL + tfr.tag(9, tfr.GROUP_START) + tfr.tag(9, tfr.GROUP_END), UNPARSABLE, RAISES),
    "unknown in features": Case(spelled(unknown_in=["features"]), UNPARSABLE, RAISES),
    "unknown in entry": Case(spelled(unknown_in=["entry"]), UNPARSABLE, RAISES),
    "unknown after list": Case(spelled(unknown_in=["feature"]), CLEAN, IDS),
    "unknown before list": Case(spelled(unknown_in=["feature"], unknown_first=True), UNPARSABLE, RAISES),
    "unknown after run": Case(spelled(unknown_in=["list"]), CLEAN, IDS),
    "unknown first in list": Case(spelled(unknown_in=["list"], unknown_first=True), UNPARSABLE, RAISES),
    "unknown after unpacked": Case(spelled(unknown_in=["list"], runs=((False, None),)), UNPARSABLE, RAISES),
    "unknown after bytes": Case(beside_ids(delimited(1, delimited(1, b"a") + UNKNOWN)), UNPARSABLE, IDS),
    "no kind": Case(example({"inputs": Feature(None)}), CLEAN, []),
    "empty list": Case(example({"inputs": []}), CLEAN, []),
    "empty list of floats": Case(example({"inputs": Feature("float")}), WRONG_KIND, RAISES),
    "empty record": Case(b"", UNUSUAL, []),
    "values of ten bytes": Case(spelled(value_width=10), CLEAN, IDS),
    "values of three bytes": Case(spelled(value_width=3), CLEAN, IDS),
    "value of eleven bytes": Case(with_value(delimited(3, delimited(1, varint(1, 11)))), UNPARSABLE, RAISES),
    "tenth byte above one": Case(with_value(delimited(3, delimited(1, b"\x85" + b"\x80" * 8 + b"\x02"))), CLEAN, [5]),
    "lengths of five bytes": Case(spelled(length_width=5), CLEAN, IDS),
    "lengths of six bytes": Case(spelled(length_width=6), UNUSUAL, IDS),
    "lengths of ten bytes": Case(spelled(length_width=10), UNUSUAL, IDS),
    "padded features tag": Case(b"\x8a\x00" + USUAL[1:], UNPARSABLE, []),
    "padded entry tags": Case(with_entries(entry("inputs", feature(IDS), Spelling(tag_width=2))), UNPARSABLE, RAISES),
    "minus one": Case(example({"inputs": [5, 2**64 - 1, 7]}), "negative_id", [5, -1, 7]),
    "minus one as uint32": Case(example({"inputs": [2**32 - 1]}), "id_too_large", [2**32 - 1]),
    "beyond int32": Case(example({"inputs": [2**31, 2**63 - 1]}), "id_too_large", [2**31, 2**63 - 1]),
    "zero as int32": Case(example({"inputs": [-(2**63)]}), "negative_id", [-(2**63)]),
    "cut varint": Case(with_value(delimited(3, delimited(1, b"\x01\x80"))), UNPARSABLE, RAISES),
    "cut varint elsewhere": Case(beside_ids(delimited(3, delimited(1, b"\x01\x80"))), UNUSUAL, IDS),
    "run overruns list": Case(with_value(delimited(3, b"\x0a\x09\x01\x02")), UNPARSABLE, [1, 2]),
    "floats with remainder": Case(beside_ids(delimited(2, delimited(1, bytes(6)))), UNPARSABLE, IDS),
    "unknown overruns record": Case(USUAL + tfr.tag(9, tfr.DELIMITED) + b"\x09ab", UNUSUAL, IDS),
    "two NULs after": Case(USUAL + bytes(2), UNUSUAL, IDS),
    "one NUL after": Case(USUAL + bytes(1), UNPARSABLE, RAISES),
    "newline after": Case(USUAL + b"\n", UNPARSABLE, RAISES),
    "name not UTF-8": Case(example({"inputs": IDS, b"caf\xe9": [1]}), UNUSUAL, IDS),
    "ids as floats": Case(example({"inputs": [1.0, 2.0]}), WRONG_KIND, RAISES),
    "ids as bytes among integers": Case(example({"inputs": [struct.pack("<3q", *IDS)]}), WRONG_KIND, RAISES),
    "sequence example": Case(sequence_example({}, {"inputs": [IDS]}), CLEAN, [], IDS),
    "bare tensor": Case(b"\x08\x09\x12\x04\x12\x02\x08\x03" + delimited(4, struct.pack("<3q", *IDS)), UNPARSABLE, []),
    "bare scalar tensor": Case(b"\x08\x09\x12\x00" + delimited(4, bytes(8)), UNPARSABLE, []),
    "text": Case(b"hello world", UNPARSABLE, RAISES),
    "json": Case(b'{"inputs": [1, 2, 300]}', UNPARSABLE, RAISES),
    "raw ids": Case(struct.pack("<3q", *IDS), UNPARSABLE, RAISES),
}


def steps(*values, **choices):
    return sequence_example({}, {"inputs": values}, Spelling(**choices))


# For these, `tensorflow` is what parse_sequence_example reads from the list `inputs`.
SEQUENCE_EXAMPLES = {
    "packed steps": Case(steps([1, 2], [300]), CLEAN, IDS),
    "unpacked steps": Case(steps([1, 2], [300], runs=((False, None),)), CLEAN, IDS),
    "two runs in a step": Case(steps(IDS, runs=TWO_RUNS), UNPARSABLE, RAISES),
    "list repeated in a step": Case(steps(IDS, split_kind=True), UNPARSABLE, RAISES),
    "two runs in the context": Case(example({"other": IDS}, Spelling(runs=TWO_RUNS)) + steps(IDS), UNPARSABLE, IDS),
    "value before key": Case(steps(IDS, value_first=True), UNPARSABLE, RAISES),
    "step without kind": Case(steps([1, 2], Feature(None), [300]), CLEAN, IDS),
    "steps of two kinds": Case(steps([1, 2], [3.0]), WRONG_KIND, RAISES),
    "joined with same names": Case(steps([7]) + steps(IDS), UNUSUAL, IDS),
    "plain example": Case(USUAL, CLEAN, [], IDS),
    "leak across steps": Case(steps([5], [-1], [-1], [1]), "padding_leak", [5, -1, -1, 1]),
}
