"""Puts the guard on a PyTorch model's tables, and on those that it is given later."""

import functools
import warnings
import weakref
from typing import Any, Dict, Iterator, List, Optional, Tuple

import torch
from torch import nn

from t2t_guard.guards import pickled, table_roles
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.guards.torch import compiling, direct_calls, hooks, labels, positions, tables
from t2t_guard.guards.torch.lookup import TableHook
from t2t_guard.rules import PREFIX

_WRAPPER_ATTRIBUTES = ("base_layer", "original_module", "modules_to_save", "default", "token_adapter", "_orig_mod")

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
        hooks.put_first(model._forward_pre_hooks, hooks.MODEL, restore_checks)
    return GuardHandle(model_guard.release, model_guard.tables)


@pickled.stable
def restore_checks(model: nn.Module, _: tuple) -> None:
    """Runs before each call of a guarded model, since a library may have replaced a table unannounced."""
    if compiling.is_compiling() or "_t2t_guard" not in vars(model):
        return
    model_guard = vars(model)["_t2t_guard"]
    # Dynamo can pass over this function and yet compile those that it calls, so the usual case calls none.
    is_intact = model_guard.last_seen is not None
    for siblings, name, module in model_guard.last_seen or ():
        is_intact = is_intact and siblings.get(name) is module and hooks.CHECK in module._forward_pre_hooks
    if not is_intact:
        compiling.eagerly(model_guard.restore)


@pickled.stable
class _ModelGuard:
    """Lives on the model, so that a copy of the model gets a guard of its own."""

    def __init__(self, model: nn.Module) -> None:
        self.model = weakref.ref(model)
        self.handles = 0
        self._covered: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        # For each guarded module: its parent's children, its name among them, and itself.
        self.last_seen: Optional[List[Tuple[Any, str, Any]]] = None
        _guards.add(self)
        tables.guarded_models.add(model)
        _follow_new_modules()

    def __reduce__(self) -> tuple:
        model = self.model()
        return (type(None), ()) if model is None else (_ModelGuard, (model,))

    def cover(self, top: nn.Module, path: str) -> None:
        """Guards `top`, which is or is about to be at `path` in the model, and all below it."""
        self.last_seen = None
        resizable = any(hasattr(type(module), "resize_token_embeddings") for _, module in self.named_modules())
        for name, module in top.named_modules(prefix=path):
            if hook_on(module, name, resizable):
                self._covered.update([module, *module.children()])
            elif tables.resembles_a_table(module):
                warnings.warn(
                    f"{PREFIX}{name} is not checked: the guard cannot see how {type(module).__name__} looks up "
                    "its ids. guard_collate checks the batches of any model.",
                    stacklevel=1,
                )
        for parent_path, parent in top.named_modules(prefix=path):
            for name, child in parent.named_children():
                if direct_calls.cover(parent, name, child, f"{parent_path}.{name}"):
                    self._covered.add(parent)

    def cover_wrapper(self, wrapper: nn.Module, name: str) -> None:
        """For a module that holds the whole model under `name`."""
        model: Any = self.model()
        if direct_calls.cover(wrapper, name, model, type(model).__name__):
            self._covered.add(wrapper)

    def restore(self) -> None:
        """Guards whatever has lost its check, or came in unannounced, and notes how the model stands."""
        model = self.model()
        if model is None:
            return
        self.cover(model, type(model).__name__)
        places = [(parent._modules, *child) for parent in model.modules() for child in parent.named_children()]
        self.last_seen = [(siblings, name, module) for siblings, name, module in places if hooks.find(module)]

    def tables(self) -> Dict[str, int]:
        self.restore()
        return {path: tables.rows_of(module) for path, module in self.named_modules() if tables.is_table(module)}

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
            if module not in still_guarded:
                hooks.detach(module)
                hooks.detach(module, hooks.BYPASS)


def hook_on(module: nn.Module, name: str, resizable: bool) -> bool:
    """Gives the module its check, unless it has it. False if there is nothing to check in it."""
    if isinstance(module, torch.jit.ScriptModule):
        return False
    hook = None if hooks.find(module) else _hook_for(module, name, resizable)
    if hook is not None:
        hooks.attach(module, hook)
        bodies = [child for child in module.children() if child._modules]
        if isinstance(hook, labels.LabelHook) and bodies:
            hooks.attach(bodies[0], direct_calls.BypassHook(hook))
    return hooks.find(module) is not None


def _hook_for(module: nn.Module, name: str, resizable: bool) -> Optional[hooks.Hook]:
    if tables.is_table(module):
        # PEFT keeps a table in a wrapper, under a name that tells nothing.
        own_names = [part for part in name.split(".") if part not in _WRAPPER_ATTRIBUTES] or [name]
        return TableHook(module, name, table_roles.role_of(own_names[-1], type(module).__name__), resizable)
    if labels.takes_labels(module):
        return labels.LabelHook(module, name)
    if positions.cuts_positions_from_buffer(module):
        return positions.LengthHook(module, f"{name}.position_embeddings")
    if positions.cuts_token_types_from_buffer(module):
        return positions.EarlyLengthHook(module, f"{name}.embeddings.position_embeddings")
    if positions.indexes_fixed_positions(module):
        return positions.FixedPositionsHook(module, f"{name}.embed_positions")
    return None


@functools.lru_cache(maxsize=None)
def _follow_new_modules() -> None:
    """Has PyTorch announce each new submodule, which spares a search of the model on every step."""
    torch.nn.modules.module.register_module_module_registration_hook(_on_new_module)


def _on_new_module(parent: nn.Module, name: str, child: Optional[nn.Module]) -> None:
    if not _guards or child is None:
        return
    has_table = any(map(tables.resembles_a_table, child.modules()))
    for model_guard in list(_guards):
        if model_guard.model() is child:
            model_guard.cover_wrapper(parent, name)
    for model_guard in list(_guards) if has_table else ():
        path = next((path for path, module in model_guard.named_modules() if module is parent), None)
        if path is not None:
            model_guard.cover(child, f"{path}.{name}")
