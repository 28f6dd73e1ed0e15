"""Attaches checks as PyTorch's own hooks, which stay when `forward` is replaced and are told which copy they run on."""

import warnings
from typing import Any, Optional, Tuple

from torch import nn

from t2t_guard.errors import BadIdError
from t2t_guard.guards import pickled
from t2t_guard.guards.torch import compiling, watching
from t2t_guard.rules import PREFIX

Call = Tuple[tuple, dict]

# Our keys among a module's hooks. PyTorch counts its own from 0 in each process, so after a model is unpickled
# a new hook would overwrite one that had such a key.
MODEL, CHECK, LOSS, BYPASS = -1, -2, -3, -4


class Hook:
    """A forward pre-hook. Its calls keep to the Python that the oldest Dynamo can trace."""

    key = CHECK
    may_watch = False  # Whether `check` may call `watching.start`.

    def __init_subclass__(cls) -> None:
        pickled.stable(cls)

    def __new__(cls, *_: Any, **__: Any) -> Any:
        compiling.notice_hooks()  # Here, so that unpickling does it too.
        return super().__new__(cls)

    @property
    def __name__(self) -> str:
        """The first thing that torch.jit.script asks of a hook."""
        raise AttributeError(f"{PREFIX}torch.jit.script cannot compile a guard. Remove the guard first.")

    @compiling.never_alone
    def __call__(self, module: Any, args: tuple, kwargs: Optional[dict] = None) -> Any:
        if kwargs is None:  # torch.ao copies hooks to the modules that it converts, but not how to call them.
            return self.check(module, args, {})[0]
        if self.may_watch or compiling.is_compiling() or self.runs_last(module):
            return self.check(module, args, kwargs)
        module._forward_pre_hooks[self.key] = module._forward_pre_hooks.pop(self.key)
        try:
            return self.check(module, args, kwargs)
        except BadIdError as error:
            warnings.warn(f"{error}\nA later hook may mend this call. From now on the guard runs last.", stacklevel=1)
            return None

    def check(self, module: Any, args: tuple, kwargs: dict) -> Call:
        """Returns the arguments to go on with. A compiled graph keeps a check only if it uses them."""
        raise NotImplementedError

    def runs_last(self, module: Any) -> bool:
        is_last = True
        for hook in module._forward_pre_hooks.values():
            is_last = hook is self or (is_last and isinstance(hook, Hook))
        return is_last

    def sees_what_forward_gets(self, module: Any) -> bool:
        """Whether nothing can change the arguments between this hook and the `forward` of the module's class."""
        if compiling.is_compiling() and not compiling.TRACES_MODES:
            return True  # These releases can neither trace the question nor watch.
        return "forward" not in module.__dict__ and self.runs_last(module)


def find(module: nn.Module, key: int = CHECK) -> Any:
    return module._forward_pre_hooks.get(key)


def attach(module: nn.Module, hook: Hook) -> None:
    detach(module, hook.key)
    module._forward_pre_hooks[hook.key] = hook
    module._forward_pre_hooks_with_kwargs[hook.key] = True
    if hook.may_watch:
        put_first(module._forward_hooks, hook.key, watching.stop_watching)
        module._forward_hooks_always_called[hook.key] = True


def put_first(hooks: dict, key: int, hook: Any) -> None:
    """Without `move_to_end`, after which the Dynamo of PyTorch 2.9 takes one hook for another."""
    others = dict(hooks)
    hooks.clear()
    hooks.update([(key, hook), *others.items()])


def detach(module: nn.Module, key: int = CHECK) -> None:
    """Also takes off the copies that a library has registered under keys of its own."""
    before, after = module._forward_pre_hooks, module._forward_hooks
    for at in [at for at, hook in before.items() if isinstance(hook, Hook) and hook.key == key]:
        del before[at]
    for at in [at for at, hook in after.items() if hook is watching.stop_watching and (at == key or at >= 0)]:
        del after[at]
    module._forward_pre_hooks_with_kwargs.pop(key, None)
    module._forward_hooks_always_called.pop(key, None)
