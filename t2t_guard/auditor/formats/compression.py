"""Inflates gzip, zlib and Zstandard in bounded memory."""

import importlib
import re
import zlib
from contextlib import suppress
from enum import Enum
from typing import Any, BinaryIO, Generator, Iterator, Optional, Tuple

from t2t_guard.auditor.formats.columnar.faults import INSTALL, Unread

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_RESERVED_FLAGS = 0xE0
_ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # pzstd begins with one that is skipped.
_ZSTD_WINDOW_BYTES = 128 * 2**20  # The library's own limit.
WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT_BYTES, _OUTPUT_BYTES = 128 * 2**10, 256 * 2**10


class Ending(Enum):
    WHOLE = "whole"
    CUT = "cut"
    CORRUPT = "corrupt"
    TRAILING_BYTES = "trailing"


class Inflater:
    """A readable stream of inflated bytes. It ends at any damage, which `ending` then names."""

    def __init__(self, raw: BinaryIO, compression: str) -> None:
        self.ending = Ending.WHOLE
        self.members = self.unread_bytes = 0
        self.data_after_empty_member = False
        self._raw = raw
        self._compression = compression
        self._pieces = self._inflate()
        self._piece = memoryview(b"")

    def readinto(self, room: memoryview) -> int:
        if not self._piece:
            self._piece = memoryview(next(filter(None, self._pieces), b""))
        size = min(len(room), len(self._piece))
        room[:size] = self._piece[:size]
        self._piece = self._piece[size:]
        return size

    def read(self, size: int) -> bytes:
        room, done = memoryview(bytearray(size)), 0
        while done < size:
            count = self.readinto(room[done:])
            if not count:
                break
            done += count
        return bytes(room[:done])

    def _inflate(self) -> Iterator[bytes]:
        """ISA-L is faster, but zlib, which TensorFlow uses, has the last word on anything odd."""
        delivered = 0
        isal = _isal()
        if isal:
            for piece in self._members(isal):
                delivered += len(piece)
                yield piece
            if self.ending is Ending.WHOLE:
                return
        for piece in self._members(zlib):
            yield piece[delivered:]
            delivered = max(0, delivered - len(piece))

    def _members(self, library: Any) -> Iterator[bytes]:
        self._raw.seek(0)
        self.ending, self.members, self.data_after_empty_member = Ending.WHOLE, 0, False
        self._saw_empty_member = False
        pending = self._raw.read(_INPUT_BYTES)
        while pending:
            if len(pending) < 4:
                pending += self._raw.read(_INPUT_BYTES)
            is_gzip = self._compression == "gzip" and pending.startswith(GZIP_MAGIC)
            if self.members and not is_gzip:
                self.ending = Ending.TRAILING_BYTES
                return
            if is_gzip and len(pending) > 3 and pending[3] & _GZIP_RESERVED_FLAGS:  # ISA-L lets these pass.
                self.ending = Ending.CORRUPT
                return
            self.members += 1
            rest = yield from self._member(library, pending)
            pending = b"" if rest is None else rest or self._raw.read(_INPUT_BYTES)

    def _member(self, library: Any, pending: bytes) -> Generator[bytes, None, Optional[bytes]]:
        """Returns the bytes read past the member's end, or None if it is damaged."""
        stream = library.decompressobj(WINDOW_BITS[self._compression])
        is_empty = True
        while not stream.eof:
            before = stream.copy() if library is zlib else None
            try:
                piece = stream.decompress(pending, _OUTPUT_BYTES)
            except library.error:
                self.ending = Ending.CORRUPT
                if before:
                    salvaged, used = _salvage(before, pending)
                    position = self._raw.tell()
                    self.unread_bytes = self._raw.seek(0, 2) - position + len(pending) - used
                    yield salvaged
                return None
            if piece:
                is_empty = False
                self.data_after_empty_member = self._saw_empty_member
                yield piece
            pending = stream.unconsumed_tail
            if not pending and not stream.eof and len(piece) < _OUTPUT_BYTES:
                pending = self._raw.read(_INPUT_BYTES)
                if not pending:
                    self.ending = Ending.CUT
                    return None
        self._saw_empty_member |= is_empty
        return stream.unused_data


class _ZstdInflater(Inflater):
    def _inflate(self) -> Iterator[bytes]:
        zstd = _zstd()
        self._raw.seek(0)
        pending = self._raw.read(_INPUT_BYTES)
        while _ZSTD_FRAME.match(pending):
            frame = zstd.ZstdDecompressor()
            while not frame.eof:
                pending = pending or (self._raw.read(_INPUT_BYTES) if frame.needs_input else b"")
                if frame.needs_input and not pending:
                    self.ending = Ending.CUT
                    return
                try:
                    piece, pending = frame.decompress(pending, _OUTPUT_BYTES), b""
                except zstd.ZstdError as error:
                    if "too much memory" in str(error):  # The library gives no code.
                        raise Unread.over("a Zstandard window", _ZSTD_WINDOW_BYTES) from None
                    self.ending = Ending.CORRUPT
                    return
                yield piece
            pending = frame.unused_data + self._raw.read(4)
        self.ending = Ending.TRAILING_BYTES if pending else Ending.WHOLE


def codec_of(head: bytes) -> str:
    """By a signature, which zlib lacks."""
    return "gzip" if head.startswith(GZIP_MAGIC) else "zstd" if _ZSTD_FRAME.match(head) else "none"


def inflater_for(raw: BinaryIO, codec: str) -> Inflater:
    """For Zstandard, reading may raise Unread."""
    return (_ZstdInflater if codec == "zstd" else Inflater)(raw, codec)


def deflater_for(codec: str) -> Any:
    """With `compress` and `flush`, and a checksum. None for "none"."""
    if codec == "zstd":
        return _zstd().ZstdCompressor(options={_zstd().CompressionParameter.checksum_flag: 1})
    return zlib.compressobj(wbits=WINDOW_BITS[codec]) if codec in WINDOW_BITS else None


def content_start(raw: BinaryIO, size: int) -> bytes:
    """The first bytes of a file that may be compressed. Empty if they cannot be inflated."""
    raw.seek(0)
    codec = codec_of(raw.read(4))
    raw.seek(0)
    with suppress(Unread):
        return (raw if codec == "none" else inflater_for(raw, codec)).read(size)
    return b""


def _zstd() -> Any:
    for module in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return importlib.import_module(module)
    raise Unread(f"is compressed with Zstandard, which needs Python 3.14 or backports.zstd: {INSTALL}")


def _salvage(stream: Any, compressed: bytes) -> Tuple[bytes, int]:
    """A failing call loses all its output, so replay it byte by byte. Also returns the bytes that inflated."""
    output, i = bytearray(), 0
    try:
        for i in range(len(compressed)):
            output += stream.decompress(compressed[i : i + 1])
    except zlib.error:
        pass
    return bytes(output), i


def _isal() -> Optional[Any]:
    try:
        from isal import isal_zlib
    except ImportError:
        return None
    return isal_zlib
