"""Wraps the `forward` of one module, in a way that survives pickling, copying and DataParallel.

Hooks would not do. torch.compile ignores them when it reuses compiled code, a direct call of `forward`
skips them, and an interrupt between a pair of them would leave the first one's work in place.
"""

import weakref
from typing import Any, Callable, Optional

from torch import nn

from t2t_guard.guards import pickled

# Called as check(module, forward, args, kwargs), and returns what forward does.
Check = Callable[[Any, Any, tuple, dict], Any]


class CheckedForward:
    """The `forward` attribute of a guarded module."""

    __module__ = pickled.__name__

    def __init__(self, module: nn.Module, check: Optional[Check], replaced: Any) -> None:
        self._module = weakref.ref(module)
        # Like a bound method, this keeps its module alive. Not a replica, though: DataParallel makes new
        # ones on every step, and in a cycle each would hold its memory until a garbage collection.
        self._kept = None if vars(module).get("_is_replica") else module
        self._check = check
        self._replaced = replaced  # Another library's wrapper, if there was one.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._check is None:
            return self.__wrapped__(*args, **kwargs)
        return self._check(self._module(), self.__wrapped__, args, kwargs)

    @property
    def __wrapped__(self) -> Any:
        """The forward that runs. Under this name, `inspect.signature` finds it too."""
        if self._replaced is not None:
            return self._replaced
        module: Any = self._module()
        return type(module).forward.__get__(module)

    def __reduce__(self) -> tuple:
        return CheckedForward, (self._module(), self._check, self._replaced)


class _Replicator:
    """DataParallel copies a module's attributes, so a replica's forward would run the original's weights."""

    __module__ = pickled.__name__

    def __init__(self, forward: CheckedForward) -> None:
        self.forward = forward

    def __call__(self) -> nn.Module:
        module: Any = self.forward._module()
        replica = type(module)._replicate_for_data_parallel(module)
        _install(replica, CheckedForward(replica, self.forward._check, self.forward._replaced))
        return replica


def is_wrapped(module: nn.Module) -> bool:
    return isinstance(vars(module).get("_replicate_for_data_parallel"), _Replicator)


def wrap(module: nn.Module, check: Check) -> None:
    _install(module, CheckedForward(module, check, vars(module).get("forward")))


def unwrap(module: nn.Module) -> None:
    attributes = vars(module)
    forward = attributes.pop("_replicate_for_data_parallel").forward
    forward._check = None  # Another library may have wrapped it since, and will go on calling it.
    if attributes.get("forward") is forward:
        del attributes["forward"]
        if forward._replaced is not None:
            attributes["forward"] = forward._replaced


def _install(module: nn.Module, forward: CheckedForward) -> None:
    vars(module).update(forward=forward, _replicate_for_data_parallel=_Replicator(forward))
