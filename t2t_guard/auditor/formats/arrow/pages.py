"""Looks at the headers of Parquet's pages, which pyarrow trusts when it allocates."""

from typing import Any, BinaryIO, Dict, Iterator

from t2t_guard.auditor.formats.columnar.faults import MAX_UNIT_BYTES, Unread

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
        data = stream.read(_HEADER_BYTES)
        rest = iter(data)
        try:
            header = _struct(rest, depth=0)
            values = max(header.get(field, {}).get(1, 0) for field in _DATA_HEADERS)
            is_large = header[_DECODED_SIZE] > MAX_UNIT_BYTES or values > MAX_PAGE_VALUES
            position += len(data) - rest.__length_hint__() + max(0, header[_STORED_SIZE])  # type: ignore[attr-defined]
        except (AttributeError, KeyError, StopIteration, TypeError, ValueError):
            return
        if is_large:
            raise Unread(f"has a page over the limit of {MAX_UNIT_BYTES >> 20} MiB or {MAX_PAGE_VALUES:,} values")
        remaining -= 1


def _struct(data: Iterator[int], depth: int) -> Dict[int, Any]:
    """Thrift's compact protocol, as far as page headers use it."""
    fields: Dict[int, Any] = {}
    number = 0
    while True:
        step, kind = divmod(next(data), 16)
        if not kind:
            return fields
        number = number + step if step else _signed(_varint(data))
        if kind in _INTEGERS:
            fields[number] = _signed(_varint(data))
        elif kind == _STRUCT and depth < 4:
            fields[number] = _struct(data, depth + 1)
        elif kind == _BINARY:
            for _ in range(_varint(data)):
                next(data)
        elif kind > 2:  # 1 and 2 are true and false.
            raise ValueError


def _varint(data: Iterator[int]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = next(data)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError


def _signed(zigzag: int) -> int:
    return (zigzag >> 1) ^ -(zigzag & 1)
