"""One module or folder for each kind of store."""

from typing import Dict

from t2t_guard.auditor.formats.base import Format
from t2t_guard.auditor.formats.tfrecord.engine import FALLBACK, chosen_scanner, scanner_names
from t2t_guard.auditor.formats.tfrecord.format import TFRecord

__all__ = ["FALLBACK", "FORMATS", "chosen_scanner", "scanner_names"]

FORMATS: Dict[str, Format] = {format_.name: format_ for format_ in (TFRecord(),)}
