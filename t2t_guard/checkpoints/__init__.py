"""A model's tables, read with no framework: from its checkpoint's headers, or from memory. See docs/checkpoints.md."""

from t2t_guard.checkpoints.live import blank_frozen_rows, model_of
from t2t_guard.checkpoints.model import Model, describe_tables
from t2t_guard.checkpoints.saved import read_model
from t2t_guard.checkpoints.tables import Table

__all__ = ["Model", "Table", "blank_frozen_rows", "describe_tables", "model_of", "read_model"]
