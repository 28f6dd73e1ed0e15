"""A mask of floats or booleans, and a label of booleans, are checked as integers in every store."""

from typing import Any, List, Sequence

from t2t_guard.schema import roles

ADDITIVE = -1000  # From here down, a float is added to attention's scores, and is no leaked padding.


class Additive(List[int]):
    """An additive mask as a scan counts it: 0 at the tokens, and 1 at the padding."""


def takes_floats(name: str) -> bool:
    return roles.role_of(name) in roles.MASKS


def takes_booleans(name: str) -> bool:
    return takes_floats(name) or roles.role_of(name) == roles.LABEL


def as_integer(value: Any) -> int:
    """Of a float, only whether it is zero, set or wrong. NaN is wrong."""
    if not isinstance(value, float):
        return int(value)
    return 1 if value > 0 or value <= ADDITIVE else 0 if value == 0 else -1


def as_integers(values: Any) -> Any:
    """As `as_integer`, for a NumPy array."""
    if values.dtype.kind == "f":
        is_set = (values > 0) | (values <= ADDITIVE)
        return 2 * is_set.view("i1") - (values != 0).view("i1")
    return values.view("u1") if values.dtype.kind == "b" else values


def as_checked(name: str, values: List[Any]) -> List[Any]:
    """One record's values as a scan counts them."""
    first = type(values[0]) if values else None
    if not ((first is float and takes_floats(name)) or (first is bool and takes_booleans(name))):
        return values
    integers = [as_integer(value) if isinstance(value, (bool, float)) else value for value in values]
    return Additive(integers) if is_additive(name, values) else integers


def is_additive(name: str, values: Sequence[Any]) -> bool:
    """Whether one record's mask has 0.0 at each token, and a large negative number at any padding."""
    if isinstance(values, Additive):
        return True
    are_added = (type(value) is float and (value == 0 or value <= ADDITIVE) for value in values)
    return bool(values) and all(are_added) and roles.role_of(name) == roles.MASK
