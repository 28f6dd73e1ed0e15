"""Tells where a damaged record ends, so that TFRecord frames inside its bytes are not taken for records."""

from typing import Iterator, Optional, Tuple

from t2t_guard.auditor.formats.tfrecord.framing import (
    FRAME_BYTES,
    HEADER_BYTES,
    MAX_RECORD_BYTES,
    frame,
    payload_length,
)
from t2t_guard.auditor.formats.tfrecord.window import Window
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2
from t2t_guard.protobuf import Malformed, read_varint

LOOK_BEHIND = 10  # Two tags with their lengths.


def size_by_payload(window: Window) -> Tuple[int, bool]:
    """The size of a record with a ruined header, which an Example states itself, and whether its checksum agrees."""
    length = tried = 0
    for tags in ((TAG_1, TAG_2), (TAG_2,)):
        window.fill(HEADER_BYTES + length + 6)
        opening = window.peek(6, skip=HEADER_BYTES + length)
        try:
            length += sum(read_varint(opening, 1)) if opening and opening[0] in tags else MAX_RECORD_BYTES
        except Malformed:
            break
        if length >= MAX_RECORD_BYTES or not window.fill(length + FRAME_BYTES):
            break
        tried = length
        record = window.peek(length + 4, skip=HEADER_BYTES)
        if frame(record[:-4])[-4:] == record[-4:]:
            return length + FRAME_BYTES, True
    return tried, False


def size_of_bytes_value(before: bytes, window: Window) -> Optional[int]:
    """If the header in view opens a value of a BytesList, that value's size. `before` holds the bytes just passed."""
    for start, size in _openings(before):
        is_only_value = any(outer == len(before) - start + size for _, outer in _openings(before[:start]))
        if FRAME_BYTES <= size <= MAX_RECORD_BYTES and (is_only_value or _is_whole_frames(window, size)):
            return size
    return None


def _openings(before: bytes) -> Iterator[Tuple[int, int]]:
    """Each way to read the last bytes as a field's tag and length: where the tag is, and the length."""
    for start in range(max(0, len(before) - 5), len(before) - 1):
        digits = before[start + 1 :]
        if before[start] == TAG_1 and digits[-1] < 0x80 and all(digit >= 0x80 for digit in digits[:-1]):
            yield start, read_varint(digits, 0)[0]


def _is_whole_frames(window: Window, size: int) -> bool:
    at = 0
    while at < size and window.fill(at + HEADER_BYTES):
        length = payload_length(window.peek(HEADER_BYTES, skip=at))
        if length is None:
            return False
        at += length + FRAME_BYTES
    return at == size
