"""Tells which modules of a model hold a table, and how many rows it has now."""

import inspect
import weakref
from typing import Any, Optional

import torch
from torch import nn

STOCK_TABLES = (nn.Embedding, nn.EmbeddingBag)

guarded_models: "weakref.WeakSet[nn.Module]" = weakref.WeakSet()


def takes_ids_to_a_hidden_lookup(module: nn.Module) -> bool:
    """Tables whose lookup cannot be watched, but whose first argument is known to be ids."""
    is_quantised = "_packed_params" in module._modules and _has_table_sizes(module)
    # PEFT's trainable_token_indices looks up a patched copy of the table that it wraps.
    is_patched = "trainable_tokens_delta" in module._modules and isinstance(innermost(module), STOCK_TABLES)
    return is_quantised or is_patched or _is_split_by_vocabulary(module)


def _is_split_by_vocabulary(module: nn.Module) -> bool:
    """Megatron's and its kin's. Each rank has some of the rows, and gives zeros for any other id, however bad."""
    return hasattr(module, "vocab_start_index") and hasattr(module, "num_embeddings") and not module._modules


def looks_up_its_own_weight(module: nn.Module) -> bool:
    """nn.Embedding and its subclasses, and a layer of any class that calls F.embedding and has only a weight."""
    if isinstance(module, STOCK_TABLES):
        return True
    if module._modules or module._parameters.get("weight") is None:
        return False
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    return code is not None and not {"embedding", "embedding_bag"}.isdisjoint(code.co_names)


def resembles_a_table(module: nn.Module) -> bool:
    """True of the tables above, and of those that cannot be guarded: scripted ones, and other libraries' own."""
    if isinstance(module, torch.jit.ScriptModule):
        return getattr(module, "original_name", None) in ("Embedding", "EmbeddingBag")
    holds_no_layer = all(isinstance(child, (nn.ParameterList, nn.ParameterDict)) for child in module.children())
    is_storage = type(module).__module__.startswith("torch.ao.")  # A quantised table's packed weights.
    return is_table(module) or (holds_no_layer and _has_table_sizes(module) and not is_storage)


def is_table(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return False
    return looks_up_its_own_weight(module) or takes_ids_to_a_hidden_lookup(module)


def rows_of(table: Any) -> int:
    table = innermost(table)
    weight = None if _is_split_by_vocabulary(table) else table._parameters.get("weight")
    # A weight can be replaced by one of another size. It can also be packed or sharded, and then has another shape.
    if weight is not None and weight.dim() == 2 and weight.shape[1] == getattr(table, "embedding_dim", weight.shape[1]):
        return weight.shape[0]
    return getattr(table, "num_embeddings", 0)


def tied_to(rows: int, built_rows: int) -> Optional[str]:
    """The path of the layer whose weight of `rows` rows a table has taken in place of its own `built_rows`."""
    for model in list(guarded_models):
        layers = list(model.named_modules(prefix=type(model).__name__))
        for _, table in layers:
            weight = table._parameters.get("weight")
            if weight is not None and getattr(table, "num_embeddings", None) == built_rows and rows_of(table) == rows:
                for path, other in layers:
                    if other is not table and other._parameters.get("weight") is weight:
                        return path
    return None


def innermost(module: Any) -> Any:
    """The layer itself, beneath the wrappers of PEFT and torch.compile."""
    for name in ("token_adapter", "base_layer", "original_module", "_orig_mod"):
        if name in module._modules:
            return innermost(module._modules[name])
    return module


def _has_table_sizes(module: nn.Module) -> bool:
    return "num_embeddings" in vars(module) and "embedding_dim" in vars(module)
