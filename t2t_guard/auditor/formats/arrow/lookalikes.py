"""Hands runs of record batches to the C extension, which reads them from the file without pyarrow.

A writer gives all its batches one header, but for the numbers in it. pyarrow verifies that header once, with zeros
for the numbers, and native/arrow.c checks the numbers of each batch.
"""

from typing import Any, BinaryIO, Dict, Optional, Sequence, Tuple

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.formats.arrow import messages
from t2t_guard.auditor.formats.arrow.large_batches import arrays_of, path_to, row_nodes
from t2t_guard.auditor.formats.arrow.messages import Message
from t2t_guard.auditor.formats.arrow.tables import Leaf
from t2t_guard.auditor.formats.columnar.skimming import ColumnScanner, Counted, column_type


class Lookalikes:
    def __init__(
        self, scanner: ColumnScanner, stream: BinaryIO, size: int, schema: Any, leaves: Sequence[Leaf]
    ) -> None:
        """With no leaves, it only finds where the batches end."""
        self._scanner, self._stream, self._size, self._schema, self._leaves = scanner, stream, size, schema, leaves
        self._last: Tuple[bytes, Optional[Tuple[Any, ...]]] = (b"", None)  # A blank header, and its layout.

    def count(self, first: int, message: Message, stop: int) -> Counted:
        """This batch, and some that follow it and begin before `stop`. Perhaps none."""
        blank = messages.blanked(message)
        if blank and blank.head != self._last[0]:
            columns = self._columns(message, blank.head)
            self._last = blank.head, None if columns is None else (*blank, row_nodes(self._schema), columns)
        layout = blank and self._last[1]
        return (
            self._scanner.count_arrow(first, layout, self._stream, message.start, stop, self._size)
            if layout
            else Counted()
        )

    def _columns(self, message: Message, blank: bytes) -> Optional[Tuple[Any, ...]]:
        """As `arrow_column` in native/arrow.h. None unless each is an integer, or one list of integers."""
        numbered = message._replace(
            nodes=[(index, 0) for index in range(len(message.nodes))],
            buffers=[(index, 0) for index in range(len(message.buffers))],
        )
        try:
            pa.ipc.read_record_batch(pa.py_buffer(blank), self._schema)
            arrays: Dict[Optional[str], Any] = arrays_of(self._schema, numbered)
        except (pa.ArrowException, OSError):
            return None
        columns = []
        for leaf in self._leaves:
            path, type_ = path_to(arrays, leaf), column_type(leaf.name, np.dtype(leaf.dtype))
            if not path or not type_ or leaf.steps not in ((), (None,)):
                return None
            rows, values = path[0], path[-1]
            offset_width = 8 if pa.types.is_large_list(rows.type) else 4 if pa.types.is_list(rows.type) else 0
            list_size = getattr(rows.type, "list_size", 1)
            columns.append((type_, rows.length, values.length, rows.data[0], values.data[0], offset_width, list_size))
        return tuple(columns)


def spanning(message: Message, counted: Counted) -> Message:
    """One message in place of the batches that were counted from this one on, if any were."""
    if not counted.rows:
        return message
    return Message(messages.COUNTED, message.start, b"", counted.ends[-1] - message.start, sum(counted.rows))
