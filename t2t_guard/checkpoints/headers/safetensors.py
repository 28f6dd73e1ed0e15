"""A `.safetensors` file: the header's length as a uint64, then the header in JSON, then the weights."""

import re
from functools import reduce
from operator import mul
from typing import BinaryIO

from t2t_guard.checkpoints.headers import common
from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shape, Shapes, as_shape, size_of

_LENGTH_BYTES = 8


def starts_one(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_shapes(stream: BinaryIO) -> Shapes:
    size, length = size_of(stream), int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    if length > common.MAX_HEADER_BYTES:
        raise BadCheckpoint(f"its header claims to be {length:,} bytes long")
    if size < _LENGTH_BYTES + length:
        raise BadCheckpoint("it is cut short inside its header")
    header = common.json_object(stream.read(length), "its header")
    header.pop("__metadata__", None)
    shapes, end = {}, 0
    for name, entry in header.items():
        entry = entry if isinstance(entry, dict) else {}
        shapes[name] = as_shape(entry.get("shape"), name)
        offsets = as_shape(entry.get("data_offsets"), name)
        _require_fit(name, shapes[name], str(entry.get("dtype")), offsets)
        end = max(end, *offsets)
    common.require_size(size, _LENGTH_BYTES + length + end)
    return shapes


def _require_fit(name: str, shape: Shape, dtype: str, offsets: Shape) -> None:
    """A type's name holds its bits: BF16, F8_E4M3, U8."""
    bits = re.search(r"[0-9]{1,3}", "8" if dtype == "BOOL" else dtype)
    if len(offsets) != 2 or bits is None or reduce(mul, shape, int(bits[0])) != 8 * (offsets[1] - offsets[0]):
        raise BadCheckpoint(f"it is damaged: the shape and type of its tensor {name:.80} do not fit its bytes")
