"""What bytes without a header look like, as numbers."""

import struct
from typing import Any, Optional, Sequence

_LARGEST_ID = 2**22


def _unpacked(head: bytes, code: str) -> Sequence[Any]:
    """Zeros are left out: all kinds of data have runs of them."""
    return list(filter(None, struct.unpack_from(f"<{len(head) // struct.calcsize(code)}{code}", head)))


def likely_dtype(head: bytes, at_most: int = 8) -> Optional[str]:
    """The type of ids that these bytes look like, of so many bytes at most. It is only ever suggested."""
    for dtype, code in (("int64", "q"), ("uint32", "i")):
        values = _unpacked(head, code) if struct.calcsize(code) <= at_most else []
        if sum(-100 <= value < _LARGEST_ID for value in values) > 0.9 * len(values):
            return "int32" if dtype == "uint32" and min(values) < 0 else dtype
    # Common tokens have low ids, so upper bytes are small far more often than lower ones. In other data they are alike.
    values = _unpacked(head, "H") if at_most == 8 or at_most == 2 else []
    lead = max(sum((value >> 8 < small) - (value % 256 < small) for value in values) for small in (1, 32))
    return "uint16" if lead > 0.25 * len(values) else None


def ids_in(head: bytes, dtype: str) -> Sequence[Any]:
    return _unpacked(head, {"uint16": "H", "uint32": "I", "int32": "i", "int64": "q"}[dtype])


def are_floats(head: bytes) -> bool:
    """As weights are: of both signs, and neither huge nor tiny. bfloat16 passes for float32."""
    for code, low, high in (("f", 1e-12, 1e4), ("e", 1e-4, 16), ("d", 1e-12, 1e4)):
        values = _unpacked(head, code)
        counts = [sum(low < sign * value < high for value in values) for sign in (1, -1)]
        if len(values) >= 64 and sum(counts) > 0.95 * len(values) and min(counts) > 0.2 * len(values):
            return True
    return False


def are_offsets(head: bytes) -> bool:
    dtype = likely_dtype(head)
    values = ids_in(head, dtype) if dtype else ()
    return len(values) > 1 and 0 < values[0] < values[-1] and list(values) == sorted(values)
