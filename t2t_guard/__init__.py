"""Find token ids outside their embedding table: in files with `audit`, in live tensors with the guards.

The names below are the whole public interface. They load on first use, so importing this package
imports no framework and patches nothing.
"""

import importlib

__version__ = "0.1.0"

_HOME_OF = {
    "AuditError": "errors",
    "AuditRecords": "auditor.beam",
    "BadIdError": "errors",
    "IdRule": "rules",
    "TokenGuardMixin": "t2t.mixin",
    "audit": "auditor.api",
    "check_node_ids": "guards.dgl_guard",
    "guard_collate": "guards.collate",
    "guard_embeddings": "guards.embeddings",
    "guard_sampler": "guards.dgl_guard",
    "prepare_t2t": "t2t.compat",
    "token_guard": "guards.tf_data",
}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]
