"""Reads the integer columns of a large batch piece by piece, since pyarrow can only take a batch whole."""

import io
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.arrow.messages import Message
from t2t_guard.auditor.formats.arrow.tables import Features, Leaf, is_list, plain_type
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.columnar.faults import MAX_RECORD_IDS, Unread
from t2t_guard.auditor.formats.columnar.reader import BATCH_BYTES, BATCH_ROWS, Batch, Window, row_ranges
from t2t_guard.auditor.formats.masks import as_integers


class _Array(NamedTuple):
    type: Any
    length: int
    nulls: int
    data: Tuple[int, ...]  # The place of its offsets or values.
    children: Dict[Optional[str], "_Array"]


def arrays_of(schema: Any, message: Message) -> Dict[Optional[str], _Array]:
    """A message lists the arrays and their buffers depth first."""
    nodes, buffers, variadic = iter(message.nodes), iter(message.buffers), iter(message.variadic)

    def take(type_: Any) -> _Array:
        type_, (length, nulls) = plain_type(type_), next(nodes)
        has_no_bitmap = pa.types.is_null(type_) or pa.types.is_union(type_) or pa.types.is_run_end_encoded(type_)
        extra = next(variadic)[0] if str(type_) in ("string_view", "binary_view") else 0
        own = [next(buffers) for _ in range(type_.num_buffers - has_no_bitmap + extra)]
        fields = [type_.field(index) for index in range(type_.num_fields)]
        children = {None if is_list(type_) else field.name: take(field.type) for field in fields}
        return _Array(type_, length, nulls, own[1] if len(own) > 1 else (0, 0), children)

    try:
        return {field.name: take(field.type) for field in schema}
    except StopIteration:
        raise pa.ArrowInvalid("It has fewer buffers than the schema needs") from None


def row_nodes(schema: Any) -> bytes:
    """For each array that a message lists: 1 if it is a column, and 0 if it lies inside one."""

    def inside(type_: Any) -> int:
        type_ = plain_type(type_)
        return sum(1 + inside(type_.field(index).type) for index in range(type_.num_fields))

    return b"".join(b"\1" + bytes(inside(field.type)) for field in schema)


class _Range(io.RawIOBase):
    """Part of a stream that others read too."""

    def __init__(self, stream: BinaryIO, start: int, stop: int, on_read: OnRead) -> None:
        self._stream, self._at, self._stop, self._on_read = stream, start, stop, on_read

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._stream.seek(self._at)
        data = self._stream.read(min(size, self._stop - self._at))
        self._at += len(data)
        self._on_read(len(data))
        return data


