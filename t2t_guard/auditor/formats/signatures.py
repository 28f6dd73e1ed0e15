"""Names what a file is from its first bytes."""

import codecs
import re
import zlib
from typing import Optional, Tuple

from t2t_guard.auditor.results.files import Why
from t2t_guard.storage import git_lfs

LFS_POINTER = "a git-lfs pointer"
WEB_PAGE = "an HTML or XML page"
ERROR_REPLY = "a web server's error message"
UNKNOWN = "binary data of an unknown format"
RIEGELI = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"

GZIP, ZSTD, ZIP, HDF5 = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\x89HDF"
COMPRESSED = (GZIP, ZSTD, b"BZh", b"\xfd7zXZ")

_PICKLE = re.compile(rb"\x80\x02[\x8a}\]c(]|\x80\x03[}\]c(]|\x80[\x04\x05](\x95.{4}\0{4}|[}\]]\x94)", re.S)
_PRINTABLE = b"\t\n\r" + bytes(range(32, 127))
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
    (GZIP, "gzipped"),
    (ZIP, "a zip archive"),
    (HDF5, "an HDF5 file"),
    (b"BZh", "compressed with bzip2"),
    (b"\xfd7zXZ", "compressed with xz"),
    (ZSTD, "compressed with Zstandard"),
    *_STORES,
)
_OTHER_KINDS = [
    (re.compile(pattern, re.S), what, why)
    for pattern, what, why in (
        (
            rb"\x89PNG|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a|II\*\0\x08\0\0\0|MM\0\*|%PDF-",
            "a picture or a document",
            Why.NO_IDS,
        ),
        (rb"RIFF|fLaC|OggS|ID3[\x02-\x04]\0|....ftyp|\x1a\x45\xdf\xa3", "sound, video or a picture", Why.NO_IDS),
        (rb"\x7fELF|\xcf\xfa\xed\xfe|MZ\x90\0|!<arch>\n|..\r\n[\0-\x03]\0\0\0.{8}[\xe3c]\0", "a program", Why.NO_IDS),
        (rb"\0\x05\x16\x07|\0\0\0\x01Bud1|b0VIM ", "a file of the system's or an editor's", Why.NO_IDS),
        (rb"crc\0", "a checksum", Why.CHECKSUM),
        (rb"GGUF|....TFL3|lmgg|tjgg|\x0c\xdb\x3a\x2a", "a model's weights", Why.WEIGHTS),
        (rb"[\x81-\x8f\xde].{,400}?[\xc7-\xc9].{1,4}\x01\x93.{1,30}?[\xa7\xa8]b?float", "Flax's weights", Why.WEIGHTS),
        (rb"\xba\x16\x4f\x2f|mmap lm http", "a fastText or KenLM model", Why.WEIGHTS),
        (rb":W&B", "a Weights & Biases log", Why.TRAINING_LOG),
        (rb".{4}\0{4}.{4}\x09.{8}.{0,16}brain\.Event:", "a TensorBoard log", Why.TRAINING_LOG),
    )
]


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
    if is_tar(head):
        return "a tar archive"
    if head[4:8] == bytes(4):  # The upper half of a length: a record's header, however damaged.
        return None
    return next((name for magic, name in _BY_MAGIC if head.startswith(magic)), None)


def other_kind(head: bytes) -> Optional[Tuple[str, Why]]:
    """A format that has no place for ids."""
    return next(((what, why) for pattern, what, why in _OTHER_KINDS if pattern.match(head)), None)


def is_token_store(head: bytes) -> bool:
    return any(head.startswith(magic) for magic, _ in _STORES)


def is_text(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not _CONTROL_BYTE.search(head)


def is_mostly_text(head: bytes) -> bool:
    """As a log with a few stray bytes is, or records of strings."""
    is_ascii = len(head.translate(None, _PRINTABLE)) < 0.15 * len(head)
    return is_text(head) or (len(head) >= 64 and is_ascii)


def identify(head: bytes) -> str:
    known = known_format(head)
    if known:
        return known
    if head.startswith(GZIP):  # With no time in its header, it passes for a length above.
        return "gzipped"
    if not any(head):
        return "filled with zeros"
    return "a text file" if is_text(head) else UNKNOWN


def inflated_start(head: bytes) -> Optional[bytes]:
    """None unless the file is gzipped."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(head, 4096) if head.startswith(GZIP) else None
    except zlib.error:
        return head


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_pickle(head: bytes) -> bool:
    return _PICKLE.match(head) is not None


def is_old_torch(head: bytes) -> bool:
    return is_pickle(head) and b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19" in head[:32]


def is_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{" and head[9:10] in (b'"', b"}", b" ", b"\n")


def first_zip_member(head: bytes) -> str:
    """Empty for other files."""
    end = 30 + int.from_bytes(head[26:28], "little")
    return head[30:end].decode("utf-8", "replace") if head.startswith(ZIP) else ""
