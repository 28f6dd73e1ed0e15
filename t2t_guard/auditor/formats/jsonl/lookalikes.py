"""Hands the lines that follow a plain block to the C extension, which reads them from the file without the GIL.

The C knows nothing of masks or nulls. It takes a row only if what the row holds under each key was seen in that block.
"""

from typing import Any, Mapping, Optional, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.columnar.skimming import column_type
from t2t_guard.auditor.formats.jsonl.parsing import HAS_HUGE, Parsed

_HELD_VALUES = 2 * HAS_HUGE
Layout = Tuple[Any, ...]


def layout_of(parsed: Parsed, columns: Mapping[str, Column], is_bare: bool) -> Optional[Layout]:
    """As `json_layout` in native/json_rows.h. None if a row of the block needed Python."""
    if not parsed.keys or any(column.odd for column in columns.values()):
        return None
    keys = []
    for parent, key, name in parsed.keys:
        is_usual, type_ = np.zeros(_HELD_VALUES, bool), None
        if name is None or columns[name].other:
            is_usual[0 if name is None else parsed.features[name].ever_held] = True
        else:
            is_usual[np.frombuffer(parsed.features[name].rows, np.int64)[2::3]] = True
            is_usual[0] = False  # Whether it is absent or empty depends on other keys.
            type_ = column_type(name, np.dtype(np.int64))
            if not type_:
                return None
        keys.append((parent, key, is_usual.tobytes(), type_))
    return b"[" if is_bare else b"{", tuple(keys)
