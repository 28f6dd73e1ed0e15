"""Checks the lookups that a table really makes.

A subclass's arguments need not be ids: OPT's position table takes a mask, BART's adds an offset, and
Idefics sends large ids to a second table. So the guard watches the operations inside `forward`.
"""

from typing import Any, Optional

import torch
import torch.fx
from torch.nn import functional

from t2t_guard.guards.torch import hooks, id_check, tables, watching
from t2t_guard.guards.torch.arguments import argument, parameters_of, with_argument

_ID_DTYPES = (torch.int64, torch.int32)  # PyTorch refuses the others itself, or reads them as masks.


def are_ids(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _ID_DTYPES


class TableHook(hooks.Hook):
    """`resizable` says whether the model has `resize_token_embeddings`."""

    may_watch = True

    def __init__(self, table: Any, name: str, role: str, resizable: bool) -> None:
        self._name = name
        self._role = role
        self._resizable = resizable
        self._is_hidden = tables.takes_ids_to_a_hidden_lookup(table)
        self._parameter = (*parameters_of(table), "input")[0]

    def check(self, table: Any, args: tuple, kwargs: dict) -> hooks.Call:
        weight = table._parameters.get("weight")
        if self._is_hidden:
            rows = tables.rows_of(table)
        elif (
            weight is not None
            and weight.dim() == 2
            and _has_stock_forward(table)
            and self.sees_what_forward_gets(table)
        ):
            rows = weight.shape[0]  # These look up their first argument, and knowing so saves the cost of watching.
        elif len(args) > 0 and isinstance(args[0], torch.fx.Proxy):
            watching.warn_unchecked(f"a graph from torch.fx does not check {self._name}.")
            return args, kwargs
        else:
            unseen = ""
            if any([are_ids(value) for value in (*args, *kwargs.values())]):  # noqa: C419
                unseen = f"{self._name} is not checked: it looks up its ids in a way that the guard cannot see."
            watching.start(table, self._name, _Lookups(self, table), unseen)
            return args, kwargs
        ids = argument(args, kwargs, 0, self._parameter)
        if not are_ids(ids):
            return args, kwargs
        return with_argument(args, kwargs, 0, self._parameter, self.checked(ids, rows, table))

    def checked(self, ids: Any, rows: int, table: Any) -> Any:
        """`table` is None for rows that are not its own weight."""
        built_rows = getattr(table, "num_embeddings", rows)
        return id_check.checked(ids, self._name, rows, built_rows, self._role, self._resizable)


def _has_stock_forward(table: Any) -> bool:
    forward = type(table).forward
    return forward is torch.nn.Embedding.forward or forward is torch.nn.EmbeddingBag.forward


class _Lookups:
    def __init__(self, hook: TableHook, table: Any) -> None:
        self._hook = hook
        self._table = table

    def __call__(self, func: Any, args: tuple, kwargs: dict) -> Optional[hooks.Call]:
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

    def _with_checked(self, args: tuple, kwargs: dict, at: int, name: str, weight: Any) -> hooks.Call:
        return with_argument(args, kwargs, at, name, self._checked(argument(args, kwargs, at, name), weight))

    def _checked(self, ids: Any, weight: Any) -> Any:
        if not are_ids(ids) or weight.dim() != 2:
            return ids
        return self._hook.checked(ids, weight.shape[0], self._table if self._is_weight(weight) else None)

    def _is_weight(self, tensor: Any) -> bool:
        return tensor is self._table._parameters.get("weight")  # The attribute would run parametrizations.

    def _has_own_guard(self, weight: Any) -> bool:
        """Whether a table inside this one has just checked the same lookup."""
        return not self._is_weight(weight) and any(
            weight is inner._parameters.get("weight") and hooks.find(inner) is not None
            for inner in self._table.modules()
        )

    def _checked_index(self, index: Any, weight: Any) -> Any:
        if isinstance(index, tuple) and index:
            return (self._checked(index[0], weight), *index[1:])
        return self._checked(index, weight)
