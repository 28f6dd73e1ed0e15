"""Watches the PyTorch functions that a piece of other people's code calls."""

import warnings
from typing import Any, Callable, Optional, Tuple

import torch
from torch.overrides import TorchFunctionMode

from t2t_guard.guards import pickled
from t2t_guard.guards.torch import compiling
from t2t_guard.rules import PREFIX, guards_enabled

# Takes (function, args, kwargs). Returns the arguments to call it with, or None if the call is of no interest.
Inspector = Callable[[Any, tuple, dict], Optional[Tuple[tuple, dict]]]


def start(owner: Any, name: str, inspector: Inspector, if_none_seen: str) -> None:
    """Watches until `stop_watching(owner)`. Unless `if_none_seen` is empty, it is a warning for seeing nothing."""
    if not compiling.TRACES_MODES and compiling.is_dynamo_on():
        warn_unchecked(f"{name} is not checked in compiled code, which needs PyTorch 2.7. guard_collate does not.")
        return
    stop_watching(owner, (), None)  # An interrupt skips forward hooks, and so leaves the last call's watcher.
    torch._C._push_on_torch_function_stack(_Watcher(owner, inspector, if_none_seen))


@pickled.stable
@compiling.never_alone
def stop_watching(owner: Any, _: Any, output: Any) -> None:
    """A forward hook. `output` is None if the call has failed."""
    if compiling.is_compiling() and not compiling.TRACES_MODES:
        return
    modes = torch._C._len_torch_function_stack()
    watcher = torch._C._get_function_stack_at(modes - 1) if modes else None
    if isinstance(watcher, _Watcher) and watcher.owner is owner:
        torch._C._pop_torch_function_stack()
        if watcher.if_none_seen and output is not None:
            warn_unchecked(watcher.if_none_seen)


def watched_call(inspector: Inspector, if_none_seen: str, function: Any, args: tuple, kwargs: dict) -> Any:
    """The same around a function."""
    if compiling.is_compiling() and not compiling.TRACES_MODES:
        return compiling.eagerly(_watched_call, inspector, if_none_seen, function, args, kwargs)
    return _watched_call(inspector, if_none_seen, function, args, kwargs)


def _watched_call(inspector: Inspector, if_none_seen: str, function: Any, args: tuple, kwargs: dict) -> Any:
    watcher = _Watcher(None, inspector, if_none_seen)
    with watcher:
        result = function(*args, **kwargs)
    if watcher.if_none_seen:
        warn_unchecked(watcher.if_none_seen)
    return result


@compiling.while_tracing
def warn_unchecked(text: str) -> None:
    if guards_enabled():
        warnings.warn(f"{PREFIX}{text}", stacklevel=1)  # From one place, so that Python shows each text once.


class _Watcher(TorchFunctionMode):
    def __init__(self, owner: Any, inspector: Inspector, if_none_seen: str) -> None:
        super().__init__()
        self.owner = owner
        self._inspector = inspector
        self.if_none_seen = if_none_seen

    @compiling.never_alone
    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Optional[dict] = None) -> Any:
        kwargs = kwargs or {}
        inspected = self._inspector(func, args, kwargs)
        if inspected is not None:
            self.if_none_seen = ""
            args, kwargs = inspected
        return func(*args, **kwargs)
