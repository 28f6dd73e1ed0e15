"""Cuts a file into blocks of whole lines, and a line into features. It needs no NumPy, so that claiming is quick."""

import codecs
import json
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, Optional, Tuple

from t2t_guard.auditor.formats.columnar.faults import Unread, corrupt, cut, trailing
from t2t_guard.auditor.formats.columnar.reader import Batch
from t2t_guard.auditor.formats.compression import Ending, Inflater

MAX_LINE_BYTES = 32 * 2**20
_HEAD_BYTES = 2**16
_SCALARS = {int, float, str, bool, type(None)}
GZIP_MAGIC = b"\x1f\x8b"
Features = Dict[str, Optional[List[Any]]]  # None for a null.


def blocks(stream: BinaryIO, start: int, stop: int, size: int) -> Iterator[Tuple[int, bytes]]:
    """The lines that start in [start, stop), with their offset. Only the file's last may lack its line break."""
    stream.seek(0)
    inflater = Inflater(stream, "gzip") if not start and stream.read(2) == GZIP_MAGIC else None
    read = _reading(inflater) if inflater else stream.read
    offset = stream.seek(max(0, start - 1))
    if start:
        offset += len(_line(stream))
        stream.seek(offset)
    pending = b""
    while offset < stop:
        more = read(max(size, len(pending)))
        pending += more
        if not offset and pending.startswith(codecs.BOM_UTF8):
            offset, pending = len(codecs.BOM_UTF8), pending[len(codecs.BOM_UTF8) :]
        end = pending.find(b"\n", stop - offset - 1) + 1 or pending.rfind(b"\n") + 1
        if (pending.find(b"\n") if end else len(pending)) > MAX_LINE_BYTES:
            raise Unread.over("a line", MAX_LINE_BYTES)
        if not more:
            break
        if end:
            yield offset, pending[:end]
            offset, pending = offset + end, pending[end:]
    ending = inflater.ending if inflater else Ending.WHOLE
    if ending is Ending.CUT:
        raise cut("The GZIP stream is unfinished.", offset)
    if ending is Ending.CORRUPT:
        raise corrupt("The GZIP stream is corrupt or fails its checksum, so nothing later can be read.", offset)
    if pending and offset < stop:
        yield offset, pending
    if ending is Ending.TRAILING_BYTES:
        raise trailing("More bytes follow the GZIP stream.", offset + len(pending))


def _line(stream: BinaryIO) -> bytes:
    line = b""
    while len(line) <= MAX_LINE_BYTES:
        more = stream.read(max(2**16, len(line)))
        line += more[: more.find(b"\n") + 1 or None]
        if not more or line.endswith(b"\n"):
            break
    return line


def _reading(inflater: Inflater) -> Callable[[int], bytes]:
    def read(size: int) -> bytes:
        room, done = memoryview(bytearray(size)), 0
        while done < size:
            count = inflater.readinto(room[done:])
            if not count:
                break
            done += count
        return bytes(room[:done])

    return read


def parser() -> Callable[[bytes], Any]:
    """Raises ValueError or RecursionError. orjson is faster, but refuses the NaN that Python's writer allows."""
    try:
        import orjson
    except ImportError:
        return parse_exactly

    def parse(line: bytes) -> Any:
        try:
            return orjson.loads(line)
        except ValueError:
            return parse_exactly(line)

    return parse


def parse_exactly(line: bytes) -> Any:
    return json.loads(line.decode("utf-8"))


def features_of(record: Any) -> Features:
    """Nested objects give names with dots, and nested lists are laid end to end."""
    if type(record) is not dict:
        raise ValueError("not an object")
    found: Features = {}
    for name, value in record.items():
        if type(value) is list and value and type(value[0]) is int and name not in found:
            found[name] = value
        elif value is None:
            found.setdefault(name, None)
        else:
            _collect(name, value, found)
    return found


def _collect(name: str, value: Any, found: Features) -> None:
    if type(value) is dict:
        for key, item in value.items():
            _collect(f"{name}.{key}", item, found)
        return
    items = _flat_items(value)
    if items is None:
        for item in value:
            _collect(name, item, found)
    else:
        values = found[name] = found.get(name) or []
        values += items


def _flat_items(value: Any) -> Optional[List[Any]]:
    """None if each item needs a call of its own. For `offset_mapping`, that would take most of the audit."""
    if not _is_nested(value):
        return value if type(value) is list else [value]
    items = list(chain.from_iterable(value)) if set(map(type, value)) == {list} else value
    return items if _SCALARS.issuperset(map(type, items)) else None


def _is_nested(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) in (dict, list, type(None))


def first_records(stream: BinaryIO) -> Iterator[Features]:
    """Those that begin in the first 64 KiB, and can be parsed."""
    for _, block in blocks(stream, 0, _HEAD_BYTES, _HEAD_BYTES):
        for line in block.split(b"\n"):
            with suppress(ValueError, RecursionError):
                yield features_of(parse_exactly(line))


def lines_of(batch: Batch, start: int, stop: int) -> bytes:
    offset, block = batch.source
    return bytes(block[batch.edges[start] - offset : batch.edges[stop] - offset])
