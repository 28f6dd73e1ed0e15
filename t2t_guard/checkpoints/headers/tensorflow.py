"""A TensorFlow checkpoint. `PREFIX.index` is a LevelDB table from each name to a BundleEntryProto.

The format before TensorFlow 1.0 is one such table with the weights inside, whose first entry lists the shapes.
"""

from typing import Any, BinaryIO, Dict, Iterator, List, Tuple

import google_crc32c

from t2t_guard import storage
from t2t_guard.checkpoints.headers import common
from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shape, Shapes, as_shape, size_of
from t2t_guard.protobuf import Malformed, read_varint, values_by_field

INDEX_SUFFIX = ".index"
_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES, _TRAILER_BYTES = 48, 5
_MAX_KEY_BYTES = 4096
_MAX_OLD_LIST_BYTES = 4 * 2**20
_DAMAGED = "it is a TensorFlow checkpoint that is cut short or damaged"
# Field numbers of BundleHeaderProto and BundleEntryProto.
_NUM_SHARDS, _SHAPE, _SHARD, _OFFSET, _SIZE = 1, 2, 3, 4, 5


def ends_one(stream: BinaryIO) -> bool:
    stream.seek(max(0, size_of(stream) - len(_MAGIC)))
    return stream.read(len(_MAGIC)) == _MAGIC


def read_shapes(stream: BinaryIO, path: str) -> Shapes:
    if not ends_one(stream) or size_of(stream) < _FOOTER_BYTES:
        raise BadCheckpoint(_DAMAGED)
    try:
        stream.seek(0)
        start = stream.read(_MAX_OLD_LIST_BYTES)
        _, first_value = next(_entries(start, len(start)))
        if isinstance(_last(values_by_field(first_value), 1), bytes):
            return _old_shapes(first_value)
        return _bundle_shapes(stream, path)
    except (Malformed, IndexError, TypeError, StopIteration):  # Also where a field has the wrong wire type.
        raise BadCheckpoint(_DAMAGED) from None


def _bundle_shapes(stream: BinaryIO, path: str) -> Shapes:
    if size_of(stream) > common.MAX_HEADER_BYTES:
        raise BadCheckpoint("it is too large to be a checkpoint's index")
    stream.seek(0)
    table, shards = stream.read(size_of(stream)), 1
    shapes: Shapes = {}
    ends: Dict[int, int] = {}
    for key, value in _table_entries(table):
        entry = values_by_field(value)
        if not key:
            shards = _last(entry, _NUM_SHARDS)
            continue
        shard = _last(entry, _SHARD)
        ends[shard] = max(ends.get(shard, 0), _last(entry, _OFFSET) + _last(entry, _SIZE))
        if key[0]:  # A zero starts the key of one slice of a partitioned variable.
            name = key.decode("utf-8", "replace")
            shapes[name] = _shape(_last(entry, _SHAPE) or b"", name)
    _check_data_files(path, {f".data-{shard:05}-of-{shards:05}": end for shard, end in ends.items()})
    return shapes


def _check_data_files(index: str, needed_by_suffix: Dict[str, int]) -> None:
    """They may be absent, since the index alone is enough here."""
    for suffix, needed in needed_by_suffix.items():
        path = index[: -len(INDEX_SUFFIX)] + suffix
        try:
            size = storage.look_up(path).size
        except OSError:
            return
        common.require_size(size, needed, storage.basename(path))


def _old_shapes(saved_tensor_slices: bytes) -> Shapes:
    tensors = map(values_by_field, values_by_field(_last(values_by_field(saved_tensor_slices), 1)).get(1, []))
    named = ((b"" + _last(tensor, 1), _last(tensor, 2) or b"") for tensor in tensors)
    return {name.decode("utf-8", "replace"): _shape(shape, repr(name)) for name, shape in named}


def _shape(message: bytes, name: str) -> Shape:
    return as_shape([_last(values_by_field(dimension), 1) for dimension in values_by_field(message).get(2, [])], name)


def _table_entries(table: bytes) -> Iterator[Tuple[bytes, bytes]]:
    position = len(table) - _FOOTER_BYTES
    for _ in range(2):  # Past the handle of the meta index.
        _, position = read_varint(table, position)
    end_of_last = 0
    for _, handle in _block_entries(table, table[position:]):
        offset = read_varint(handle, 0)[0]
        if offset < end_of_last:  # Else a small file could list one block without end.
            raise BadCheckpoint(_DAMAGED)
        end_of_last = offset + read_varint(handle, read_varint(handle, 0)[1])[0]
        yield from _block_entries(table, handle)


def _block_entries(table: bytes, handle: bytes) -> Iterator[Tuple[bytes, bytes]]:
    offset, position = read_varint(handle, 0)
    end = offset + read_varint(handle, position)[0]
    crc = google_crc32c.value(table[offset : end + 1])
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    if table[end + 1 : end + _TRAILER_BYTES] != masked.to_bytes(4, "little"):
        raise BadCheckpoint(_DAMAGED)
    if table[end]:
        raise BadCheckpoint("its index is compressed, which TensorFlow does not write by itself")
    block = table[offset:end]
    restarts = int.from_bytes(block[-4:], "little")
    return _entries(block, len(block) - 4 * (restarts + 1))


def _entries(block: bytes, end: int) -> Iterator[Tuple[bytes, bytes]]:
    """Each key is stored as the length that it shares with the last, and the rest."""
    key, position = b"", 0
    while position < end:
        shared, position = read_varint(block, position)
        unshared, position = read_varint(block, position)
        length, position = read_varint(block, position)
        key, position = key[:shared] + block[position : position + unshared], position + unshared + length
        if position > end or len(key) > _MAX_KEY_BYTES:
            raise BadCheckpoint(_DAMAGED)
        yield key, block[position - length : position]


def _last(fields: Dict[int, List[Any]], number: int) -> Any:
    return fields.get(number, [0])[-1]
