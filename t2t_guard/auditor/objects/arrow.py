"""Reads Arrow tables where they lie. Only rows that were picked or reordered are copied, a block at a time."""

from functools import partial
from typing import Any, Iterable, Iterator

import numpy as np
import pyarrow as pa

from t2t_guard.auditor.formats.arrow.tables import Features, record_of
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.formats.columnar.faults import Unread
from t2t_guard.auditor.objects.rows import Asked, Rows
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


def rows_of(batches: Iterable[Any], asked: Asked, are_views: bool) -> Iterator[Rows]:
    """`are_views` says that the source holds the batches anyway."""
    features, left = None, asked.most or 2**62
    for whole in filter(len, batches):
        if features is None:
            try:
                features = Features(whole.schema, lambda name: name in asked.named or _is_ruled(name))
            except Unread as reason:
                raise AuditError(f"the table {reason}") from None
            dtypes = {leaf.name: leaf.dtype for leaf in features.integers if "int" in leaf.dtype}
        step = max(1, _BATCH_BYTES * len(whole) // max(1, _size(whole)))
        for start in range(0, min(left, len(whole)), step):
            part = whole if len(whole) <= min(step, left) else whole.slice(start, min(step, left - start))
            batch = features.batch(part)
            made = (array for column in batch.columns.values() for array in column[:2] if array.flags.owndata)
            own_bytes = sum(array.nbytes for array in made) + (0 if are_views else part.nbytes)
            yield Rows(
                batch.rows, batch.columns, dtypes, partial(record_of, batch, limit=MAX_SAMPLED_VALUES), own_bytes
            )
        left -= len(whole)
        if left <= 0:
            return


def _size(batch: Any) -> int:
    """`nbytes` is slow, and needed only for a slice of larger buffers."""
    return int(batch.nbytes if batch.get_total_buffer_size() > _BATCH_BYTES else batch.get_total_buffer_size())


def _is_ruled(name: str) -> bool:
    return roles.role_of(name) not in (None, roles.ALIGNMENT) or roles.is_last_resort(name)
