"""Reads the sizes in Parquet's footer and page headers.

pyarrow trusts them when it allocates, and its own view of a damaged column chunk ends the process.
"""

from functools import lru_cache
from typing import Any, BinaryIO, Dict, List, NamedTuple, Tuple

from t2t_guard.auditor.formats.columnar.faults import MAX_UNIT_BYTES, Unread, corrupt
from t2t_guard.protobuf import read_varint

MAX_PAGE_VALUES = 2**26
_HEADER_BYTES, _MAX_DEPTH = 1024, 16
_BYTE, _INTEGERS, _DOUBLE, _BINARY, _LIST, _STRUCT = 3, (4, 5, 6), 7, 8, 9, 12
_CODECS = ("none", "snappy", "gzip", "lzo", "brotli", "lz4", "zstd", "lz4")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class Chunk(NamedTuple):
    codec: str
    values: int
    decoded_size: int
    start: int
    stop: int


class RowGroup(NamedTuple):
    rows: int
    chunks: List[Chunk]


@lru_cache(maxsize=2)  # Each part of a file opens it.
def row_groups(footer: bytes) -> List[RowGroup]:
    """The numbers below are those of the fields in parquet.thrift."""
    try:
        fields = _struct(footer, 0, 0)[0]
        if 8 in fields:
            raise Unread("has encrypted columns")
        return [RowGroup(int(group[3]), [_chunk(column[3]) for column in group[1]]) for group in fields[4]]
    except _MALFORMED:
        raise corrupt("The footer's list of row groups cannot be parsed.") from None


def _chunk(fields: Dict[int, Any]) -> Chunk:
    start = min(filter(None, (fields[9], fields.get(11))), default=0)
    return Chunk(_CODECS[fields[4]], int(fields[5]), int(fields[6]), int(start), start + fields[7])


def require_small_pages(stream: BinaryIO, chunk: Chunk, is_brief: bool) -> None:
    """A brief look takes the first two: at a URL each costs a request. Damage is left for pyarrow to find."""
    position, remaining = chunk.start, 2 if is_brief else 2**20
    while 0 < position < chunk.stop and remaining:
        stream.seek(position)
        try:
            header, size = _struct(stream.read(_HEADER_BYTES), 0, 0)
            values = max(header.get(data_header, {}).get(1, 0) for data_header in (5, 8))
            is_large = header[2] > MAX_UNIT_BYTES or values > MAX_PAGE_VALUES
            position += size + max(0, header[3])
        except _MALFORMED:
            return
        if is_large:
            raise Unread(f"has a page over the limit of {MAX_UNIT_BYTES >> 20} MiB or {MAX_PAGE_VALUES:,} values")
        remaining -= 1


def _struct(data: bytes, at: int, depth: int) -> Tuple[Dict[int, Any], int]:
    """Thrift's compact protocol, as far as Parquet uses it. Each of these also returns where its value ends."""
    fields: Dict[int, Any] = {}
    number = 0
    while data[at] % 16:
        step, kind = divmod(data[at], 16)
        number, at = (number + step, at + 1) if step else _value(data, at + 1, _INTEGERS[0], depth)
        if kind >= _BYTE:  # 1 and 2 are true and false.
            fields[number], at = _value(data, at, kind, depth)
    return fields, at + 1


def _value(data: bytes, at: int, kind: int, depth: int) -> Tuple[Any, int]:
    if kind in _INTEGERS:
        zigzag, at = read_varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind == _BINARY:
        return None, sum(read_varint(data, at))
    if kind <= _BYTE or kind == _DOUBLE:
        return data[at], at + (8 if kind == _DOUBLE else 1)
    if kind not in (_LIST, _STRUCT) or depth > _MAX_DEPTH:
        raise ValueError
    if kind == _STRUCT:
        return _struct(data, at, depth + 1)
    (count, kind), items = divmod(data[at], 16), []
    count, at = read_varint(data, at + 1) if count == 15 else (count, at + 1)
    for _ in range(count):
        item, at = _value(data, at, kind, depth + 1)
        items.append(item)
    return items, at
