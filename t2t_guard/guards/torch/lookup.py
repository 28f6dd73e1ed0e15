"""Checks the lookups that a table really makes.

A subclass's arguments need not be ids: OPT's position table takes a mask, BART's adds an offset, and
Idefics sends large ids to a second table. So the guard watches the operations inside `forward`.
"""

from typing import Any, Optional, Tuple

import torch
from torch.nn import functional

from t2t_guard.guards import pickled
from t2t_guard.guards.torch import id_check, tables, wrapping
from t2t_guard.guards.torch.arguments import argument, with_argument
from t2t_guard.guards.torch.watching import watched_call

_ID_DTYPES = (torch.int64, torch.int32)  # PyTorch refuses the others itself, or reads them as masks.


def are_ids(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _ID_DTYPES


class LookupCheck:
    __module__ = pickled.__name__

    def __init__(self, name: str, role: str, advice: str) -> None:
        self._name = name
        self._role = role
        self._advice = advice

    def __call__(self, table: Any, forward: wrapping.CheckedForward, args: tuple, kwargs: dict) -> Any:
        weight = table._parameters.get("weight")
        if len(args) > 0 and weight is not None and forward.runs_the_class_forward() and _has_stock_forward(table):
            # These look up their first argument, and knowing so saves the cost of watching.
            return forward.unchecked((self.checked(args[0], weight), *args[1:]), kwargs)
        unseen = ""
        if any([are_ids(value) for value in (*args, *kwargs.values())]):  # noqa: C419
            unseen = f"{self._name} is not checked: it looks up its ids in a way that the guard cannot see."
        return watched_call(_Lookups(self, table), unseen, forward.unchecked, args, kwargs)

    def checked(self, ids: Any, weight: Any) -> Any:
        if not are_ids(ids) or weight.dim() != 2:
            return ids
        return id_check.checked(ids, weight.shape[0], self._name, self._role, self._advice)


class FirstArgumentCheck:
    """For a table whose lookup cannot be watched. `parameter` is the name of the first argument."""

    __module__ = pickled.__name__

    def __init__(self, name: str, role: str, advice: str, parameter: str) -> None:
        self._name = name
        self._role = role
        self._advice = advice
        self._parameter = parameter

    def __call__(self, table: Any, forward: wrapping.CheckedForward, args: tuple, kwargs: dict) -> Any:
        ids = argument(args, kwargs, 0, self._parameter)
        if are_ids(ids):
            ids = id_check.checked(ids, tables.rows_of(table), self._name, self._role, self._advice)
            args, kwargs = with_argument(args, kwargs, 0, self._parameter, ids)
        return forward.unchecked(args, kwargs)


def _has_stock_forward(table: Any) -> bool:
    forward = type(table).forward
    return forward is torch.nn.Embedding.forward or forward is torch.nn.EmbeddingBag.forward


class _Lookups:
    def __init__(self, check: LookupCheck, table: Any) -> None:
        self._check = check
        self._table = table

    def __call__(self, func: Any, args: tuple, kwargs: dict) -> Optional[Tuple[tuple, dict]]:
        if func is torch.Tensor.__getitem__:
            if self._is_weight(args[0]):
                return (args[0], self._checked_index(args[1], args[0])), kwargs
        elif func is functional.embedding or func is functional.embedding_bag:
            weight = argument(args, kwargs, 1, "weight")
            if self._has_own_guard(weight):
                return args, kwargs
            return self._with_checked(args, kwargs, 0, "input", weight)
        elif func is torch.embedding or func is torch.embedding_bag:
            return self._with_checked(args, kwargs, 1, "indices", argument(args, kwargs, 0, "weight"))
        elif func is torch.index_select or func is torch.Tensor.index_select:
            weight = argument(args, kwargs, 0, "input")
            if self._is_weight(weight) and argument(args, kwargs, 1, "dim") == 0:
                return self._with_checked(args, kwargs, 2, "index", weight)
        return None

    def _with_checked(self, args: tuple, kwargs: dict, at: int, name: str, weight: Any) -> Tuple[tuple, dict]:
        return with_argument(args, kwargs, at, name, self._check.checked(argument(args, kwargs, at, name), weight))

    def _is_weight(self, tensor: Any) -> bool:
        return tensor is self._table._parameters.get("weight")  # The attribute would run parametrizations.

    def _has_own_guard(self, weight: Any) -> bool:
        """Whether a table inside this one has just checked the same lookup."""
        return not self._is_weight(weight) and any(
            weight is inner._parameters.get("weight") and wrapping.is_wrapped(inner) for inner in self._table.modules()
        )

    def _checked_index(self, index: Any, weight: Any) -> Any:
        if isinstance(index, tuple) and index:
            return (self._check.checked(index[0], weight), *index[1:])
        return self._check.checked(index, weight)
