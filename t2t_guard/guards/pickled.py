"""The only guard module that pickles name, so that the classes are free to move. Never remove a name."""

import importlib
from typing import Any

_HOME_OF = {
    "CheckedForward": "torch.wrapping",
    "EarlyLengthCheck": "torch.positions",
    "FirstArgumentCheck": "torch.lookup",
    "FixedPositionsCheck": "torch.positions",
    "GuardedLoss": "torch.losses",
    "LabelCheck": "torch.labels",
    "LengthCheck": "torch.positions",
    "LookupCheck": "torch.lookup",
    "LossCheck": "torch.losses",
    "_GuardedBatches": "batches",
    "_GuardedCollate": "batches",
    "_GuardedIterator": "batches",
    "_GuardedSampler": "graphs.dgl",
    "_ModelGuard": "torch.embeddings",
    "_Replicator": "torch.wrapping",
    "_SizedBatches": "batches",
    "_SizedIterator": "batches",
    "restore_checks": "torch.embeddings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__package__}.{_HOME_OF[name]}"), name)
