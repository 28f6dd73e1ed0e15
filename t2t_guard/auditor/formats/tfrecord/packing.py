"""Integers that an Example does not hold as an Int64List. native/lists.c must agree with this."""

import struct
from enum import IntEnum
from functools import reduce
from operator import mul
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.masks import as_integer
from t2t_guard.auditor.formats.tfrecord.wire import TAG_2, TAG_VARINT_1, Reader
from t2t_guard.errors import AuditError
from t2t_guard.protobuf import Malformed, encode_field, encode_varint
from t2t_guard.rules import INT64_MAX

# Each type's letter in `struct`, and its number in TensorFlow.
TYPES = {
    "int8": ("b", 6),
    "int16": ("h", 5),
    "int32": ("i", 3),
    "int64": ("q", 9),
    "bool": ("B", 10),
    "uint8": ("B", 4),
    "uint16": ("H", 17),
    "uint32": ("I", 22),
    "uint64": ("Q", 23),
}
_TAG_CONTENT, _TAGS_OF_ONE_VALUE = 0x22, (0x3A, 0x52)  # Of a TensorProto. `make_tensor_proto` uses the last two.
_MAX_VALUES = 2**31 - 1


class Form(IntEnum):
    """As `packing_form` in native/scanner.h."""

    BYTES = 1  # As from `tobytes()`.
    TENSOR = 2  # As from `tf.io.serialize_tensor`.
    FLOATS = 3  # A mask in a FloatList.


class Packing(NamedTuple):
    form: Form
    dtype: str = "int32"
    shape: Optional[Tuple[int, ...]] = None  # Of BYTES, with -1 for any size. None if only --dtype describes them.

    @property
    def width(self) -> int:
        return struct.calcsize(f"<{TYPES[self.dtype][0]}")

    @property
    def for_c(self) -> Tuple[Form, int, bool, int]:
        letter, tensor_type = TYPES[self.dtype]
        return self.form, self.width, letter.islower(), tensor_type


Packings = Mapping[str, Packing]


class Tensor(NamedTuple):
    type: int
    shape: Tuple[int, ...]
    rest: Reader


def open_tensor(value: bytes) -> Optional[Tensor]:
    """None unless it begins as TensorFlow spells a TensorProto."""
    tensor, shape = Reader(value, 0, len(value), set()), []
    try:
        if not tensor.take_tag(TAG_VARINT_1):
            return None
        type_, dimensions = tensor.varint(), tensor.field(TAG_2)
        while dimensions:
            dimension = dimensions.field(TAG_2)
            shape.append(dimension.varint() if dimension.take_tag(TAG_VARINT_1) else 0)
            if dimension or max(shape[-1], reduce(mul, shape)) > _MAX_VALUES:
                return None
    except Malformed:
        return None
    return Tensor(type_, tuple(shape), tensor)


def unpack(values: Sequence[Any], packing: Packing) -> Optional[List[int]]:
    """One feature's integers. None if it is not stored so."""
    if not all(isinstance(value, float if packing.form is Form.FLOATS else bytes) for value in values):
        return None
    if packing.form is Form.FLOATS:
        return list(map(as_integer, values))
    integers: List[int] = []
    try:
        for value in values:
            integers += _of_bytes(value, packing) if packing.form is Form.BYTES else _of_tensor(value, packing)
    except Malformed:
        return None
    return integers


def _of_bytes(content: bytes, packing: Packing) -> Sequence[int]:
    if len(content) % packing.width:
        raise Malformed
    integers = struct.unpack(f"<{len(content) // packing.width}{TYPES[packing.dtype][0]}", content)
    return [min(one, INT64_MAX) for one in integers] if packing.dtype == "uint64" else integers


def _of_tensor(value: bytes, packing: Packing) -> Sequence[int]:
    tensor = open_tensor(value)
    if not tensor or tensor.type != TYPES[packing.dtype][1]:
        raise Malformed
    count, rest = reduce(mul, tensor.shape, 1), tensor.rest
    if count == 1 and rest and value[rest.at] in _TAGS_OF_ONE_VALUE:
        run = rest.field(value[rest.at])
        integers: Sequence[int] = [run.int64()]
        count -= bool(run)
    else:
        integers = _of_bytes(rest.field(_TAG_CONTENT).rest() if rest else b"", packing)
    if rest or len(integers) != count:
        raise Malformed
    return integers


def unpacked(features: Dict[str, List[Any]], packings: Packings, limit: Optional[int] = None) -> Dict[str, List[Any]]:
    """A record with integers in place of the bytes that hold them."""
    packed = (name for name in packings if features.get(name) and packings[name].form is not Form.FLOATS)
    found = {name: unpack(features[name], packings[name]) for name in packed}
    return {**features, **{name: ids[:limit] for name, ids in found.items() if ids is not None}}


def innermost_lists(values: Sequence[Any], packing: Packing) -> List[List[int]]:
    """Of a feature in bytes. Empty unless it is stored so, in a known shape."""
    lists = []
    for value in values:
        ids, shape = unpack([value], packing), _shape_of(value, packing)
        if ids is None or shape.count(-1) > 1:
            return []
        size = len(ids) // abs(reduce(mul, shape[:-1], 1) or 1) if shape[-1:] in ((), (-1,)) else shape[-1]
        lists += [ids[start : start + size] for start in range(0, len(ids), size)] if size > 0 else [ids]
    return lists


def repack(old: bytes, ids: Sequence[int], packing: Packing) -> bytes:
    """One value, with other ids."""
    shape = _shape_of(old, packing)
    if len(ids) != len(unpack([old], packing) or ()):
        if not shape or set(shape[:-1]) - {1} or (packing.form is Form.BYTES and shape[-1] != -1):
            raise AuditError("cannot repair: tensors of a fixed shape cannot be stripped. Pass --repair_mode pad")
        shape = (*shape[:-1], len(ids))
    try:
        content = struct.pack(f"<{len(ids)}{TYPES[packing.dtype][0]}", *ids)
    except struct.error:
        raise AuditError(f"cannot repair: the id {max(ids)} does not fit in {packing.dtype}") from None
    if packing.form is Form.BYTES:
        return content
    sizes = b"".join(encode_field(TAG_2, bytes([TAG_VARINT_1]) + encode_varint(size)) for size in shape)
    opening = bytes([TAG_VARINT_1, TYPES[packing.dtype][1]])
    return opening + encode_field(TAG_2, sizes) + encode_field(_TAG_CONTENT, content)


def _shape_of(value: Any, packing: Packing) -> Tuple[int, ...]:
    tensor = open_tensor(value) if packing.form is Form.TENSOR and isinstance(value, bytes) else None
    return tensor.shape if tensor else (-1,) if packing.shape is None else packing.shape
