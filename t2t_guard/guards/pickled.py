"""The only guard module that pickles name, so that the classes are free to move. Never remove a name."""

import importlib
from typing import Any

_HOME_OF = {
    "CheckedForward": "torch.wrapping",
    "LengthCheck": "torch.positions",
    "LookupCheck": "torch.lookup",
    "_GuardedCollate": "batches",
    "_GuardedSampler": "graphs.dgl",
    "_ModelGuard": "torch.embeddings",
    "_Replicator": "torch.wrapping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__package__}.{_HOME_OF[name]}"), name)
