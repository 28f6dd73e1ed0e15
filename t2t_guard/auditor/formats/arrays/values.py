"""What an array's first values say about whether they are ids."""

from typing import Any, List, Sequence, Tuple

import numpy as np

from t2t_guard.auditor.formats.arrays.files import ArrayFile
from t2t_guard.auditor.formats.flat.array import Array, product
from t2t_guard.auditor.results.files import Numbers, PassedOver

_SAMPLE, _BLOCK = 2**13, 2**19
_SHORTEST_TEXT = 16
_LARGEST_ID = 2**24


def first_values(file: ArrayFile, pieces: Sequence[Array]) -> Any:
    found = [np.empty(0, np.int8)]
    for piece in (piece for piece in pieces[:64] if piece.holds_numbers and sum(map(len, found)) < _SAMPLE):
        shape: List[int] = []
        room = _SAMPLE
        for size in reversed(piece.shape):
            shape.insert(0, min(size, room))
            room = max(1, room // max(1, size))
        found.append(file.values(piece._replace(shape=tuple(shape), strides=piece.steps or None).in_order()).copy())
    return np.concatenate(found)


def extremes(file: ArrayFile, array: Array) -> Tuple[int, int]:
    step = max(1, _BLOCK // max(1, product(array.shape[1:])))
    blocks = (file.values(array.sliced(at, at + step)) for at in range(0, array.shape[0] if array.size else 0, step))
    lows, highs = zip((0, 0), *((block.min(), block.max()) for block in blocks))
    return int(np.nan_to_num(min(lows))), int(np.nan_to_num(max(highs)))


def are_whole(values: Any) -> bool:
    """Of floats: whether they are whole numbers, and more than zeros and ones."""
    with np.errstate(invalid="ignore"):
        return bool(len(values) and np.isfinite(values).all() and not (values % 1).any() and values.max() > 1)


def are_flags(values: Any) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def are_sorted(values: Any) -> bool:
    """As offsets are, and the number of each token's document."""
    return bool(len(values) and 0 <= values[0] < values[-1] and (values[1:] >= values[:-1]).all())


def are_distinct(values: Any) -> bool:
    """As shuffled row numbers are. A text repeats its words."""
    return len(values) >= _SHORTEST_TEXT and values.min() >= 0 and len(np.unique(values)) == len(values)


def are_runs(values: Any) -> bool:
    """As masks, types and positions are: most equal the one before, or are one more."""
    steps = np.diff(values.astype(np.float64))[values[1:] > 1]
    return bool(2 * np.count_nonzero((steps == 0) | (steps == 1)) >= len(steps))


def may_be_ids(values: Any) -> bool:
    """Under a name that says nothing. A random generator's state and packed weights are far too large."""
    are_small = 2 * np.count_nonzero(np.abs(values.astype(np.float64)) < _LARGEST_ID) > len(values)
    return len(values) >= _SHORTEST_TEXT and bool(are_small) and not are_flags(values) and not are_sorted(values)


def as_annotation(path: str, file: ArrayFile, array: Array) -> PassedOver:
    """For an array whose name says that it holds no ids. Unless its values say so too, the verdict decides."""
    values = first_values(file, [array])
    if are_sorted(values) or (len(array.shape) == 1 and are_distinct(values)):
        return PassedOver(path, "an array of offsets or row numbers")
    if array.shape[1:][-1:] == (2,) and len(values) > 1 and (values[1::2] >= values[:-1:2]).all() and values.min() >= 0:
        return PassedOver(path, "an array of spans")
    numbers = Numbers(array.size if len(array.shape) == 1 else None, *extremes(file, array))
    return PassedOver(path, "an array of lengths, masks or the like", _numbers=numbers)
