"""The width of ids in a file that does not record it."""

from typing import Any, List, Optional

from t2t_guard import storage
from t2t_guard.auditor.formats.columnar.faults import bad_index
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.formatting import plural

_MIN_PAIRS, _STRONG_PAIRS = 16, 256
_MAX_UPPER_HALF = 15  # Of an id below a million.


def dtype_from_count(size: int, count: int, stated: Optional[str], index: str) -> str:
    """`count` is the number of ids that the file `index` lists."""
    for dtype in [stated] if stated else ["<u2", "<u4", "<u8", "<u1"]:
        if count * int(dtype[-1]) == size:
            return dtype
    each = f" of {plural(int(stated[-1]), 'byte')}" if stated else ""
    raise bad_index(
        f"The file has {plural(size, 'byte')}, which is not the {plural(count, 'id')}{each} "
        f"that {storage.basename(index)} lists."
    )


def wrong_width(ids: Any, bound: int) -> List[Fault]:
    """Whether a file's first ids look narrower or wider than they were written."""
    width, unsigned = ids.itemsize, ids.view(f"<u{ids.itemsize}")
    low, high = unsigned[0 : len(ids) - 1 : 2], unsigned[1::2]
    if len(high) < _MIN_PAIRS:
        return []
    is_upper_half = (high <= _MAX_UPPER_HALF) | (high == 256**width - 1)
    are_halves = is_upper_half.mean() > 0.98 and (low > _MAX_UPPER_HALF).mean() > 0.3
    are_halves |= not high.any() and len(set(low.tolist())) > 2
    if are_halves and width < 8:
        other, sign = f"uint{16 * width}" if width < 4 else "int64", "every second one is zero or nearly so"
    elif width > 2 and (unsigned >> (4 * width) > _MAX_UPPER_HALF).mean() > 0.5 and _fit(ids, width // 2, bound):
        other, sign = f"uint{4 * width}", "most are far too large, though their halves are in range"
    elif width == 8 and (unsigned >> 48 > 0).mean() > 0.5 and _fit(ids, 2, bound):
        other, sign = "uint16", "most are far too large, though their quarters are in range"
    else:
        return []
    message = f"The ids were read as {ids.dtype.name}, but look like {other}: {sign}. Try --dtype {other}."
    is_strong = len(high) >= _STRONG_PAIRS and len(set(low.tolist())) >= _MIN_PAIRS
    return [Fault("wrong_width", message, "wrong_dtype", ERROR if is_strong else None)]


def _fit(ids: Any, width: int, bound: int) -> bool:
    return bool((ids.view(f"<u{width}") <= min(bound, 2**22, 256**width) - 1).mean() > 0.9)
