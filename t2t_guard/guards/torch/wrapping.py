"""Wraps the `forward` of one module, in a way that survives pickling, copying, DataParallel and accelerate.

Hooks would not do. torch.compile ignores them when it reuses compiled code, a direct call of `forward`
skips them, and an interrupt between a pair of them would leave the first one's work in place.
"""

import inspect
import weakref
from typing import Any, Callable, Optional

from torch import nn

from t2t_guard.guards import pickled

# Called as check(module, forward, args, kwargs), and returns what forward.unchecked(args, kwargs) does.
Check = Callable[[Any, "CheckedForward", tuple, dict], Any]


class CheckedForward:
    """The `forward` attribute of a guarded module. Calls keep to the Python that the oldest Dynamo can trace."""

    __module__ = pickled.__name__

    def __init__(self, module: nn.Module, check: Optional[Check], replaced: Any) -> None:
        self._module = weakref.ref(module)
        # Like a bound method, this keeps its module alive. Not a replica, though: DataParallel makes new
        # ones on every step, and in a cycle each would hold its memory until a garbage collection.
        self._kept = None if vars(module).get("_is_replica") else module
        self._check = check
        self._replaced = replaced  # Another library's wrapper, if there was one.
        self._earlier: Optional[CheckedForward] = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 0 and isinstance(args[0], nn.Module) and args[0] is self._owner():
            args = args[1:]  # When accelerate unwraps a model, older releases bind its `forward` a second time.
        if self._check is None:
            return self.unchecked(args, kwargs)
        return self._check(self._owner(), self, args, kwargs)

    def unchecked(self, args: tuple, kwargs: dict) -> Any:
        if self._replaced is not None:
            return self._replaced(*args, **kwargs)
        module = self._owner()
        return type(module).forward(module, *args, **kwargs)

    def runs_the_class_forward(self) -> bool:
        return self._replaced is None

    def _owner(self) -> Any:
        return self._module() if self._kept is None else self._kept

    @property
    def __wrapped__(self) -> Any:
        """The forward that runs. Under this name, `inspect.signature` finds it."""
        module = self._owner()
        return type(module).forward.__get__(module) if self._replaced is None else self._replaced

    def __reduce__(self) -> tuple:
        return CheckedForward, (self._module(), self._check, self._replaced)


class _Replicator:
    """DataParallel copies a module's attributes, so a replica's forward would run the original's weights."""

    __module__ = pickled.__name__

    def __init__(self, forward: CheckedForward) -> None:
        self.forward = forward

    def __call__(self) -> nn.Module:
        module = self.forward._owner()
        replica = type(module)._replicate_for_data_parallel(module)
        _install(replica, CheckedForward(replica, self.forward._check, self.forward._replaced))
        return replica


def is_wrapped(module: nn.Module) -> bool:
    return isinstance(vars(module).get("_replicate_for_data_parallel"), _Replicator)


def wrap(module: Any, check: Optional[Check]) -> None:
    replaced: Any = vars(module).get(_slot(module))
    if isinstance(replaced, CheckedForward) and replaced._check is None:
        replaced = replaced._replaced
    if replaced == type(module).forward.__get__(module):
        replaced = None  # The module's own, which a library has put back.
    _install(module, CheckedForward(module, check, replaced))


def restore(module: nn.Module) -> None:
    """Wraps a guarded module again if its `forward` was replaced by one that may not call the guard."""
    attributes = vars(module)
    replicator = attributes.get("_replicate_for_data_parallel")
    if not isinstance(replicator, _Replicator):
        return
    ours, current = replicator.forward, attributes.get(_slot(module))
    if inspect.unwrap(current, stop=lambda forward: forward is ours) is ours:
        return
    if isinstance(current, CheckedForward) and current._check is not None and current._owner() is module:
        _install(module, current)  # An earlier one of ours, which a library has put back.
        return
    wrap(module, ours._check)
    attributes[_slot(module)]._earlier = ours  # It stays on: a call that has begun may be relying on it.


def unwrap(module: nn.Module) -> None:
    attributes = vars(module)
    forward = layer = attributes.pop("_replicate_for_data_parallel").forward
    while layer is not None:  # Another library may have wrapped these, and will go on calling them.
        layer._check, layer = None, layer._earlier
    if attributes.get("_old_forward") is forward:
        attributes["_old_forward"] = forward.__wrapped__
    if attributes.get("forward") is forward:
        del attributes["forward"]
        if forward._replaced is not None:
            attributes["forward"] = forward._replaced


def _slot(module: nn.Module) -> str:
    """accelerate's hook calls `_old_forward`, and discards all that wraps the hook when it is changed or removed."""
    return "_old_forward" if "_old_forward" in vars(module) else "forward"


def _install(module: nn.Module, forward: CheckedForward) -> None:
    vars(module).update({_slot(module): forward, "_replicate_for_data_parallel": _Replicator(forward)})
