"""A record is a length, its checksum, the payload and its checksum."""

import struct
from functools import lru_cache
from typing import Optional

from google_crc32c import value as crc32c

HEADER_BYTES = 12
FRAME_BYTES = 16
MASK_DELTA = 0xA282EAD8
MAX_RECORD_BYTES = 128 * 2**20


def masked_crc(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + MASK_DELTA) & 0xFFFFFFFF


@lru_cache(maxsize=1024)
def header_for(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked_crc(packed))


def frame(payload: bytes) -> bytes:
    return header_for(len(payload)) + payload + struct.pack("<I", masked_crc(payload))


def payload_length(header: bytes) -> Optional[int]:
    """None unless `header` begins with a length and its right checksum."""
    length = int.from_bytes(header[:8], "little")
    return length if header[:HEADER_BYTES] == header_for(length) else None


def could_begin_header(fragment: bytes) -> bool:
    length = int.from_bytes(fragment[:8], "little")
    return length <= MAX_RECORD_BYTES and header_for(length).startswith(fragment)


def is_half_of_header(header: bytes, length: int) -> bool:
    """Whether one of a damaged header's two fields still agrees with this payload length."""
    if length < 0:
        return False
    right = header_for(length)
    return any(header) and (header[:8] == right[:8] or header[8:] == right[8:])
