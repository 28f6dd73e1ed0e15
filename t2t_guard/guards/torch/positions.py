"""Catches a sequence that is too long for a BERT-like model of the transformers library.

These models cut their positions from a buffer. A long sequence therefore fails on that buffer, with an
error about shapes or a device-side assert, and its positions never reach the table.
"""

import inspect
from typing import Any

import torch
from torch import nn

from t2t_guard.guards import pickled, table_roles
from t2t_guard.guards.torch import id_check
from t2t_guard.rules import guards_enabled

_PAST_LENGTH_NAMES = ("cache_length", "past_key_values_length")
_BUFFER_OFFSETS = (0, 2)  # Nystromformer and its kin leave two rows unused.


def cuts_positions_from_buffer(module: nn.Module) -> bool:
    return (
        getattr(type(module).forward, "__module__", "").startswith("transformers.models.")
        and isinstance(module._modules.get("position_embeddings"), nn.Embedding)
        and "word_embeddings" in module._modules
        and "position_ids" in module._buffers
        and getattr(module, "position_embedding_type", "absolute") == "absolute"
        and "position_ids" in inspect.signature(type(module).forward).parameters
    )


class LengthCheck:
    __module__ = pickled.__name__

    def __init__(self, module: nn.Module, table_name: str) -> None:
        self._table_name = table_name
        self._parameters = tuple(inspect.signature(type(module).forward).parameters)[1:]

    def __call__(self, module: Any, forward: Any, args: tuple, kwargs: dict) -> Any:
        arguments = dict(zip(self._parameters, args), **kwargs)
        positions = _positions_if_long(module, arguments)
        if positions is None or not guards_enabled() or id_check.is_exporting():
            return forward(*args, **kwargs)
        rows, role = module.position_embeddings.num_embeddings, table_roles.POSITION
        positions = id_check.checked(positions, rows, self._table_name, role, table_roles.advice_for(role))
        if id_check.is_compiling():  # A graph keeps a check only if its result is used.
            return forward(**{**arguments, "position_ids": positions})
        return forward(*args, **kwargs)


def _positions_if_long(module: Any, arguments: dict) -> Any:
    """The positions that the model means to look up, or None if the length alone shows that they fit."""
    ids = arguments.get("input_ids")
    sequence = arguments.get("inputs_embeds") if ids is None else ids
    if arguments.get("position_ids") is not None or not isinstance(sequence, torch.Tensor):
        return None
    if sequence.dim() != (3 if ids is None else 2):
        return None
    table, length = module.position_embeddings, sequence.shape[1]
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
