"""Catches a sequence that is too long for a model of the transformers library that is like BERT or GPT-J.

These models cut their positions from a buffer. A long sequence therefore fails on that buffer, with an
error about shapes or a device-side assert, and its positions never reach the table.
"""

import inspect
from typing import Any

import torch
from torch import nn

from t2t_guard.guards import table_roles
from t2t_guard.guards.torch import compiling, hooks, id_check, tables
from t2t_guard.guards.torch.arguments import argument, parameters_of, with_argument
from t2t_guard.rules import guards_enabled

_PAST_LENGTH_NAMES = ("cache_length", "past_key_values_length")
_BUFFER_OFFSETS = (0, 2)  # Nystromformer and its kin leave two rows unused.


def cuts_positions_from_buffer(module: nn.Module) -> bool:
    return (
        _is_from_transformers(module)
        and module._modules.get("position_embeddings") is not None
        and isinstance(_table_of(module), nn.Embedding)
        and "word_embeddings" in module._modules
        and "position_ids" in module._buffers
        and getattr(module, "position_embedding_type", "absolute") == "absolute"
        and ("position_ids" in parameters_of(module) or type(module).__module__.endswith("_distilbert"))
    )


def cuts_token_types_from_buffer(module: nn.Module) -> bool:
    """Some models do so before they call their embeddings, and so fail before those are checked."""
    embeddings = module._modules.get("embeddings")
    return (
        _is_from_transformers(module)
        and embeddings is not None
        and cuts_positions_from_buffer(embeddings)
        and "token_type_ids" in embeddings._buffers
        and "token_type_ids" in inspect.unwrap(type(module).forward).__code__.co_names
    )


def indexes_fixed_positions(module: nn.Module) -> bool:
    """GPT-J and CodeGen keep rotations in a plain tensor. Where each layer has its own, the first stands for all."""
    return (
        _is_from_transformers(module)
        and isinstance(getattr(module, "embed_positions", None), torch.Tensor)
        and "position_ids" in parameters_of(module)
        and not getattr(module, "layer_idx", None)
    )


def _is_from_transformers(module: nn.Module) -> bool:
    return (getattr(type(module).forward, "__module__", None) or "").startswith("transformers.models.")


class LengthHook(hooks.Hook):
    """For the embeddings of a model like BERT."""

    def __init__(self, module: nn.Module, table_name: str) -> None:
        self._table_name = table_name
        self._parameters = parameters_of(module)

    def check(self, module: Any, args: tuple, kwargs: dict) -> hooks.Call:
        positions = _positions_if_long(module, dict(zip(self._parameters, args), **kwargs))
        if positions is None or not guards_enabled():
            return args, kwargs
        rows = _table_of(module).num_embeddings
        if "position_ids" not in self._parameters:  # The model is about to fail, so there is no graph to keep whole.
            compiling.eagerly(_checked, positions, rows, self._table_name)
            return args, kwargs
        positions = _checked(positions, rows, self._table_name)
        if compiling.is_compiling() and not compiling.is_exporting():  # A graph keeps only checks that it uses.
            at = self._parameters.index("position_ids")
            args, kwargs = with_argument(args, kwargs, at, "position_ids", positions)
        return args, kwargs


class EarlyLengthHook(LengthHook):
    """For the model around such embeddings."""

    def check(self, module: Any, args: tuple, kwargs: dict) -> hooks.Call:
        arguments = dict(zip(self._parameters, args), **kwargs)
        embeddings = module.embeddings
        positions = _positions_if_long(embeddings, arguments) if arguments.get("token_type_ids") is None else None
        if positions is not None and positions.shape[1] > embeddings.token_type_ids.shape[1]:
            # The model is about to fail, so there is no graph to keep whole.
            compiling.eagerly(_checked, positions, _table_of(embeddings).num_embeddings, self._table_name)
        return args, kwargs


class FixedPositionsHook(hooks.Hook):
    def __init__(self, module: nn.Module, table_name: str) -> None:
        self._table_name = table_name
        self._at = parameters_of(module).index("position_ids")

    def check(self, module: Any, args: tuple, kwargs: dict) -> hooks.Call:
        positions = argument(args, kwargs, self._at, "position_ids")
        if positions is not None:
            # Negative positions are left as they are: left padding often has -1, and the model takes it.
            checked = _checked(positions.clamp(min=0), module.embed_positions.shape[0], self._table_name)
            positions = torch.where(positions < 0, positions, checked)
            args, kwargs = with_argument(args, kwargs, self._at, "position_ids", positions)
        return args, kwargs


def _table_of(embeddings: Any) -> Any:
    return tables.innermost(embeddings.position_embeddings)


def _checked(positions: Any, rows: int, table_name: str) -> Any:
    return id_check.checked(positions, table_name, rows, rows, table_roles.POSITION, False)


def _positions_if_long(module: Any, arguments: dict) -> Any:
    """The positions that the model means to look up, or None if the length alone shows that they fit."""
    ids = arguments.get("input_ids")
    sequence = arguments.get("inputs_embeds") if ids is None else ids
    if arguments.get("position_ids") is not None or not isinstance(sequence, torch.Tensor):
        return None
    if sequence.dim() != (3 if ids is None else 2):
        return None
    table, length = _table_of(module), sequence.shape[1]
    rows, pad = table.num_embeddings, table.padding_idx
    past = sum([arguments.get(name) or 0 for name in _PAST_LENGTH_NAMES])
    # RoBERTa and its kin count from the padding id, and give padding no position of its own.
    offset = rows - module.position_ids.shape[-1] if pad is None else pad + 1
    if pad is None and offset not in _BUFFER_OFFSETS:
        return None  # The table was resized without its buffer, so it is not what limits the length.
    first = past + offset
    if first + length <= rows:
        return None
    if pad is None or ids is None:
        return torch.arange(first, first + length, device=sequence.device)[None]
    return torch.where(ids == pad, pad, (ids != pad).cumsum(1) + first - 1)
