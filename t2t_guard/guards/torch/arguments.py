"""Reads and replaces an argument of a call, whether it was passed by position or by name."""

import inspect
from typing import Any, Tuple

from torch import nn


def parameters_of(module: nn.Module) -> Tuple[str, ...]:
    return tuple(inspect.signature(type(module).forward).parameters)[1:]


def argument(args: tuple, kwargs: dict, at: int, name: str, default: Any = None) -> Any:
    return args[at] if at < len(args) else kwargs.get(name, default)


def with_argument(args: tuple, kwargs: dict, at: int, name: str, value: Any) -> Tuple[tuple, dict]:
    if at < len(args):
        return (*args[:at], value, *args[at + 1 :]), kwargs
    return args, {**kwargs, name: value}
