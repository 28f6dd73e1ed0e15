"""One module or folder for each kind of store."""

from typing import Dict

from t2t_guard.auditor.formats.array_record.format import ArrayRecord
from t2t_guard.auditor.formats.arrays.format import Npz, Pickle, Safetensors, Torch
from t2t_guard.auditor.formats.arrays.npy_format import Npy
from t2t_guard.auditor.formats.arrow.format import Arrow, Parquet
from t2t_guard.auditor.formats.base import Format
from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, scanner_names
from t2t_guard.auditor.formats.flat.format import Flat
from t2t_guard.auditor.formats.jsonl.format import Jsonl
from t2t_guard.auditor.formats.megatron.format import Megatron
from t2t_guard.auditor.formats.memory import Memory
from t2t_guard.auditor.formats.tfrecord.format import TFRecord

__all__ = ["FALLBACK", "FORMATS", "chosen_scanner", "scanner_names"]

_IN_ORDER = (TFRecord, Megatron, Arrow, Parquet, ArrayRecord, Npy, Flat, Torch, Npz, Safetensors, Pickle, Jsonl)
FORMATS: Dict[str, Format] = {format_.name: format_() for format_ in (*_IN_ORDER, Memory)}
