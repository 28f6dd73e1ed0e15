"""Opens each kind of file, lists its arrays, and holds it to all that its own reader would."""

from typing import Any, BinaryIO, Dict, List, Optional, Tuple

import numpy as np

from t2t_guard.auditor.formats.arrays import pickled
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES, Unread, corrupt, cut, trailing
from t2t_guard.auditor.formats.flat.array import Array
from t2t_guard.auditor.formats.flat.layout import HEAD_BYTES, npy_layout
from t2t_guard.checkpoints.headers import pytorch
from t2t_guard.checkpoints.headers.common import BadCheckpoint, is_count, json_object
from t2t_guard.formatting import plural

_SAFETENSORS_DTYPES = {
    **{f"{kind.upper()}{8 * width}": f"<{kind}{width}" for kind in "iuf" for width in (1, 2, 4, 8)},
    "BOOL": "|b1",
    "BF16": "|V2",
    "C64": "<c8",
}


class ArrayFile:
    """A file that is one `.npy` array. Any method may raise Damage or Unread."""

    is_opaque = False  # It holds more than its arrays, in a form that is not understood.
    has_checksums = False

    def __init__(self, stream: BinaryIO, on_read: OnRead = lambda size: None) -> None:
        self.stream, self.size, self._on_read = stream, stream.seek(0, 2), on_read
        self._buffers: Dict[Any, Any] = {}
        stream.seek(0)
        self.arrays: List[Tuple[pickled.Path, Array]] = self._list()

    def _list(self) -> List[Tuple[pickled.Path, Array]]:
        return [((), npy_layout(self.stream.read(HEAD_BYTES)))]

    def values(self, array: Array, buffer: Any = None) -> Any:
        """They are valid until the next call with the same `buffer`, which is any key."""
        return array.values(lambda at, count: self._read(array, array.start + at * array.width, count, buffer))

    def check_rest(self) -> None:
        """Raises Damage for what reading the ids did not show."""

    def _read(self, array: Array, start: int, count: int, buffer: Any) -> Any:
        if not isinstance(array.place, bytes):
            return self._read_stored(array, start, count, buffer)
        if start + count * array.width > len(array.place):
            raise corrupt("An array has fewer values than its shape says.")
        return np.frombuffer(array.place, array.dtype, count, start)

    def _read_stored(self, array: Array, start: int, count: int, buffer: Any) -> Any:
        if start + count * array.width > self.size:
            raise cut("The file ends inside an array.", self.size)
        room = self._room(buffer, count * array.width)
        self.stream.seek(start)
        if self.stream.readinto(room.data) != len(room):  # type: ignore[attr-defined]
            raise OSError("it shrank while it was being read")
        self._on_read(len(room))
        return room.view(array.dtype)

    def _room(self, buffer: Any, size: int) -> Any:
        if buffer not in self._buffers or len(self._buffers[buffer]) < size:
            self._buffers[buffer] = np.empty(size, np.uint8)
        return self._buffers[buffer][:size]


class SafetensorsFile(ArrayFile):
    """The header's length as a uint64, the header in JSON, then the tensors, with no gap between them."""

    def _list(self) -> List[Tuple[pickled.Path, Array]]:
        length = int.from_bytes(self.stream.read(8), "little")
        if 8 + length > self.size:
            raise cut("The file ends inside its safetensors header.", self.size)
        if length > MAX_METADATA_BYTES:
            raise Unread.over("a header", MAX_METADATA_BYTES)
        arrays, self._spans = [], [(8 + length, 8 + length)]
        try:
            header = json_object(self.stream.read(length).decode().encode())
            if not all(type(value) is str for value in (header.pop("__metadata__", None) or {}).values()):
                raise ValueError
            for name, entry in header.items():
                shape, (start, stop) = entry["shape"], entry["data_offsets"]
                dtype = (
                    "|V1" if entry["dtype"].startswith(("F4", "F6_", "F8_")) else _SAFETENSORS_DTYPES[entry["dtype"]]
                )
                array = Array(dtype, tuple(shape), None, 8 + length + start)
                is_plain = type(shape) is list and all(map(is_count, (start, stop, *shape)))
                if not is_plain or (dtype != "|V1" and stop - start != array.size * array.width):
                    raise ValueError
                arrays.append(((name,), array))
                self._spans.append((array.start, 8 + length + stop))
        except (BadCheckpoint, AttributeError, LookupError, TypeError, ValueError):
            raise corrupt("The safetensors header cannot be parsed, or contradicts itself.", 0) from None
        return list(arrays)

    def check_rest(self) -> None:
        spans = sorted(self._spans)
        if any(stop != start for (_, stop), (start, _) in zip(spans, spans[1:])):
            raise corrupt("The tensors in the header overlap, or leave a gap.", 0)
        _check_size(self.size, spans[-1][1])


class PickleFile(ArrayFile):
    """A plain pickle, or what PyTorch wrote before 1.6: five pickles, then each storage after its length."""

    _end: Optional[int] = None

    def _list(self) -> List[Tuple[pickled.Path, Array]]:
        is_torch = pytorch.starts_old_format(self.stream.read(32))
        self.stream.seek(0)
        for _ in range(3 * is_torch):
            pickled.described(self.stream)
        found = pickled.arrays_in_stream(self.stream)
        self.is_opaque = found.is_opaque or (not is_torch and (self.stream.tell() < self.size or bool(found.storages)))
        if not is_torch:
            return found.arrays
        try:
            keys, starts = [key for _, key in pickled.described(self.stream).items], {}
            self._end = self.stream.tell()
            for key in keys:
                starts[key], self._end = self._end + 8, self._end + 8 + found.storages[key]
            return [
                (path, one._replace(place=None, start=starts[one.place] + one.start) if type(one.place) is str else one)
                for path, one in found.arrays
            ]
        except (AttributeError, KeyError, TypeError):
            raise corrupt("The list of storages does not agree with the tensors.") from None

    def check_rest(self) -> None:
        _check_size(self.size, self._end or self.size)


def _check_size(size: int, end: int) -> None:
    if size < end:
        raise cut(f"The file ends {plural(end - size, 'byte')} before its last tensor does.", size)
    if size > end:
        raise trailing(f"The last tensor is followed by {plural(size - end, 'byte')}.", end)
