"""Recognises the Snappy framing of TensorFlow's writer. The audit does not read it."""

from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, payload_length
from t2t_guard.auditor.formats.tfrecord.wire import Reader
from t2t_guard.protobuf import Malformed

_LITERAL, _SHORT_COPY = 0, 1


def is_snappy(head: bytes) -> bool:
    """A block is its size in four bytes, its inflated size as a varint, then literals and copies."""
    block, out = Reader(head, 4, max(4, len(head)), set()), bytearray()
    try:
        block.varint()
        while len(out) < HEADER_BYTES:
            tag = _number(block, 1)
            kind, size = tag & 3, (tag >> 2) + 1
            if kind == _LITERAL:
                size = _number(block, size - 60) + 1 if size > 60 else size
                out += bytes(_number(block, 1) for _ in range(min(size, HEADER_BYTES)))
                continue
            back = tag >> 5 << 8 | _number(block, 1) if kind == _SHORT_COPY else _number(block, 2 * kind - 2)
            if not 0 < back <= len(out):
                return False
            for _ in range((tag >> 2 & 7) + 4 if kind == _SHORT_COPY else size):
                out.append(out[-back])
    except Malformed:
        return False
    return payload_length(bytes(out)) is not None


def _number(block: Reader, size: int) -> int:
    block.skip(size)
    return int.from_bytes(block.data[block.at - size : block.at], "little")
