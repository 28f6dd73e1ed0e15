"""Has the C extension parse a block of lines that all look alike: the same keys, in one order and one spelling.

That is how a writer leaves tokenized data. No line then becomes a Python object, and the GIL stays free.
"""

import json
from enum import IntEnum
from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats.compiled import native

_MAX_KEYS = 64
_MAX_ROOM_BYTES = 256 * 2**20  # Most of it is never touched.


class _Kind(IntEnum):
    """As `json_kind` in native/json.h."""

    NOTHING = 0
    INTEGER = 1
    LIST = 2
    STRING = 3
    FLOAT = 4
    BOOLEAN = 5


_KIND_OF_TYPE = {int: _Kind.INTEGER, list: _Kind.LIST, str: _Kind.STRING, float: _Kind.FLOAT, bool: _Kind.BOOLEAN}
_OTHERS = {_Kind.STRING: Other.BYTES, _Kind.BOOLEAN: Other.BYTES, _Kind.FLOAT: Other.FLOATS}


class _Shape(NamedTuple):
    names: Tuple[str, ...]
    fields: Tuple[Tuple[bytes, _Kind], ...]  # What comes before each value, and at last what ends the line.


class Lookalikes:
    def __init__(self, parse: Callable[[bytes], Any]) -> None:
        self._parse = parse
        self._shape: Optional[_Shape] = None
        self._values, self._offsets = np.empty((0, 0), np.int32), np.empty((0, 0), np.int64)

    def split(self, block: bytes) -> Optional[Tuple[Dict[str, Column], Any]]:
        """The columns, valid until the next call, and the lines' edges. None unless every line is like the first."""
        shape = self._shape or self._shape_of(block[: block.find(b"\n") + 1])
        lines = self._lines(block, shape) if shape else 0
        self._shape = shape if lines else None
        if not shape or not lines:
            return None
        columns = {}
        for name, (_, kind), values, offsets in zip(shape.names, shape.fields, self._values, self._offsets):
            is_other = kind in _OTHERS
            columns[name] = (
                Column.of_other(lines, _OTHERS[kind])
                if is_other
                else Column(values[: offsets[lines]], offsets[: lines + 1])
            )
        return columns, self._offsets[-1, : lines + 1]

    def _lines(self, block: bytes, shape: _Shape) -> int:
        count, values = len(shape.fields), len(block) // 2 + 1
        offsets = len(block) // sum(len(before) for before, _ in shape.fields) + 2
        if 8 * count * values > _MAX_ROOM_BYTES:
            return 0
        if len(self._values) != count or self._values.shape[1] < values or self._offsets.shape[1] < offsets:
            self._values = np.empty((count, 2 * values), np.int32)
            self._offsets = np.empty((count + 1, 2 * offsets), np.int64)
        return int(native().split_lookalikes(block, shape.fields, self._values, self._offsets))

    def _shape_of(self, line: bytes) -> Optional[_Shape]:
        """A guess at its spelling. A wrong one only fails to match."""
        try:
            record = self._parse(line)
        except (ValueError, RecursionError):
            return None
        if type(record) is not dict or not 0 < len(record) <= _MAX_KEYS:
            return None
        if any(type(value) not in _KIND_OF_TYPE or not name.isprintable() for name, value in record.items()):
            return None
        keys = [json.dumps(name, ensure_ascii=False).encode() for name in record]
        space = b" " * line.startswith(b"{" + keys[0] + b": ")
        openings = [(b"," + space if index else b"{") + key + b":" + space for index, key in enumerate(keys)]
        fields = zip(openings, (_KIND_OF_TYPE[type(value)] for value in record.values()))
        return _Shape(tuple(record), (*fields, (b"}\r\n" if line.endswith(b"\r\n") else b"}\n", _Kind.NOTHING)))
