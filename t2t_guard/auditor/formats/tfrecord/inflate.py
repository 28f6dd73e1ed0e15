"""Recognises a TFRecord file's compression by its content."""

import zlib

from t2t_guard.auditor.formats.compression import GZIP_MAGIC, WINDOW_BITS
from t2t_guard.auditor.formats.tfrecord.framing import payload_length

HEAD_BYTES = 4096


def compression_of(head: bytes) -> str:
    # A plain file's first length can look like either magic number, so its checksum comes first.
    if payload_length(head) is not None or len(head) < 2:
        return "none"
    if head.startswith(GZIP_MAGIC) and head[2:3] in (b"\x08", b""):
        return "gzip"
    # One pair of bytes in 2,000 passes for a zlib header, so some of the stream must inflate too.
    if head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0:
        try:
            zlib.decompressobj().decompress(head, 1)
        except zlib.error:
            return "none"
        return "zlib"
    return "none"


def inflated_head(head: bytes) -> bytes:
    """The beginning of a file's content, as far as its first bytes give it."""
    compression = compression_of(head)
    if compression == "none":
        return head
    try:
        return zlib.decompressobj(WINDOW_BITS[compression]).decompress(head, 64)
    except zlib.error:
        return b""
