"""Puts the guard on a PyTorch model's tables, and on those that it is given later."""

import functools
import weakref
from typing import Any, Iterator, Optional, Tuple

import torch
from torch import nn

from t2t_guard.guards import pickled, table_roles
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.guards.torch import positions, wrapping
from t2t_guard.guards.torch.lookup import LookupCheck
from t2t_guard.rules import PREFIX

_TABLES = (nn.Embedding, nn.EmbeddingBag)
_RESIZE_ADVICE = "If tokens were added to the tokenizer, call model.resize_token_embeddings(len(tokenizer))."

_guards: "weakref.WeakSet[_ModelGuard]" = weakref.WeakSet()


def guard(model: nn.Module) -> GuardHandle:
    model = getattr(model, "_orig_mod", model)  # What torch.compile wrapped.
    if not _has_table(model):
        raise ValueError(
            f"{PREFIX}{type(model).__name__} has no nn.Embedding or nn.EmbeddingBag, so there is nothing "
            "to guard. guard_collate checks the batches of any model."
        )
    model_guard = vars(model).get("_t2t_guard")
    if model_guard is None or model_guard.model() is not model:  # A shallow copy has the original's.
        model_guard = vars(model)["_t2t_guard"] = _ModelGuard(model)
    model_guard.cover(model, type(model).__name__)
    model_guard.handles += 1
    return GuardHandle(model_guard.release)


class _ModelGuard:
    """Lives on the model, so that a copy of the model gets a guard of its own."""

    __module__ = pickled.__name__

    def __init__(self, model: nn.Module) -> None:
        self.model = weakref.ref(model)
        self.handles = 0
        self._covered: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        _guards.add(self)
        _follow_new_modules()

    def __reduce__(self) -> tuple:
        model = self.model()
        return (type(None), ()) if model is None else (_ModelGuard, (model,))

    def cover(self, top: nn.Module, path: str) -> None:
        """Guards `top`, which is or is about to be at `path` in the model, and all below it."""
        for module, check in self._checks(top, path):
            self._covered.add(module)
            if not wrapping.is_wrapped(module):
                wrapping.wrap(module, check)

    def _checks(self, top: nn.Module, path: str) -> Iterator[Tuple[nn.Module, wrapping.Check]]:
        resizable = any(hasattr(type(module), "resize_token_embeddings") for _, module in self.named_modules())
        for name, module in top.named_modules(prefix=path):
            if isinstance(module, _TABLES):
                role = table_roles.role_of(name.rpartition(".")[2], type(module).__name__)
                holds_words = role in (table_roles.WORD, table_roles.UNKNOWN)
                advice = _RESIZE_ADVICE if resizable and holds_words else table_roles.advice_for(role)
                yield module, LookupCheck(name, role, advice)
            elif positions.cuts_positions_from_buffer(module):
                yield module, positions.LengthCheck(module, f"{name}.position_embeddings")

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
        still_guarded = {module for other in list(_guards) for _, module in other.named_modules()}
        for module in self._covered:
            if module not in still_guarded and wrapping.is_wrapped(module):
                wrapping.unwrap(module)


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
    return any(isinstance(module, _TABLES) for module in model.modules())
