"""A mask of floats or booleans, and a label of booleans, are checked as integers in every store."""

from typing import Any, List

from t2t_guard.schema import roles

ADDITIVE = -1000  # From here down, a float is added to attention's scores, and is no leaked padding.


def takes_floats(name: str) -> bool:
    return roles.role_of(name) in roles.MASKS


def takes_booleans(name: str) -> bool:
    return takes_floats(name) or roles.role_of(name) == roles.LABEL


def as_integer(value: Any) -> int:
    """Of a float, only whether it is zero, set or wrong. NaN is wrong."""
    if not isinstance(value, float):
        return int(value)
    return 1 if value > 0 or value <= ADDITIVE else 0 if value == 0 else -1


def as_checked(name: str, values: List[Any]) -> List[Any]:
    """One record's values as a scan counts them."""
    first = type(values[0]) if values else None
    is_taken = (first is float and takes_floats(name)) or (first is bool and takes_booleans(name))
    return (
        [as_integer(value) if isinstance(value, (bool, float)) else value for value in values] if is_taken else values
    )
