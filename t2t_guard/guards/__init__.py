"""Checks on live tensors, with a folder for each framework."""

import sys

from t2t_guard.guards import pickled

# The pickles of version 0.1.0 name these modules.
for _old in ("collate", "dgl_guard", "torch_embeddings", "torch_forward", "torch_lookup", "torch_positions"):
    sys.modules[f"{__name__}.{_old}"] = pickled
