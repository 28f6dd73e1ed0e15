"""A `.safetensors` file: the header's length as a uint64, then the header in JSON, then the weights."""

from typing import BinaryIO

from t2t_guard.checkpoints.headers.common import (
    MAX_HEADER_BYTES,
    BadCheckpoint,
    Shapes,
    as_shape,
    json_object,
    require_size,
    size_of,
)

_LENGTH_BYTES = 8


def starts_one(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_shapes(stream: BinaryIO) -> Shapes:
    size, length = size_of(stream), int.from_bytes(stream.read(_LENGTH_BYTES), "little")
    if length > MAX_HEADER_BYTES:
        raise BadCheckpoint(f"its header claims to be {length:,} bytes long")
    if size < _LENGTH_BYTES + length:
        raise BadCheckpoint("it is cut short inside its header")
    header = json_object(stream.read(length), "its header")
    header.pop("__metadata__", None)
    shapes, end = {}, 0
    for name, entry in header.items():
        entry = entry if isinstance(entry, dict) else {}
        shapes[name] = as_shape(entry.get("shape"), name)
        end = max(end, *as_shape(entry.get("data_offsets"), name), 0)
    require_size(size, _LENGTH_BYTES + length + end)
    return shapes
