"""Finds bad ids in host memory: numpy arrays, PyTorch tensors and nested lists."""

import sys
from typing import Any, NamedTuple, Optional, Set, Tuple

import numpy as np

from t2t_guard.rules import PREFIX


class BadId(NamedTuple):
    position: Tuple[int, ...]
    value: int


class NotIntegersError(TypeError):
    """It takes only its message, so that PyTorch can rebuild it when it leaves a DataLoader worker."""


def not_integers(name: str, kind: object) -> TypeError:
    return NotIntegersError(f"{PREFIX}{name} holds {kind} values, and ids must be integers.")


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # Without it, no tensor exists.
    return torch is not None and isinstance(value, torch.Tensor)


def host_extremes(ids: Any) -> Optional[Tuple[int, int]]:
    """The lowest and highest of a plain int64 tensor in host memory, at the least cost. None for anything else."""
    torch = sys.modules.get("torch")
    if torch is None or type(ids) is not torch.Tensor or ids.dtype is not torch.int64:
        return None
    try:
        if not ids.is_cpu or ids.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(ids):
            return None
        low, high = ids.aminmax()
    except (RuntimeError, AttributeError):  # Empty or sparse, or a PyTorch too old for these calls.
        return None
    return low.item(), high.item()


def first_bad_id(ids: Any, name: str, size: int, allow: Tuple[int, ...] = ()) -> Optional[BadId]:
    """The first id, in row order, that is neither in [0, size) nor allowed.

    Lists may be ragged, and may hold arrays. Unlike a rule's, `size` may be 0, as a node count may.

    Raises:
        TypeError: `ids` holds something other than integers. The message calls it `name`.
    """
    extremes = host_extremes(ids)
    if extremes is not None and extremes[0] >= 0 and extremes[1] < size:
        return None
    if type(ids) is int:  # It may not fit in any dtype.
        return None if 0 <= ids < size or ids in allow else BadId((), ids)
    if isinstance(ids, (list, tuple, range)):
        return _first_in_rows(ids, name, size, allow)
    if is_torch_tensor(ids):
        if ids.is_nested:
            return _first_in_rows(ids.unbind(), name, size, allow)
        if ids.numel() and "int" not in str(ids.dtype):  # numpy lacks some of the others.
            raise not_integers(name, ids.dtype)
        ids = (ids.to_dense() if ids.is_sparse else ids).detach().cpu().numpy()
    array = _as_array(ids)
    if array.dtype == object and array.ndim:
        return _first_in_rows(array.tolist(), name, size, allow)
    if not array.size:
        return None
    if array.dtype.kind not in "iu":
        raise not_integers(name, array.dtype if isinstance(ids, np.ndarray) else type(ids).__name__)
    return _first_in_array(array, size, allow)


def _first_in_rows(rows: Any, name: str, size: int, allow: Tuple[int, ...]) -> Optional[BadId]:
    for index, row in enumerate(rows):
        if type(row) is int and 0 <= row < size:
            continue
        bad = first_bad_id(row, name, size, allow)
        if bad:
            return BadId((index, *bad.position), bad.value)
    return None


def _first_in_array(array: Any, size: int, allow: Tuple[int, ...]) -> Optional[BadId]:
    if int(array.min()) >= 0 and int(array.max()) < size:
        return None
    # Each limit is compared in the array's own dtype, and only if it fits: numpy 1 would go through floats.
    limits, scalar = np.iinfo(array.dtype), array.dtype.type
    bad = array < 0
    if size <= limits.max:
        bad |= array >= scalar(size)
    for allowed in allow:
        if limits.min <= allowed <= limits.max:
            bad &= array != scalar(allowed)
    if not bad.any():
        return None
    position = tuple(int(index) for index in np.unravel_index(np.argmax(bad), array.shape))
    return BadId(position, int(array[position]))


def distinct_ids(ids: Any) -> Set[int]:
    """Every value in what `first_bad_id` has searched. Slow: it is for explaining a bad id."""
    if is_torch_tensor(ids):
        ids = ids.unbind() if ids.is_nested else (ids.to_dense() if ids.is_sparse else ids).flatten().tolist()
    elif not isinstance(ids, (list, tuple, range, int)):
        ids = _as_array(ids).ravel().tolist()
    if isinstance(ids, int):
        return {ids}
    found = {row for row in ids if type(row) is int}
    rows = (row for row in ids if type(row) is not int and not isinstance(row, (float, str, bytes, type(None))))
    return found.union(*map(distinct_ids, rows))


def _as_array(ids: Any) -> Any:
    if type(ids).__name__ == "RaggedTensor":
        return ids.numpy()
    return np.asarray(ids)
