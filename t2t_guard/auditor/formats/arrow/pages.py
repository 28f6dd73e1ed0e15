"""Looks at the headers of Parquet's pages, which pyarrow trusts when it allocates."""

from typing import Any, BinaryIO, Dict, Tuple

from t2t_guard.auditor.formats.columnar.faults import MAX_UNIT_BYTES, Unread
from t2t_guard.protobuf import read_varint

MAX_PAGE_VALUES = 2**26
_HEADER_BYTES = 1024
_INTEGERS, _BINARY, _STRUCT = (4, 5, 6), 8, 12
_DECODED_SIZE, _STORED_SIZE, _DATA_HEADERS = 2, 3, (5, 8)


def require_small_pages(stream: BinaryIO, chunk: Any, is_brief: bool) -> None:
    """A brief look takes the first two: at a URL each costs a request. Damage is left for pyarrow to find."""
    position = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    end, remaining = position + chunk.total_compressed_size, 2 if is_brief else 2**20
    while 0 < position < end and remaining:
        stream.seek(position)
        try:
            header, size = _struct(stream.read(_HEADER_BYTES), 0)
            values = max(header.get(field, {}).get(1, 0) for field in _DATA_HEADERS)
            is_large = header[_DECODED_SIZE] > MAX_UNIT_BYTES or values > MAX_PAGE_VALUES
            position += size + max(0, header[_STORED_SIZE])
        except (AttributeError, LookupError, TypeError, ValueError):
            return
        if is_large:
            raise Unread(f"has a page over the limit of {MAX_UNIT_BYTES >> 20} MiB or {MAX_PAGE_VALUES:,} values")
        remaining -= 1


def _struct(data: bytes, at: int, depth: int = 0) -> Tuple[Dict[int, Any], int]:
    """Thrift's compact protocol, as far as page headers use it. Also returns where the struct ends."""
    fields: Dict[int, Any] = {}
    number = 0
    while data[at] % 16:
        step, kind = divmod(data[at], 16)
        number, at = (number + step, at + 1) if step else _signed(data, at + 1)
        if kind in _INTEGERS:
            fields[number], at = _signed(data, at)
        elif kind == _STRUCT and depth < 4:
            fields[number], at = _struct(data, at, depth + 1)
        elif kind == _BINARY:
            at = sum(read_varint(data, at))
        elif kind > 2:  # 1 and 2 are true and false.
            raise ValueError
    return fields, at + 1


def _signed(data: bytes, at: int) -> Tuple[int, int]:
    zigzag, at = read_varint(data, at)
    return (zigzag >> 1) ^ -(zigzag & 1), at
