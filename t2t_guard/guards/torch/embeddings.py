"""Puts the guard on a PyTorch model's tables, and on those that it is given later."""

import functools
import warnings
import weakref
from typing import Any, Dict, Iterator, List, Optional, Tuple

import torch
from torch import nn

from t2t_guard.guards import pickled, table_roles
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.guards.torch import compiling, labels, positions, tables, wrapping
from t2t_guard.guards.torch.arguments import parameters_of
from t2t_guard.guards.torch.lookup import FirstArgumentCheck, LookupCheck
from t2t_guard.rules import PREFIX

_WRAPPER_ATTRIBUTES = ("base_layer", "original_module", "modules_to_save", "default", "token_adapter")

_guards: "weakref.WeakSet[_ModelGuard]" = weakref.WeakSet()


def guard(model: nn.Module) -> GuardHandle:
    model = getattr(model, "_orig_mod", model)  # What torch.compile wrapped.
    if not any(tables.is_table(module) or labels.takes_labels(module) for module in model.modules()):
        raise ValueError(
            f"{PREFIX}{type(model).__name__} has no nn.Embedding or nn.EmbeddingBag, so there is nothing "
            f"to guard. guard_collate checks the batches of any model."
        )
    model_guard = vars(model).get("_t2t_guard")
    if model_guard is None or model_guard.model() is not model:  # A shallow copy has the original's.
        model_guard = vars(model)["_t2t_guard"] = _ModelGuard(model)
    model_guard.restore()
    model_guard.handles += 1
    if restore_checks not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(restore_checks)
    return GuardHandle(model_guard.release, model_guard.tables)


def restore_checks(model: nn.Module, _: tuple) -> None:
    """Runs before each call of a guarded model, since a library may have replaced a table or its `forward`."""
    if compiling.is_compiling() or "_t2t_guard" not in vars(model):
        return
    model_guard = vars(model)["_t2t_guard"]
    # Dynamo can pass over this function and yet compile those that it calls, so the usual case calls none.
    is_intact = model_guard.last_seen is not None
    for siblings, name, forward in model_guard.last_seen or ():
        module = model if siblings is None else siblings.get(name)
        is_intact = is_intact and module is not None and vars(module).get("forward") is forward
    if not is_intact:
        compiling.eagerly(model_guard.restore)


restore_checks.__module__ = pickled.__name__


class _ModelGuard:
    """Lives on the model, so that a copy of the model gets a guard of its own."""

    __module__ = pickled.__name__

    def __init__(self, model: nn.Module) -> None:
        self.model = weakref.ref(model)
        self.handles = 0
        self._covered: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        # For each guarded module: its parent's children, its name among them, and its `forward`.
        self.last_seen: Optional[List[Tuple[Any, str, Any]]] = None
        _guards.add(self)
        _follow_new_modules()

    def __reduce__(self) -> tuple:
        model = self.model()
        return (type(None), ()) if model is None else (_ModelGuard, (model,))

    def cover(self, top: nn.Module, path: str) -> None:
        """Guards `top`, which is or is about to be at `path` in the model, and all below it."""
        self.last_seen = None
        resizable = any(hasattr(type(module), "resize_token_embeddings") for _, module in self.named_modules())
        for name, module in top.named_modules(prefix=path):
            check = _check_for(module, name, resizable)
            if check is not None:
                self._covered.add(module)
                wrapping.restore(module)
                if not wrapping.is_wrapped(module):
                    wrapping.wrap(module, check)
                    compiling.forget_unchecked_code()
            elif tables.resembles_a_table(module):
                warnings.warn(
                    f"{PREFIX}{name} is not checked: the guard cannot see how {type(module).__name__} looks up "
                    "its ids. guard_collate checks the batches of any model.",
                    stacklevel=1,
                )

    def restore(self) -> None:
        """Guards whatever has lost its check, or came in unannounced, and notes how the model stands."""
        model = self.model()
        if model is None:
            return
        self.cover(model, type(model).__name__)
        places = [(parent._modules, *child) for parent in model.modules() for child in parent.named_children()]
        self.last_seen = [
            (siblings, name, vars(module).get("forward"))
            for siblings, name, module in [(None, "", model), *places]
            if wrapping.is_wrapped(module)
        ]

    def tables(self) -> Dict[str, int]:
        self.restore()
        guarded = [(path, module) for path, module in self.named_modules() if wrapping.is_wrapped(module)]
        return {path: tables.rows_of(module) for path, module in guarded if tables.is_table(module)}

    def named_modules(self) -> Iterator[Tuple[str, nn.Module]]:
        model = self.model()
        if model is None or "_modules" not in vars(model):  # Gone, or still being unpickled.
            return iter(())
        return model.named_modules(prefix=type(model).__name__)

    def release(self) -> None:
        self.handles -= 1
        if self.handles:
            return
        _guards.discard(self)
        model = self.model()
        if model is not None:
            del vars(model)["_t2t_guard"]
            for key in [key for key, hook in model._forward_pre_hooks.items() if hook is restore_checks]:
                del model._forward_pre_hooks[key]
        still_guarded = {module for other in list(_guards) for _, module in other.named_modules()}
        for module in self._covered:
            if module not in still_guarded and wrapping.is_wrapped(module):
                wrapping.unwrap(module)


def _check_for(module: nn.Module, name: str, resizable: bool) -> Optional[wrapping.Check]:
    if isinstance(module, torch.jit.ScriptModule):
        return None
    if tables.is_table(module):
        # PEFT keeps a table in a wrapper, under a name that tells nothing.
        own_names = [part for part in name.split(".") if part not in _WRAPPER_ATTRIBUTES] or [name]
        role = table_roles.role_of(own_names[-1], type(module).__name__)
        holds_words = role in (table_roles.WORD, table_roles.UNKNOWN)
        advice = table_roles.RESIZE_ADVICE if resizable and holds_words else table_roles.advice_for(role)
        if tables.looks_up_its_own_weight(module):
            return LookupCheck(name, role, advice)
        return FirstArgumentCheck(name, role, advice, parameters_of(module)[0])
    if labels.takes_labels(module):
        return labels.LabelCheck(module, name)
    if positions.cuts_positions_from_buffer(module):
        return positions.LengthCheck(module, f"{name}.position_embeddings")
    if positions.cuts_token_types_from_buffer(module):
        return positions.EarlyLengthCheck(module, f"{name}.embeddings.position_embeddings")
    if positions.indexes_fixed_positions(module):
        return positions.FixedPositionsCheck(module, f"{name}.embed_positions")
    return None


@functools.lru_cache(maxsize=None)
def _follow_new_modules() -> None:
    """Has PyTorch announce each new submodule, which spares a search of the model on every step."""
    torch.nn.modules.module.register_module_module_registration_hook(_on_new_module)


def _on_new_module(parent: nn.Module, name: str, child: Optional[nn.Module]) -> None:
    if not _guards or child is None or not _has_table(child):
        return
    for model_guard in list(_guards):
        path = next((path for path, module in model_guard.named_modules() if module is parent), None)
        if path is not None:
            model_guard.cover(child, f"{path}.{name}")


def _has_table(model: Any) -> bool:
    return any(tables.resembles_a_table(module) for module in model.modules())
