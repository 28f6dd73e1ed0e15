"""Names what a file is from its first bytes."""

import codecs
import re
import zlib
from typing import Optional

from t2t_guard.storage import git_lfs

LFS_POINTER = "a git-lfs pointer"
WEB_PAGE = "an HTML or XML page"
ERROR_REPLY = "a web server's error message"
UNKNOWN = "binary data of an unknown format"
RIEGELI = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"

_GZIP, _ZIP = b"\x1f\x8b\x08", b"PK\x03\x04"
_CONTROL_BYTE = re.compile(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_STORES = (
    (b"PAR1", "a Parquet file"),
    (b"ARROW1", "an Arrow file"),
    (b"\x93NUMPY", "a NumPy array"),
    (RIEGELI, "an ArrayRecord or Riegeli file"),
    (b"MMIDIDX", "a Megatron or fairseq index"),
)
_BY_MAGIC = (
    ((codecs.BOM_UTF8, b"\xff\xfe", b"\xfe\xff"), "text, or was saved as text: it has a byte order mark"),
    (_GZIP, "gzipped"),
    (_ZIP, "a zip archive"),
    (b"\x89HDF", "an HDF5 file"),
    (b"BZh", "compressed with bzip2"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard"),
    *_STORES,
)


def known_format(head: bytes) -> Optional[str]:
    """A format with a signature. Records found inside such a file are not worth searching for."""
    start = head[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else head
    start = start.lstrip().lower()
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<error")):
        return WEB_PAGE
    if len(head) < 100 and any(word in start for word in (b"not found", b"forbidden", b"access denied")):
        return ERROR_REPLY
    if git_lfs.is_pointer(head):
        return LFS_POINTER
    if head[257:262] == b"ustar":
        return "a tar archive"
    if head[4:8] == bytes(4):  # The upper half of a length: a record's header, however damaged.
        return None
    return next((name for magic, name in _BY_MAGIC if head.startswith(magic)), None)


def is_token_store(head: bytes) -> bool:
    return any(head.startswith(magic) for magic, _ in _STORES)


def is_text(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not _CONTROL_BYTE.search(head)


def identify(head: bytes) -> str:
    known = known_format(head)
    if known:
        return known
    if head.startswith(_GZIP):  # With no time in its header, it passes for a length above.
        return "gzipped"
    if not any(head):
        return "filled with zeros"
    return "a text file" if is_text(head) else UNKNOWN


def inflated_start(head: bytes) -> Optional[bytes]:
    """None unless the file is gzipped."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(head, 4096) if head.startswith(_GZIP) else None
    except zlib.error:
        return head


def is_whole_gzip(content: bytes) -> bool:
    stream = zlib.decompressobj(zlib.MAX_WBITS + 16)
    try:
        stream.decompress(content)
    except zlib.error:
        return False
    return stream.eof


def first_archive_member(head: bytes) -> Optional[str]:
    """The name of the first file in a tar or zip archive; empty if the head does not show it. None for other files."""
    if head.startswith(_ZIP):
        return head[30 : 30 + int.from_bytes(head[26:28], "little")].decode("utf-8", "replace")
    blocks = [head[at : at + 512] for at in range(0, len(head), 512)]
    files = (block for block in blocks if block[257:262] == b"ustar" and block[156:157] in (b"0", b"\0"))
    return next(files, b"")[:100].rstrip(b"\0").decode("utf-8", "replace") if head[257:262] == b"ustar" else None
