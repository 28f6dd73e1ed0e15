"""Reads Arrow tables where they lie. Only rows that were picked or reordered are copied, a block at a time."""

from functools import partial
from typing import Any, Iterable, Iterator, Optional

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.formats.arrow.tables import Features, record_of
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.formats.columnar.faults import Unread
from t2t_guard.auditor.objects.rows import Rows
from t2t_guard.errors import AuditError
from t2t_guard.schema import roles

_BATCH_BYTES, _BLOCK_BYTES = 8 * 2**20, 32 * 2**20


def record_batches(table: Any) -> Iterable[Any]:
    return table.to_batches() if hasattr(table, "to_batches") else pa.RecordBatchReader.from_stream(table)


def picked(table: Any, indices: Any) -> Iterator[Any]:
    """`Table.take` would first join all its batches into one."""
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    step = max(1, _BLOCK_BYTES * len(table) // max(1, table.nbytes))
    for start in range(0, len(indices), step):
        wanted = indices[start : start + step].to_numpy().astype(np.int64)
        order = np.argsort(wanted, kind="stable")
        edges = wanted[order].searchsorted(starts)
        parts = [
            batches[i].take(wanted[order[edges[i] : edges[i + 1]]] - starts[i]) for i in np.flatnonzero(np.diff(edges))
        ]
        is_in_order = (np.diff(wanted) >= 0).all()
        yield from parts if is_in_order else pa.Table.from_batches(parts).take(np.argsort(order)).to_batches()


def rows_of(batches: Iterable[Any], named: Any, most: Optional[int]) -> Iterator[Rows]:
    """Up to `most` rows."""
    features, left = None, most or 2**62
    for whole in filter(len, batches):
        try:
            features = features or Features(whole.schema, lambda name: name in named or _is_ruled(name))
        except Unread as reason:
            raise AuditError(f"the table {reason}") from None
        step = max(1, _BATCH_BYTES * len(whole) // max(1, whole.nbytes))
        for start in range(0, min(left, len(whole)), step):
            batch = features.batch(whole.slice(start, min(step, left - start)))
            dtypes = {leaf.name: leaf.dtype for leaf in features.integers if "int" in leaf.dtype}
            yield Rows(batch.rows, batch.columns, dtypes, partial(record_of, batch, limit=MAX_SAMPLED_VALUES))
        left -= len(whole)
        if left <= 0:
            return


def _is_ruled(name: str) -> bool:
    return roles.role_of(name) not in (None, roles.ALIGNMENT) or roles.is_last_resort(name)
