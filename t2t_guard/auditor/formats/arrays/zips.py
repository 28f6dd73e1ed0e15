"""The zip archives that NumPy and PyTorch write."""

import io
import struct
import zipfile
import zlib
from contextlib import contextmanager
from typing import Any, BinaryIO, Dict, Iterator, List, Tuple

from t2t_guard.auditor.formats.arrays import pickled
from t2t_guard.auditor.formats.arrays.files import ArrayFile
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES, Unread, corrupt, first_line
from t2t_guard.auditor.formats.columnar.reader import BATCH_BYTES
from t2t_guard.auditor.formats.flat.array import Array
from t2t_guard.auditor.formats.flat.layout import HEAD_BYTES, npy_layout
from t2t_guard.checkpoints.headers import pytorch

try:
    from isal.isal_zlib import crc32
except ImportError:
    from zlib import crc32  # type: ignore[assignment]

_MAX_INFLATED_BYTES = 128 * 2**20
_MASKED, _FOLDER = 0x2000, 0x10  # A flag of encryption, and an attribute.


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise corrupt(f"The zip archive is cut short or damaged: {first_line(error)}.") from None


class ZippedArrays(ArrayFile):
    """What `np.savez` writes, a `.npy` for each array; or `torch.save`, a pickle and a member for each storage."""

    has_checksums = True

    def _list(self) -> List[Tuple[pickled.Path, Array]]:
        self._members: Dict[str, _Member] = {}
        with _as_damage():
            self._archive = zipfile.ZipFile(self.stream)
            infos = [info for info in self._archive.infolist() if not info.filename.endswith("/")]
            if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
                raise Unread("is a zip archive with a compression that neither NumPy nor PyTorch writes")
            if any(info.header_offset < 0 for info in infos):
                raise ValueError("a member lies before its start")
            self._infos = {info.filename: info for info in infos}
            self._pickle = pytorch.pickle_in(self._archive)
            return self._tensors(self._pickle) if self._pickle else self._npy_members()

    def _npy_members(self) -> List[Tuple[pickled.Path, Array]]:
        arrays: List[Tuple[pickled.Path, Array]] = []
        for name in self._infos:
            with self._archive.open(name) as member:
                head = member.read(HEAD_BYTES if name.endswith(".npy") else 0)
            array = npy_layout(head)._replace(place=name) if head else None
            self.is_opaque |= array is None or array.kind in ("O", "r")
            if array:
                key = name[: -len(".npy")]
                is_unnamed = key.startswith("arr_") and key[4:].isdecimal() and len(key) < 20
                arrays.append(((int(key[4:]) if is_unnamed else key,), array))
        return arrays

    def _tensors(self, member: str) -> List[Tuple[pickled.Path, Array]]:
        if self._infos[member].file_size > MAX_METADATA_BYTES:
            raise Unread(pickled.TOO_LARGE)
        folder = member.partition("/")[0]
        found = pickled.arrays_in(self._member(member).whole())
        self.is_opaque, self._storages = found.is_opaque, {f"{folder}/data/{k}": n for k, n in found.storages.items()}
        order = f"{folder}/byteorder"
        sign = ">" if order in self._infos and self._archive.open(order).read(3) == b"big" else "<"
        return [
            (path, one._replace(place=f"{folder}/data/{one.place}", dtype=one.dtype.replace("<", sign)))
            if type(one.place) is str
            else (path, one)
            for path, one in found.arrays
        ]

    def check_rest(self) -> None:
        with _as_damage():
            self._check_directory()
            for name, size in self._storages.items() if self._pickle else ():
                if name not in self._infos or self._infos[name].file_size < size:
                    raise ValueError(f"it lacks the values of {name}")
            for name in self._infos:
                self._member(name).check()
                del self._members[name]

    def _check_directory(self) -> None:
        """Python's zipfile forgives much at an archive's end, but PyTorch's reader does not."""
        self.stream.seek(max(0, self.size - 98 - len(self._archive.comment)))
        tail = self.stream.read(98)
        mark, disk, first_disk, here, count, size, start = struct.unpack("<4s4H2I", tail[-22:-2])
        stated, locator = [(disk, first_disk, here, count, size, start)], tail[-42:-22]
        end = self.size - 22 - len(self._archive.comment)
        if locator.startswith(b"PK\x06\x07"):
            end -= 76
            stated.append(struct.unpack("<2I4Q", tail[16:56]))
            if struct.unpack("<IQI", locator[4:]) != (0, end, 1) or tail[:12] != b"PK\x06\x06" + struct.pack("<Q", 44):
                raise ValueError("its last records disagree")
        members, directory = len(self._archive.infolist()), self._archive.start_dir
        self.stream.seek(directory)
        entries, at = self.stream.read(max(0, end - directory)), 0
        for _ in range(members):
            at += 46 + sum(struct.unpack_from("<3H", entries, at + 28))  # Its name, extra field and comment.
        is_odd = (i.volume or i.flag_bits & _MASKED or i.external_attr & _FOLDER for i in self._infos.values())
        if at != len(entries) or any(is_odd):
            raise ValueError("its directory has a wrong entry")
        right = (0, 0, members, members, end - directory, directory)
        is_right = all(a in (b, 2**16 - 1, 2**32 - 1) for numbers in stated for a, b in zip(numbers, right))
        if mark != b"PK\x05\x06" or not is_right or stated[-1] != right:
            raise ValueError("its last records disagree with its directory")

    def _member(self, name: str) -> "_Member":
        if name not in self._members:
            if name not in self._infos:
                raise ValueError(f"it lacks {name}")
            self._members[name] = _Member(self._archive, self._infos[name], self.stream, self.size, self._on_read)
        return self._members[name]

    def _read_stored(self, array: Array, start: int, count: int, buffer: Any) -> Any:
        with _as_damage():
            member = self._member(array.place)
            member.prepare(start + count * array.width, array.strides is not None)
            room = self._room(buffer, count * array.width)
            member.read_at(start, room.data)
            return room.view(array.dtype)


