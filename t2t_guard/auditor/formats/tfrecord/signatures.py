"""Names what a file is when it is not a TFRecord file."""

import codecs
from typing import Optional

from t2t_guard.auditor.results.kinds import Fault

LFS_POINTER = "a git-lfs pointer"
WEB_PAGE = "an HTML or XML page"
ERROR_REPLY = "a web server's error message"

_BY_MAGIC = (
    (b"version https://git-lfs", LFS_POINTER),
    ((codecs.BOM_UTF8, b"\xff\xfe", b"\xfe\xff"), "text, or was saved as text: it has a byte order mark"),
    (b"\x1f\x8b\x08", "gzipped twice"),
    (b"PK\x03\x04", "a zip archive"),
    (b"BZh", "compressed with bzip2"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard"),
    (b"PAR1", "a Parquet file"),
    (b"ARROW1", "an Arrow file"),
    (b"\x93NUMPY", "a NumPy array"),
)


def known_format(head: bytes) -> Optional[str]:
    """A format with a signature. Records found inside such a file are not worth searching for."""
    start = head[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else head
    start = start.lstrip().lower()
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<error")):
        return WEB_PAGE
    if len(head) < 100 and any(word in start for word in (b"not found", b"forbidden", b"access denied")):
        return ERROR_REPLY
    if head[257:262] == b"ustar":
        return "a tar archive"
    if head[4:8] == bytes(4):  # The upper half of a length: a record's header, however damaged.
        return None
    return next((name for magic, name in _BY_MAGIC if head.startswith(magic)), None)


def not_tfrecord(head: bytes, is_inflated: bool) -> Fault:
    content = _identify(head)
    cause = "not_downloaded" if content in (LFS_POINTER, WEB_PAGE, ERROR_REPLY) else "not_record_data"
    return Fault("not_tfrecord", f"This is not a TFRecord file: {'inflated, ' * is_inflated}it is {content}.", cause)


def _identify(head: bytes) -> str:
    known = known_format(head)
    if known:
        return known
    if not any(head):
        return "filled with zeros"
    if all(byte >= 0x20 or byte in b"\t\n\r" for byte in head):
        return "a text file"
    if head[4:12] == bytes(8):
        return "framed without checksums"
    if head.startswith(b"\n"):
        return "perhaps an Example without a record's frame"
    return "binary data of an unknown format"
