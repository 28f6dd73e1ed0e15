"""Names the features in one element of a source, and tells whether that element is a record or a batch."""

import dataclasses
import re
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, Container, Dict, List, Optional, Tuple

import numpy as np

from t2t_guard.schema import roles

Leaves = Dict[str, Any]  # By feature: an array, a list, or one value of any type.
BARE, FIRST, LAST = "tokens", "input_ids", "labels"  # For ids without a name: alone, or in a tuple.
_PLAIN = frozenset([int, float, bool, str, bytes, type(None)])
_LONGEST_TUPLE = 8
_WEBDATASET_ENDING = re.compile(r"\.(npy|pth|json|pyd|pickle|cls|ten|mp)$")


def leaves_of(element: Any, is_transposed: bool = False) -> Leaves:
    """PyTorch's default collator transposes lists: it gives an array for each position, across the batch."""
    leaves: Leaves = {}
    if is_tuple(element, is_transposed):
        return _of_tuple(element, is_transposed)
    _gather(leaves, "", element, is_transposed)
    if "__key__" in leaves:
        return {_WEBDATASET_ENDING.sub("", name): value for name, value in leaves.items()}
    return {BARE: leaves[""]} if "" in leaves else leaves


def is_tuple(element: Any, is_transposed: bool) -> bool:
    """Whether it holds features by position. Loaders turn tuples into lists, which may also be ids or records."""
    if not isinstance(element, (list, tuple)) or hasattr(element, "_fields") or not 0 < len(element) <= _LONGEST_TUPLE:
        return False
    if is_transposed or isinstance(element, tuple):
        return not all(isinstance(member, (int, np.integer)) for member in element)
    fields = [fields_of(member) for member in element]
    if all(fields):
        return len({tuple(one or ()) for one in fields}) > 1
    return any(fields) or any(len(getattr(member, "shape", ())) > 1 for member in element)


def fields_of(node: Any) -> Optional[Any]:
    """The named parts of a dict, a named tuple, a dataclass or a table."""
    if isinstance(node, Mapping):
        return node
    if type(node) in _PLAIN or type(node) is list:
        return None
    if isinstance(node, tuple) and hasattr(node, "_fields") and not hasattr(node, "dense_shape"):
        return dict(zip(node._fields, node))
    if hasattr(node, "to_pydict"):
        return node.to_pydict()
    if hasattr(node, "columns") and hasattr(node, "to_dict"):
        return {name: node[name].to_list() for name in node.columns}
    if hasattr(node, "__dataclass_fields__"):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _gather(leaves: Leaves, name: str, node: Any, is_transposed: bool) -> None:
    if type(node) is np.ndarray or type(node).__name__ == "Tensor":  # The usual case, made quick.
        leaves[name] = plain(node)
        return
    fields = fields_of(node)
    if fields is None and type(node) in (list, tuple) and node and isinstance(node[0], Mapping):
        rows = [row if isinstance(row, Mapping) else {} for row in node]
        fields = {key: [row.get(key) for row in rows] for key in {key: None for row in rows for key in row}}
    if fields is None:
        leaves[name] = _transposed(node) if is_transposed and isinstance(node, (list, tuple)) else plain(node)
        return
    for key, child in fields.items():
        _gather(leaves, f"{name}.{key}" if name else str(key), child, is_transposed)


def _transposed(node: Any) -> Any:
    members = [_transposed(member) if isinstance(member, (list, tuple)) else plain(member) for member in node]
    shapes = {getattr(member, "shape", ()) for member in members}
    return np.stack(members, 1) if len(shapes) == 1 and shapes != {()} else list(node)


