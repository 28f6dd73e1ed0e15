"""Finds records in a block of bytes."""

import struct
from typing import Dict, List

import numpy as np

from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, MASK_DELTA, crc32c, payload_length

_SEARCH_BYTES = 16 * 2**10
_CRC_OF_ZERO = crc32c(bytes(8))
# A CRC is linear: that of a length is the sum of what each of its bytes adds.
_CRC_PARTS = np.array(
    [[crc32c(struct.pack("<Q", byte << 8 * i)) ^ _CRC_OF_ZERO for byte in range(256)] for i in range(4)],
    np.uint32,
)
_unpack_crc = struct.Struct("<I").unpack_from


def intact_records(block: bytes, stop: int) -> List[int]:
    """Where each intact record at the block's front starts, and then where the last one ends."""
    offsets, at, size = [0], 0, len(block)
    sizes: Dict[bytes, int] = {}  # Headers repeat, and a lookup is faster than a checksum.
    while at < stop:
        header = block[at : at + HEADER_BYTES]
        if header not in sizes:
            length = payload_length(header)
            if length is None:
                break
            sizes[header] = length + FRAME_BYTES
        end = at + sizes[header]
        if end > size:
            break
        crc = crc32c(block[at + HEADER_BYTES : end - 4])
        if ((crc >> 15 | crc << 17) + MASK_DELTA) & 0xFFFFFFFF != _unpack_crc(block, end - 4)[0]:
            break
        offsets.append(end)
        at = end
    return offsets


def find_header(data: memoryview) -> int:
    for start in range(0, len(data) - HEADER_BYTES + 1, _SEARCH_BYTES):
        block = np.frombuffer(bytes(data[start : start + _SEARCH_BYTES + HEADER_BYTES - 1]), np.uint8)
        if not block.any():
            continue
        words = np.ndarray(len(block) - 3, "<u4", block, strides=(1,))
        at = np.flatnonzero(words[4:-4] == 0)
        crc = np.full(len(at), _CRC_OF_ZERO, np.uint32)
        for i in range(4):
            crc ^= _CRC_PARTS[i][block[at + i]]
        valid = at[(crc >> 15 | crc << 17) + np.uint32(MASK_DELTA) == words[at + 8]]
        if len(valid):
            return start + int(valid[0])
    return -1
