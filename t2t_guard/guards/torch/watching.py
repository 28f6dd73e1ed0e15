"""Watches the PyTorch functions that a piece of other people's code calls."""

import warnings
from typing import Any, Callable, Optional, Tuple

from torch.overrides import TorchFunctionMode

from t2t_guard.guards.torch import compiling
from t2t_guard.rules import PREFIX, guards_enabled

# Takes (function, args, kwargs). Returns the arguments to call it with, or None if the call is of no interest.
Inspector = Callable[[Any, tuple, dict], Optional[Tuple[tuple, dict]]]

_DYNAMO_TRACES_MODES = compiling.RELEASE >= (2, 7)


def watched_call(inspector: Inspector, if_none_seen: str, function: Any, *args: Any) -> Any:
    """Returns `function(*args)`. Unless `if_none_seen` is empty, it is a warning for a call that showed nothing."""
    if compiling.is_compiling() and not _DYNAMO_TRACES_MODES:
        return compiling.eagerly(_watched_call, inspector, if_none_seen, function, args)
    return _watched_call(inspector, if_none_seen, function, args)


def _watched_call(inspector: Inspector, if_none_seen: str, function: Any, args: tuple) -> Any:
    watcher = _Watcher(inspector)
    with watcher:
        result = function(*args)
    if if_none_seen and not watcher.has_seen:
        warn_unchecked(if_none_seen)
    return result


@compiling.while_tracing
def warn_unchecked(text: str) -> None:
    if guards_enabled():
        warnings.warn(f"{PREFIX}{text}", stacklevel=1)  # From one place, so that Python shows each text once.


class _Watcher(TorchFunctionMode):
    def __init__(self, inspector: Inspector) -> None:
        super().__init__()
        self._inspector = inspector
        self.has_seen = False

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Optional[dict] = None) -> Any:
        kwargs = kwargs or {}
        inspected = self._inspector(func, args, kwargs)
        if inspected is not None:
            self.has_seen = True
            args, kwargs = inspected
        return func(*args, **kwargs)