def _of_tuple(element: Any, is_transposed: bool) -> Leaves:
    """As in Keras, the first is the input, and the last integers are the labels. Dicts keep their own names."""
    leaves: Leaves = {}
    unnamed: List[Tuple[str, Any]] = []
    for position, member in enumerate(element):
        own: Leaves = {}
        _gather(own, "", member, is_transposed)
        if "" in own:
            unnamed.append((str(position), own[""]))
        else:
            prefix = f"{position}." if own.keys() & leaves.keys() else ""
            leaves.update({prefix + name: value for name, value in own.items()})
    if not leaves and unnamed:
        first = next((one for one in unnamed if rank(one[1]) == max(rank(value) for _, value in unnamed)))
        if holds_integers(first[1]):
            leaves[FIRST] = first[1]
            unnamed = [one for one in unnamed if one is not first]
    for last in [one for one in unnamed if holds_integers(one[1]) and not _describes(leaves.get(FIRST), one[1])][-1:]:
        given = [value for name, value in leaves.items() if roles.is_predicted(name)]
        # tensor2tensor gives its targets twice.
        if not given or any(np.array_equal(last[1], value) for value in given if isinstance(value, np.ndarray)):
            leaves.update({} if given else {LAST: last[1]})
            unnamed = [one for one in unnamed if one is not last]
    return {**leaves, **dict(unnamed)}


def holds_integers(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = plain(value[0])
    return value.dtype.kind in "iu" if isinstance(value, np.ndarray) else type(value) in (int, list)


def _describes(ids: Any, value: Any) -> bool:
    """Whether it is their mask, types or lengths."""
    if not rank(ids) or not len(ids):
        return False
    if type(value) is int or (type(value) is np.ndarray and value.ndim == rank(ids) - 1 and value.size):
        return bool(np.max(value) == (len(ids) if rank(ids) == 1 else len(ids[0])))
    is_beside = rank(value) == rank(ids) and len(value) == len(ids) and (type(value) is np.ndarray or rank(value) == 1)
    return bool(is_beside and np.size(value) and np.isin(value, (0, 1)).all())


def plain(value: Any) -> Any:
    """Any framework's tensor as an array, or as lists if it is ragged. Axes of size 1 at its end are dropped."""
    if type(value) in _PLAIN or type(value) is list:
        return value
    if type(value) is not np.ndarray:
        value = _converted(value)
        if not isinstance(value, np.ndarray):
            return value
    if value.dtype.kind == "O":
        return value.tolist()
    while value.ndim > 2 and value.shape[-1] == 1:  # tensor2tensor's batches are [batch, length, 1, 1].
        value = value[..., 0]
    return value


def _converted(value: Any) -> Any:
    if hasattr(value, "detach"):  # PyTorch.
        try:
            return value.numpy()
        except (RuntimeError, TypeError):
            if value.is_nested:
                return list(value.unbind())
            value = value.detach().cpu().to_dense()
            return (value.float() if value.is_floating_point() else value).numpy()
    if hasattr(value, "dense_shape"):  # TensorFlow's sparse tensor, in which it parses lists of any length.
        values, indices, shape = (np.asarray(part) for part in (value.values, value.indices, value.dense_shape))
        rows = np.split(values, indices[:, 0].searchsorted(np.arange(1, shape[0])))
        return rows if len(shape) > 1 else values
    if hasattr(value, "row_splits") or hasattr(value, "to_pylist"):
        return value.to_list() if hasattr(value, "row_splits") else value.to_pylist()
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        return value.astype(np.float32) if value.dtype.kind == "V" and "float" in value.dtype.name else value
    return list(value) if isinstance(value, (Sequence, array)) and not isinstance(value, (str, bytes)) else value


def rank(value: Any) -> int:
    if type(value) is list:
        return 1 + max((rank(plain(item)) for item in value[:2]), default=0)
    return int(value.ndim) if isinstance(value, np.ndarray) else 0


def may_be_checked(name: str, named: Container[str]) -> bool:
    return name in named or roles.role_of(name) is not None or roles.is_last_resort(name)


def main_feature(leaves: Leaves, named: Container[str]) -> Optional[str]:
    """The one whose shape speaks for the element: its tokens, or else its deepest integers."""

    def claim(name: str) -> Tuple[bool, ...]:
        value = leaves[name]
        is_token = roles.role_of(name) == roles.TOKEN or name in named
        return holds_integers(value), is_token, may_be_checked(name, named), rank(value) > 1, rank(value) > 0

    return max(leaves, key=claim, default=None)


def looks_batched(leaves: Leaves, main: Optional[str]) -> bool:
    """A record of several choices has two axes too, but one label. So has a column, as in [length, 1]."""
    if main is None or rank(leaves[main]) < 2 or getattr(leaves[main], "shape", ())[1:] == (1,):
        return False
    return not any(roles.role_of(name) == roles.LABEL and not rank(value) for name, value in leaves.items())
