"""Keras weights: an HDF5 file, by itself or inside a `.keras` zip. Reading one needs h5py."""

import io
import os
import re
import struct
import zipfile
from typing import Any, BinaryIO

from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shapes

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
WEIGHTS = "model.weights.h5"
_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the member's name and of its extra field.


def read_zip(archive: zipfile.ZipFile, stream: BinaryIO) -> Shapes:
    member = archive.getinfo(WEIGHTS)
    with archive.open(member) as inflating:  # Opening checks the member's header.
        if member.compress_type != zipfile.ZIP_STORED:
            return read_hdf5(inflating)
    # zipfile would seek by reading through the weights.
    stream.seek(member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size)))
    return read_hdf5(_Window(stream, start, member.file_size))


def read_hdf5(stream: Any) -> Shapes:
    try:
        import h5py  # type: ignore[import-not-found]
    except ImportError:
        raise BadCheckpoint("Keras weights need h5py: pip install h5py") from None
    shapes: Shapes = {}

    def visit(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            shapes[_name(path, item.parent)] = tuple(map(int, item.shape))

    try:
        with h5py.File(stream, "r") as file:
            file.visititems(visit)
    except Exception:  # HDF5 reports damage as any of a dozen exceptions.
        raise BadCheckpoint("it is an HDF5 file that is cut short or damaged") from None
    return shapes


def _name(path: str, variables: Any) -> str:
    """`layers/dense/vars/0` becomes `layers/dense/kernel`, or for a layer named head, `layers/dense:head/kernel`."""
    layer, found, number = path.rpartition("/vars/")
    if not found:
        return re.sub(r":0$", "", path)  # The older layout names each variable.
    given, by_class = variables.attrs.get("name"), re.search(r"(?:^|/)layers/([^/]+?)(?:_\d+)?$", layer)
    if by_class and isinstance(given, str) and not re.fullmatch(rf"{re.escape(by_class[1])}(_\d+)?", given):
        layer += f":{given}"
    is_dense = len(variables) == 2 and [len(getattr(variables.get(key), "shape", ())) for key in "01"] == [2, 1]
    if is_dense or (by_class and by_class[1] == "dense"):
        return f"{layer}/{'kernel' if number == '0' else 'bias' if number == '1' else number}"
    return f"{layer}/{'weight' if len(variables) == 1 else number}"


class _Window(io.RawIOBase):
    """A part of a stream, as a stream."""

    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        self._stream, self._start, self._size, self._position = stream, start, size, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self._start + self._position)
        content = self._stream.read(max(0, min(len(buffer), self._size - self._position)))
        memoryview(buffer).cast("B")[: len(content)] = content
        self._position += len(content)
        return len(content)
