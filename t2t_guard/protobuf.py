"""Protobuf's wire format, read within bounds and without a schema. Thrift and LevelDB use the same varints."""

from typing import Any, Dict, Iterator, List, Optional, Tuple

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5  # A tag's lowest three bits. The rest is the field's number.
MAX_VARINT_BYTES = 10
_UINT64_MAX = 2**64 - 1
_FIXED_BYTES = {FIXED64: 8, FIXED32: 4}


class Malformed(ValueError):
    """The bytes are cut short, or are not in the wire format."""


def read_varint(data: bytes, at: int, end: Optional[int] = None) -> Tuple[int, int]:
    """The uint64 at `data[at:end]`, and the position after it."""
    stop, value, shift = at + MAX_VARINT_BYTES, 0, 0
    for byte in data[at : stop if end is None or stop < end else end]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value & _UINT64_MAX, at + shift // 7
    raise Malformed


def value_span(data: bytes, tag: int, at: int, end: int) -> Tuple[int, int]:
    """Where the value that follows `tag` starts and stops, without its length if it has one."""
    wire_type = tag & 7
    if wire_type == VARINT:
        return at, read_varint(data, at, end)[1]
    if wire_type == DELIMITED:
        size, at = read_varint(data, at, end)
    elif wire_type in _FIXED_BYTES:
        size = _FIXED_BYTES[wire_type]
    else:
        raise Malformed
    if at + size > end:
        raise Malformed
    return at, at + size


def fields(data: bytes, at: int, end: int) -> Iterator[Tuple[int, int, int]]:
    """Each field of the message `data[at:end]`: its tag, and where its value starts and stops."""
    while at < end:
        tag = data[at]
        if tag & 0x87 == DELIMITED and at + 1 < end and data[at + 1] < 0x80:  # A short text, as most fields are.
            start = at + 2
            at = start + data[at + 1]
        else:
            tag, start = read_varint(data, at, end)
            start, at = value_span(data, tag, start, end)
        if at > end or tag < 8:
            raise Malformed
        yield tag, start, at


def values_by_field(message: bytes) -> Dict[int, List[Any]]:
    """By field number. A varint is an int, and any other value is bytes."""
    values: Dict[int, List[Any]] = {}
    for tag, start, stop in fields(message, 0, len(message)):
        value = read_varint(message, start)[0] if tag & 7 == VARINT else message[start:stop]
        values.setdefault(tag >> 3, []).append(value)
    return values


def encode_varint(value: int) -> bytes:
    value &= _UINT64_MAX
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def encode_field(tag: int, body: bytes) -> bytes:
    return bytes([tag]) + encode_varint(len(body)) + body
