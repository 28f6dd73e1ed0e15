"""Finds the arrays in a pickle, from the description of it. Nothing that it names is imported or called."""

import io
import struct
from array import array
from contextlib import suppress
from functools import lru_cache
from typing import Any, BinaryIO, Dict, Iterable, List, NamedTuple, Optional, Set, Tuple, Union

from t2t_guard.auditor.formats import numbers, signatures
from t2t_guard.auditor.formats.columnar.faults import Unread
from t2t_guard.auditor.formats.flat.array import Array
from t2t_guard.auditor.formats.flat.layout import is_dtype
from t2t_guard.auditor.formats.listing import HEAD_BYTES
from t2t_guard.checkpoints.headers.common import MAX_HEADER_BYTES, BadCheckpoint, is_count
from t2t_guard.checkpoints.headers.pickles import Node, describe

Path = Tuple[Union[str, int], ...]  # Keys, and places in lists.

_MAX_DEPTH, _MAX_VISITS = 120, 2_000_000
_OPAQUE_BYTES = 256  # Longer bytes may be some library's own encoding of a table.
_DTYPES = {
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "|i1",
    "ByteStorage": "|u1",
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "|V2",
    "BoolStorage": "|b1",
    "uint16": "<u2",
    "uint32": "<u4",
    "uint64": "<u8",
}
_STRUCT_CODES = {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q", "f4": "f"}
_STRUCT_CODES.update(f8="d", b1="?")
_TENSOR_MAKERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_qtensor")
TOO_LARGE = f"has a pickle that is damaged, or over the limit of {MAX_HEADER_BYTES >> 20} MiB or 3,000,000 steps"


class Found(NamedTuple):
    arrays: List[Tuple[Path, Array]]  # A tensor's place is the key of its storage.
    storages: Dict[str, int]  # The bytes of each, by key.
    is_opaque: bool  # It holds more, in a form that is not understood.


def described(stream: BinaryIO) -> Any:
    try:
        return describe(stream)
    except BadCheckpoint:
        raise Unread(TOO_LARGE) from None


def arrays_in_stream(stream: BinaryIO) -> Found:
    walk = _Walk()
    try:
        walk.visit(described(stream), ())
    except (AttributeError, LookupError, TypeError, ValueError, struct.error):
        raise Unread(TOO_LARGE) from None
    return Found(walk.arrays, walk.storages, walk.is_opaque)


@lru_cache(maxsize=1)  # Each stage of an audit opens the file again.
def arrays_in(content: bytes) -> Found:
    return arrays_in_stream(io.BytesIO(content))


class _Walk:
    def __init__(self) -> None:
        self.arrays: List[Tuple[Path, Array]] = []
        self.storages: Dict[str, int] = {}
        self.is_opaque = False
        self._open: Set[int] = set()  # A container may hold itself.
        self._visits = 0

    def visit(self, value: Any, path: Path) -> None:
        self._visits += 1
        if self._visits > _MAX_VISITS or len(self._open) > _MAX_DEPTH:
            raise ValueError
        found = self._as_array(value, path)
        if found:
            self.arrays.append((path, found))
        elif isinstance(value, (bytes, bytearray)) or _is_made_by(value, "encode"):
            self.is_opaque |= not self.is_opaque and _may_be_ids(_bytes(value)[:HEAD_BYTES])
        elif _is_made_by(value, "persistent id"):
            self.is_opaque |= self._storage(value)[1][1] in "iu"
        elif isinstance(value, (Node, tuple)) and id(value) not in self._open:
            self._open.add(id(value))
            for key, child in _children(value):
                self.visit(child, path if key is None else (*path, key))
            self._open.remove(id(value))

    def _as_array(self, value: Any, path: Path) -> Optional[Array]:
        if _is_made_by(value, *_TENSOR_MAKERS):
            return self._tensor(value)
        if _is_made_by(value, "_reconstruct") and isinstance(value.state, tuple):
            shape, dtype, is_column_major, content = value.state[-4:]
            is_of_objects = isinstance(content, Node) and not content.maker
            return None if is_of_objects else _ndarray(content, dtype, shape, is_column_major)
        if _is_made_by(value, "_frombuffer"):
            content, dtype, shape, order = value.arguments[:4]
            return _ndarray(content, dtype, shape, order == "F")
        if isinstance(value, tuple):
            return _numbers(value)
        if isinstance(value, Node) and value.items and not value.maker:
            is_list = type(value.items[-1][0]) is int and value.items[-1][0] == len(value.items) - 1
            return _numbers([item for _, item in value.items]) if is_list else None
        if not any(type(key) is int for key in path):
            return None
        if isinstance(value, Node) and not value.maker:
            return Array("=i8", (0,), b"")
        single = _numbers([value])  # Such as one row's label.
        return single and single._replace(shape=())

    def _tensor(self, tensor: Node) -> Array:
        storage, offset, shape, strides = tensor.arguments[:4]
        key, dtype = self._storage(storage)
        if tensor.maker.endswith("v3"):
            dtype = _DTYPES.get(tensor.arguments[6].maker, "|V1")
        if len(shape) != len(strides) or not all(map(is_count, (offset, *shape, *strides))):
            raise ValueError
        return Array(dtype, tuple(shape), key, offset * int(dtype[-1]), tuple(strides) or None).in_order()

    def _storage(self, storage: Node) -> Tuple[str, str]:
        _, kind, key, _, count = storage.arguments[:5]
        if not (isinstance(key, str) and is_count(count)):
            raise ValueError
        dtype = _DTYPES.get(kind.maker, "|V1")
        self.storages[key] = count * int(dtype[-1])
        return key, dtype


def _is_made_by(value: Any, *makers: str) -> bool:
    return isinstance(value, Node) and value.maker in makers and bool(value.arguments)


def _children(value: Union[Node, tuple]) -> Iterable[Tuple[Union[str, int, None], Any]]:
    """A key of None adds nothing to the path."""
    if isinstance(value, tuple):
        return enumerate(value)
    if value.maker == "BatchEncoding":  # Beside its dict, it keeps the tokenizer's own account of the same text.
        return [(None, item) for key, item in value.state.items if key == "data"]
    state = value.state[-1] if value.maker == "_reconstruct" and isinstance(value.state, tuple) else value.state
    items = [(key if type(key) in (str, int) else "", item) for key, item in value.items]
    return [*items, (None, state), *((None, argument) for argument in value.arguments)]


def _bytes(value: Any) -> bytes:
    """Protocol 2, which PyTorch uses, spells bytes as text."""
    value = value.arguments[0] if isinstance(value, Node) and value.arguments else value
    return (
        value.encode("latin-1")
        if isinstance(value, str)
        else bytes(value if isinstance(value, (bytes, bytearray)) else b"")
    )


def _may_be_ids(content: bytes) -> bool:
    """A table of text keeps its strings in one buffer, and their offsets in another."""
    tests = (signatures.is_mostly_text, signatures.other_kind, numbers.are_offsets, numbers.are_floats)
    return len(content) > _OPAQUE_BYTES and not any(test(content) for test in tests)


def _dtype(node: Node) -> str:
    return f"{node.state[1]}{node.arguments[0]}"


def _ndarray(content: Any, dtype: Node, shape: Any, is_column_major: Any) -> Array:
    if not all(map(is_count, shape)):
        raise ValueError
    found = Array(_dtype(dtype) if is_dtype(_dtype(dtype)) else "|V1", tuple(shape), _bytes(content))
    return found.column_major() if is_column_major else found


def _numbers(items: Any) -> Optional[Array]:
    """A list of plain numbers. With None or huge numbers among integers, it is an array of objects."""
    if items and _is_made_by(items[0], "scalar"):
        items = [_scalar(item) if _is_made_by(item, "scalar") else item for item in items]
    types = set(map(type, items))
    if not types or types == {type(None)} or not types <= {int, bool, float, type(None)}:
        return None
    code, dtype = ("d", "=f8") if float in types else ("q", "=i8")
    with suppress(OverflowError, TypeError):
        return Array(dtype, (len(items),), array(code, items).tobytes())
    return Array("|O", (len(items),), b"")


def _scalar(node: Node) -> Any:
    dtype, content = _dtype(node.arguments[0]), _bytes(node.arguments[1])
    code = _STRUCT_CODES.get(dtype[1:])
    return struct.unpack(dtype[0].replace("|", "<") + code, content)[0] if code else node