class _Member:
    """Sums its bytes as they are read in order, so that its checksum seldom needs a pass of its own."""

    def __init__(
        self, archive: zipfile.ZipFile, info: zipfile.ZipInfo, raw: BinaryIO, size: int, on_read: OnRead
    ) -> None:
        self._info, self._on_read = info, on_read
        self._start = self._summed = self._sum = 0
        self._stream: Any = archive.open(info)  # This checks its header.
        if info.compress_type == zipfile.ZIP_STORED:
            raw.seek(info.header_offset + 26)
            self._start, self._stream = info.header_offset + 30 + sum(struct.unpack("<2H", raw.read(4))), raw
            if info.file_size != info.compress_size or self._start + info.file_size > size:
                raise ValueError(f"{info.filename} has a wrong size")

    def prepare(self, stop: int, is_scattered: bool) -> None:
        if stop > self._info.file_size:
            raise ValueError(f"{self._info.filename} has fewer values than its shape says")
        if is_scattered and isinstance(self._stream, zipfile.ZipExtFile):  # It can only seek by inflating again.
            if self._info.file_size > _MAX_INFLATED_BYTES:
                raise Unread.over("a compressed array in column-major order", _MAX_INFLATED_BYTES)
            self._stream.seek(0)
            self._stream = io.BytesIO(self._stream.read())

    def read_at(self, position: int, room: memoryview) -> int:
        if 0 < position - self._summed <= HEAD_BYTES:  # A header.
            self.read_at(self._summed, memoryview(bytearray(position - self._summed)))
        self._stream.seek(self._start + position)
        if self._stream.readinto(room) != len(room):
            raise ValueError(f"{self._info.filename} ends early")
        if position == self._summed:
            self._sum, self._summed = crc32(room, self._sum), position + len(room)
            self._on_read(len(room))
        return len(room)

    def whole(self) -> bytes:
        content = bytearray(self._info.file_size)
        self.read_at(0, memoryview(content))
        self.check()
        return bytes(content)

    def check(self) -> None:
        size = self._info.file_size
        room = memoryview(bytearray(min(BATCH_BYTES, size - self._summed)))
        while self._summed < size:
            self.read_at(self._summed, room[: size - self._summed])
        if self._info.CRC and self._sum != self._info.CRC:  # PyTorch can be told to write none.
            raise corrupt(f"{self._info.filename} fails its checksum.", self._info.header_offset)
