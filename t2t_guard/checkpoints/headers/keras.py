"""Keras weights: an HDF5 file, by itself or inside a `.keras` zip. Reading one needs h5py."""

import io
import os
import re
import struct
import zipfile
from typing import Any, BinaryIO, List, Tuple

from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shape, Shapes
from t2t_guard.checkpoints.tables import CLASSES, NEXT_SENTENCE, OUTPUT_WORDS, purpose_of

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
WEIGHTS = "model.weights.h5"
_NUMBERED = "/#"  # Before the number of a variable that has no name yet.
_BY_CLASS = re.compile(r"(?:^|/)layers/([^/:]+?)(?:_\d+)?(:[^/]*)?$")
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


def layer_path(path: str, given: Any) -> str:
    """A layer in a list is stored under its class. A name that the user gave it is added: `layers/dense:head`."""
    by_class = _BY_CLASS.search(path)
    is_own = by_class and isinstance(given, str) and not re.fullmatch(rf"{re.escape(by_class[1])}(_\d+)?", given)
    return f"{path}:{given}" if is_own else path


def with_names(shapes: Shapes) -> Shapes:
    """Keras 3 numbers a layer's variables. Here the first becomes `kernel` or `weight`."""
    named = {}
    for name, shape in shapes.items():
        layer, found, number = name.rpartition(_NUMBERED)
        if found and number == "0" and len(shape) == 2:
            rest = [shapes[key] for key in (f"{layer}{_NUMBERED}{n}" for n in "123") if key in shapes]
            number, shape = _first_matrix(layer, shape, rest)
        named[f"{layer}/{number}" if found else name] = shape
    return named


def _first_matrix(layer: str, shape: Shape, rest: List[Shape]) -> Tuple[str, Shape]:
    """The file does not say whether it is a table or a dense layer's kernel, whose columns are the ids."""
    purpose = purpose_of(layer)
    by_class = _BY_CLASS.search(layer)
    kind = by_class[1] if by_class else layer.rpartition("/")[2]
    # A bias, or a quantizer's scales, has one entry for each id, even where two columns are packed into one.
    sizes = [other[-1] for other in rest if other]
    is_dense = kind == "dense" or purpose in (OUTPUT_WORDS, CLASSES, NEXT_SENTENCE)
    if is_dense or (not purpose and "emb" not in kind and rest == [shape[1:]]):
        return "kernel", (shape[0], sizes[0] if sizes and sizes[0] else shape[1])
    return "weight" if not rest or "emb" in kind or purpose else "0", shape


def _name(path: str, variables: Any) -> str:
    layer, found, number = path.rpartition("/vars/")
    if not found:
        return re.sub(r":0$", "", path)  # The older layout names each variable.
    return layer_path(layer, variables.attrs.get("name")) + _NUMBERED + number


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
