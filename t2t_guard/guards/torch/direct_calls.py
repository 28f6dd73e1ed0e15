"""Covers calls that go around a hook: `module.forward(...)`, as in PEFT, and a Trainer that keeps the labels."""

import ast
import functools
import inspect
import sys
from typing import Any, FrozenSet, Iterator, Set

from torch import nn

from t2t_guard.guards.torch import compiling, conventions, hooks
from t2t_guard.guards.torch.watching import warn_unchecked

_checked_models: Set[str] = set()


def cover(parent: nn.Module, name: str, child: nn.Module, path: str) -> bool:
    """Sees to it that a checked `child` is checked when `parent` calls it, or warns. True if `parent` got a hook."""
    hook = hooks.find(child)
    parent_class: type = type(parent)
    if hook is None or name not in _called_directly(parent_class):
        return False
    kinds = [parameter.kind for parameter in inspect.signature(type(parent).forward).parameters.values()]
    if kinds[1:] == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD] and not hook.may_watch:
        hooks.attach(parent, RelayHook(name))
        return True
    warn_unchecked(
        f"{path} is not checked where {type(parent).__name__} calls {name}.forward(...), which skips PyTorch's hooks. "
        f"Write {name}(...)."
    )
    return False


@functools.lru_cache(maxsize=1024)
def _called_directly(module_class: Any) -> FrozenSet[str]:
    """Each `name` in a call `x.name.forward(...)` in a method of the class."""
    names: Set[str] = set()
    for base in module_class.__mro__:
        methods = () if base.__module__.startswith("torch.") else filter(inspect.isfunction, vars(base).values())
        for method in methods:
            code = getattr(inspect.unwrap(method), "__code__", None)
            tree = conventions.parse(method) if code is not None and "forward" in code.co_names else None
            for node in ast.walk(tree) if tree is not None else ():
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "forward":
                    names.add(getattr(node.func.value, "attr", ""))
    return frozenset(names)


class RelayHook(hooks.Hook):
    """Runs a child's check on a wrapper that hands it all its arguments."""

    def __init__(self, child: str) -> None:
        self._child = child

    def check(self, wrapper: Any, args: tuple, kwargs: dict) -> hooks.Call:
        child = wrapper._modules.get(self._child)
        hook = None if child is None else hooks.find(child)
        return (args, kwargs) if hook is None else hook.check(child, args, kwargs)


class BypassHook(hooks.Hook):
    """On the body of a model that takes labels. Checks them if the model's own hook has been skipped."""

    key = hooks.BYPASS

    def __init__(self, labels: Any) -> None:
        self._labels = labels

    def check(self, body: Any, args: tuple, kwargs: dict) -> hooks.Call:
        if compiling.is_compiling():
            _warn_unless_checked(self._labels.name)
        elif self._labels.has_just_run:
            self._labels.has_just_run = False
        else:
            compiling.eagerly(_check_running_call, self._labels)
        return args, kwargs


def _check_running_call(hook: Any) -> None:
    """The labels are not passed down to the body, so they are read from the model's `forward`, further up the stack."""
    for frame in _callers("forward"):
        variables = frame.f_locals
        model = variables.get("self")
        if isinstance(model, nn.Module) and hooks.find(model) is hook:
            hook.check(model, (), {**variables.get("kwargs", {}), **variables})
            hook.has_just_run = False
            return


def warn_if_labels_are_withheld(model: str) -> None:
    """For a call without labels."""
    for frame in _callers("compute_loss"):
        if frame.f_globals.get("__name__") == "transformers.trainer" and frame.f_locals.get("labels") is not None:
            warn_unchecked(
                f"{model} labels are not checked: with label_smoothing_factor or compute_loss_func, the Trainer keeps "
                "them from the model. Give it data_collator=guard_collate(rules, collator)."
            )


def _callers(name_ending: str) -> Iterator[Any]:
    frame = sys._getframe(1)
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_code.co_name.endswith(name_ending):
            yield frame


@compiling.while_tracing
def note_checked(model: str) -> None:
    _checked_models.add(model)


@compiling.while_tracing
def _warn_unless_checked(model: str) -> None:
    if model not in _checked_models and not compiling.is_exporting():
        warn_unchecked(
            f"any labels of {model} are not checked: it was compiled without its hooks. "
            "Compile and guard the outermost model, and not its forward."
        )
