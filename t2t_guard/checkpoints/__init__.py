"""The tables of a trained model, read from its checkpoint's headers with no framework.

See docs/checkpoints.md.
"""

from t2t_guard.checkpoints.model import Model, describe_tables, read_model
from t2t_guard.checkpoints.tables import Table

__all__ = ["Model", "Table", "describe_tables", "read_model"]
