"""Has the C extension parse a block of lines that all look alike: the same keys and types, in one order and spelling.

That is how a writer leaves tokenized data. No line then becomes a Python object, and the GIL stays free.
"""

import json
from enum import IntEnum
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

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


class _Field(NamedTuple):
    """As `line_field` in native/json.h."""

    before: bytes
    kind: _Kind
    again: bytes = b""
    first: int = 0


class _Shape:
    """A guess at the spelling of a line. A wrong one only fails to match. Raises ValueError if there is none."""

    def __init__(self, line: bytes, record: Any) -> None:
        if type(record) is not dict:
            raise ValueError("not an object")
        self.names: List[str] = []  # As lines.features_of gives them.
        self._fields: List[_Field] = []
        self._space, self._pending = b" " * (b'": ' in line[: line.find(b'":') + 3]), b""
        self._add_object("", record)
        ending = b"\r\n" if line.endswith(b"\r\n") else b"\n"
        self.fields = (*self._fields, _Field(self._pending + ending, _Kind.NOTHING))

    def _add_object(self, prefix: str, record: Dict[str, Any]) -> None:
        if not record:
            raise ValueError("an empty object")
        for index, (key, value) in enumerate(record.items()):
            self._pending += b"," + self._space if index else b"{"
            self._pending += json.dumps(key, ensure_ascii=False).encode() + b":" + self._space
            self._add(prefix + key, value)
        self._pending += b"}"

    def _add(self, name: str, value: Any) -> None:
        if type(value) is dict:
            self._add_object(f"{name}.", value)
        elif type(value) is list and value and type(value[0]) is not int:
            self._add_list(name, value[0])
        elif value is None or name in self.names or len(self.names) == _MAX_KEYS:
            raise ValueError("a null, a name that comes twice, or too many")
        else:
            self.names.append(name)
            self._fields.append(_Field(self._pending, _KIND_OF_TYPE[type(value)]))
            self._pending = b""

    def _add_list(self, name: str, item: Any) -> None:
        """Of one or more items like this one, such as the messages of a chat."""
        self._pending += b"["
        first, outside = len(self._fields), len(self._pending)
        self._add(name, item)
        if any(field.kind in (_Kind.INTEGER, _Kind.LIST) or field.again for field in self._fields[first:]):
            raise ValueError("integers or lists inside a list")
        again = self._pending + b"," + self._space + self._fields[first].before[outside:]
        self._fields[-1] = self._fields[-1]._replace(again=again, first=first)
        self._pending += b"]"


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
        for name, (_, kind, _, _), values, offsets in zip(shape.names, shape.fields, self._values, self._offsets):
            if kind is _Kind.LIST:
                columns[name] = Column(values[: offsets[lines]], offsets[: lines + 1])
            elif kind is _Kind.INTEGER:
                columns[name] = Column(offsets[:lines], np.arange(lines + 1))
            else:
                columns[name] = Column.of_other(lines, Other.FLOATS if kind is _Kind.FLOAT else Other.BYTES)
        return columns, self._offsets[-1, : lines + 1]

    def _lines(self, block: bytes, shape: _Shape) -> int:
        count, values = len(shape.fields), len(block) // 2 + 1
        offsets = len(block) // sum(len(field.before) for field in shape.fields) + 2
        if 8 * count * values > _MAX_ROOM_BYTES:
            return 0
        if len(self._values) != count or self._values.shape[1] < values or self._offsets.shape[1] < offsets:
            self._values = np.empty((count, 2 * values), np.int32)
            self._offsets = np.empty((count + 1, 2 * offsets), np.int64)
        return int(native().split_lookalikes(block, shape.fields, self._values, self._offsets))

    def _shape_of(self, line: bytes) -> Optional[_Shape]:
        try:
            return _Shape(line, self._parse(line))
        except (ValueError, RecursionError):
            return None