class _Buffer:
    """Its ranges are asked for in order, and overlap by at most one number."""

    def __init__(self, stream: BinaryIO, message: Message, place: Tuple[int, ...], dtype: str, on_read: OnRead) -> None:
        self._start, self._size, self.dtype = message.body + place[0], place[1], np.dtype(dtype)
        self._window, self._inflated = Window(stream, on_read), None
        self._position, self._last = 0, b""
        if message.codec and self._size >= 8:
            stream.seek(self._start)
            decoded = int.from_bytes(stream.read(8), "little", signed=True)
            self._start, self._size = self._start + 8, self._size - 8
            if decoded >= 0:  # Otherwise this buffer was left as it was.
                source = pa.PythonFile(_Range(stream, self._start, self._start + self._size, on_read), "r")
                self._inflated, self._size = pa.CompressedInputStream(source, message.codec), decoded

    def numbers(self, start: int, stop: int) -> Any:
        width = self.dtype.itemsize
        if stop * width > self._size:
            raise pa.ArrowInvalid("A buffer is shorter than its array")
        if not self._inflated:
            return self._window.array(self._start + start * width, self.dtype, stop - start)
        while self._position < start * width and self._inflate(min(BATCH_BYTES, start * width - self._position)):
            pass
        data = self._last * (start * width < self._position) + self._inflate(stop * width - self._position)
        self._last = data[-width:]
        return np.frombuffer(data, self.dtype)

    def flags(self, start: int, stop: int) -> Any:
        bits = np.unpackbits(self.numbers(start // 8, -(-stop // 8))).reshape(-1, 8)[:, ::-1]
        return bits.ravel()[start % 8 :][: stop - start]

    def finish(self) -> None:
        """pyarrow fails unless a buffer inflates to just the size that it claims."""
        while self._inflated and self._position < self._size:
            self._inflate(min(BATCH_BYTES, self._size - self._position))
        if self._inflated and self._inflated.read(1):
            raise pa.ArrowInvalid("A compressed buffer is longer than it claims")

    def _inflate(self, size: int) -> bytes:
        data = bytes(self._inflated.read(size)) if self._inflated else b""
        if len(data) < size:
            raise pa.ArrowInvalid("A compressed buffer is shorter than it claims")
        self._position += size
        return data


class _LeafReader:
    def __init__(self, path: List[_Array], leaf: Leaf, buffer_at: Callable[[Tuple[int, ...], str], _Buffer]) -> None:
        self._path, self._holds_flags = path, leaf.dtype == "bool"
        dtypes = ["int64" if pa.types.is_large_list(array.type) else "int32" for array in path[:-1]]
        dtypes.append("uint8" if self._holds_flags else leaf.dtype)
        self._buffers = [buffer_at(array.data, dtype) for array, dtype in zip(path, dtypes)]

    def rows(self, start: int, stop: int) -> Column:
        """Without their values, and with offsets into all of them."""
        offsets, longest, is_in_list = np.arange(start, stop + 1), None, False
        for array, buffer in zip(self._path, self._buffers):
            if offsets[0] < 0 or offsets[-1] > array.length:
                raise pa.ArrowInvalid("An offset lies outside its array")
            if not is_list(array.type):
                continue
            if offsets[-1] - offsets[0] > MAX_RECORD_IDS:
                raise Unread.long_record()
            if pa.types.is_fixed_size_list(array.type):
                inner = np.arange(offsets[0], offsets[-1] + 1) * array.type.list_size
            else:
                inner = buffer.numbers(int(offsets[0]), int(offsets[-1]) + 1).astype(np.int64)
            if (inner[1:] < inner[:-1]).any():
                raise pa.ArrowInvalid("Its offsets do not rise")
            longest = Column(np.diff(inner), offsets - offsets[0]).highest() if is_in_list else None
            offsets, is_in_list = inner[offsets - offsets[0]], True
        return Column(None, offsets, longest=longest)

    def column(self, rows: Column, start: int, stop: int) -> Column:
        offsets, buffer = rows.offsets[start : stop + 1], self._buffers[-1]
        values = (buffer.flags if self._holds_flags else buffer.numbers)(int(offsets[0]), int(offsets[-1]))
        longest = None if rows.longest is None else rows.longest[start:stop]
        return Column(as_integers(values), offsets - offsets[0], longest=longest)


def path_to(arrays: Dict[Optional[str], _Array], leaf: Leaf) -> Optional[List[_Array]]:
    """None if only pyarrow can read this feature."""
    path = [arrays[leaf.column]]
    for step in leaf.steps:
        if step not in path[-1].children:
            return None
        path.append(path[-1].children[step])
    return path if path[-1].type == leaf.type and not any(array.nulls for array in path) else None


def in_pieces(
    stream: BinaryIO, message: Message, schema: Any, features: Features, size: int, on_read: OnRead
) -> Optional[Iterator[Batch]]:
    """None if a column has nulls or an unusual layout."""
    arrays, readers, buffers = arrays_of(schema, message), {}, {}

    def buffer_at(place: Tuple[int, ...], dtype: str) -> _Buffer:
        buffers[place] = _Buffer(stream, message, place, dtype, on_read)
        return buffers[place]

    for leaf in features.integers:
        path = path_to(arrays, leaf)
        if not path:
            return None
        readers[leaf.name] = _LeafReader(path, leaf, buffer_at)

    def pieces() -> Iterator[Batch]:
        step = min(BATCH_ROWS, size // 8)
        for first in range(0, message.rows, step):
            stop = min(message.rows, first + step)
            rows = {name: reader.rows(first, stop) for name, reader in readers.items()}
            for a, b in row_ranges(sum((one.offsets for one in rows.values()), np.arange(stop - first + 1)), size // 4):
                yield features.with_others(b - a, {name: readers[name].column(rows[name], a, b) for name in rows})
        for place in message.buffers if message.codec else ():
            (buffers.get(place) or _Buffer(stream, message, place, "uint8", on_read)).finish()

    return pieces()
