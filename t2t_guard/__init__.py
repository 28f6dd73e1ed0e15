"""Find token ids outside their embedding table: in files with `audit`, in live tensors with the guards.

The names below are the whole public interface. They load on first use, so importing this package
imports no framework and patches nothing.
"""

import importlib.util
from typing import TYPE_CHECKING, List

if TYPE_CHECKING:
    from t2t_guard.api import audit as audit
    from t2t_guard.audit_records import AuditRecords as AuditRecords
    from t2t_guard.auditor.report import Report as Report
    from t2t_guard.errors import AuditError as AuditError
    from t2t_guard.errors import BadIdError as BadIdError
    from t2t_guard.guards.batches import guard_batches as guard_batches
    from t2t_guard.guards.batches import guard_collate as guard_collate
    from t2t_guard.guards.by_framework import check_node_ids as check_node_ids
    from t2t_guard.guards.by_framework import guard_embeddings as guard_embeddings
    from t2t_guard.guards.by_framework import guard_loss as guard_loss
    from t2t_guard.guards.by_framework import token_guard as token_guard
    from t2t_guard.guards.graphs.dgl import guard_sampler as guard_sampler
    from t2t_guard.guards.graphs.pyg import check_graph as check_graph
    from t2t_guard.loading import load_rules as load_rules
    from t2t_guard.rules import IdRule as IdRule
    from t2t_guard.t2t.compat import prepare_t2t as prepare_t2t
    from t2t_guard.t2t.mixin import TokenGuardMixin as TokenGuardMixin

__version__ = "0.2.0"

_HOME_OF = {
    "AuditError": "errors",
    "AuditRecords": "audit_records",
    "BadIdError": "errors",
    "IdRule": "rules",
    "Report": "auditor.report",
    "TokenGuardMixin": "t2t.mixin",
    "audit": "api",
    "check_graph": "guards.graphs.pyg",
    "check_node_ids": "guards.by_framework",
    "guard_batches": "guards.batches",
    "guard_collate": "guards.batches",
    "guard_embeddings": "guards.by_framework",
    "guard_loss": "guards.by_framework",
    "guard_sampler": "guards.graphs.dgl",
    "load_rules": "loading",
    "prepare_t2t": "t2t.compat",
    "token_guard": "guards.by_framework",
}
# `help` and `import *` load every listed name, and AuditRecords is a subclass of one of Beam's classes.
__all__ = [name for name in _HOME_OF if name != "AuditRecords" or importlib.util.find_spec("apache_beam")]


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "AuditRecords" and not importlib.util.find_spec("apache_beam"):
        raise ImportError("AuditRecords needs Apache Beam: pip install apache-beam")
    value = getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> List[str]:
    return [*__all__, "__version__"]
