"""Checks the lookups that a table really makes.

A subclass's arguments need not be ids: OPT's position table takes a mask, BART's adds an offset, and
Idefics sends large ids to a second table. So the guard watches the operations inside `forward`.
"""

from typing import Any, Optional, Tuple

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from t2t_guard.guards import pickled
from t2t_guard.guards.torch import id_check, wrapping

_STOCK_FORWARDS = (torch.nn.Embedding.forward, torch.nn.EmbeddingBag.forward)
_ID_DTYPES = (torch.int64, torch.int32)  # PyTorch refuses the others itself, or reads them as masks.


class LookupCheck:
    __module__ = pickled.__name__

    def __init__(self, name: str, role: str, advice: str) -> None:
        self._name = name
        self._role = role
        self._advice = advice

    def __call__(self, table: Any, forward: Any, args: tuple, kwargs: dict) -> Any:
        weight = table._parameters.get("weight")
        if args and weight is not None and getattr(forward, "__func__", None) in _STOCK_FORWARDS:
            # These look up their first argument, and knowing so saves the cost of watching.
            return forward(self.checked(args[0], weight), *args[1:], **kwargs)
        with _Lookups(self, table):
            return forward(*args, **kwargs)

    def checked(self, ids: Any, weight: Any) -> Any:
        if not isinstance(ids, torch.Tensor) or ids.dtype not in _ID_DTYPES or weight.dim() != 2:
            return ids
        return id_check.checked(ids, weight.shape[0], self._name, self._role, self._advice)


class _Lookups(TorchFunctionMode):
    def __init__(self, check: LookupCheck, table: Any) -> None:
        super().__init__()
        self._checked = check.checked
        self._table = table

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Optional[dict] = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.__getitem__:
            if self._is_weight(args[0]):
                args = (args[0], self._checked_index(args[1], args[0]))
        elif func is functional.embedding or func is functional.embedding_bag:
            weight = _argument(args, kwargs, 1, "weight")
            if not self._has_own_guard(weight):
                args, kwargs = self._with_checked(args, kwargs, 0, "input", weight)
        elif func is torch.embedding or func is torch.embedding_bag:
            args, kwargs = self._with_checked(args, kwargs, 1, "indices", _argument(args, kwargs, 0, "weight"))
        elif func is torch.index_select or func is torch.Tensor.index_select:
            weight = _argument(args, kwargs, 0, "input")
            if self._is_weight(weight) and _argument(args, kwargs, 1, "dim") == 0:
                args, kwargs = self._with_checked(args, kwargs, 2, "index", weight)
        return func(*args, **kwargs)

    def _with_checked(self, args: tuple, kwargs: dict, at: int, name: str, weight: Any) -> Tuple[tuple, dict]:
        ids = self._checked(_argument(args, kwargs, at, name), weight)
        if at < len(args):
            return (*args[:at], ids, *args[at + 1 :]), kwargs
        return args, {**kwargs, name: ids}

    def _is_weight(self, tensor: Any) -> bool:
        return tensor is self._table._parameters.get("weight")  # The attribute would run parametrizations.

    def _has_own_guard(self, weight: Any) -> bool:
        """Whether a table inside this one has just checked the same lookup."""
        return not self._is_weight(weight) and any(
            weight is inner._parameters.get("weight") and wrapping.is_wrapped(inner) for inner in self._table.modules()
        )

    def _checked_index(self, index: Any, weight: Any) -> Any:
        if isinstance(index, tuple) and index:
            return (self._checked(index[0], weight), *index[1:])
        return self._checked(index, weight)


def _argument(args: tuple, kwargs: dict, at: int, name: str) -> Any:
    return args[at] if at < len(args) else kwargs[name]
