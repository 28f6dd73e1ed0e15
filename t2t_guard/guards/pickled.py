"""The only guard module that pickles name, so that the classes are free to move. Never remove a name."""

import importlib
from typing import Any, TypeVar

Definition = TypeVar("Definition")

_NAMES_IN = {
    "batches": ("_GuardedBatches", "_GuardedCollate", "_GuardedIterator", "_SizedBatches", "_SizedIterator"),
    "graphs.dgl": ("_GuardedSampler",),
    "torch.direct_calls": ("BypassHook", "RelayHook"),
    "torch.embeddings": ("_ModelGuard", "restore_checks"),
    "torch.labels": ("LabelHook",),
    "torch.lookup": ("TableHook",),
    "torch.losses": ("GuardedLoss", "LossHook"),
    "torch.positions": ("EarlyLengthHook", "FixedPositionsHook", "LengthHook"),
    "torch.released": (
        *("CheckedForward", "EarlyLengthCheck", "FirstArgumentCheck", "FixedPositionsCheck", "LabelCheck"),
        *("LengthCheck", "LookupCheck", "LossCheck", "_Replicator"),
    ),
    "torch.watching": ("stop_watching",),
}
_HOME_OF = {name: home for home, names in _NAMES_IN.items() for name in names}


def stable(definition: Definition) -> Definition:
    """Has pickles name this module, and not the one that defines it. List the name above."""
    definition.__module__ = __name__
    return definition


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__package__}.{_HOME_OF[name]}"), name)
