"""Mends or drops the bad rows of a batch, and hands it to its store's writer."""

from __future__ import annotations

from typing import (
    Any,
    Dict,
    List,
    Sequence,
)

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend import STRIPPED, is_mendable, mend
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import Batch, Changes, Reader, Writer
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.errors import AuditError


def repair_batch(
    reader: Reader, writer: Writer, batch: Batch, first: int, errors: Dict[int, int], spec: ScanSpec, to: Destination
) -> None:
    changes: Changes = {}
    dropped: List[int] = []
    log: List[int] = []
    for row, kinds in errors.items():
        record = reader.record(batch, row) if is_mendable(kinds, spec) else {}
        mended = (
            mend({name: values for name, values in record.items() if spec.rule_for(name)}, spec) if record else None
        )
        if mended:
            changes[row] = mended.features
            log += [number for what, *rest in mended.changes for number in (what, first + row, *rest)]
        else:
            start, stop = (-1, -2) if batch.edges is None else batch.edges[row : row + 2].tolist()
            dropped.append(row)
            log += [-kinds, first + row, start, stop - start]
    writer.write(batch, first, changes, dropped)
    to.log_changes(log)


def fitted(ids: List[int], dtype: Any) -> List[int]:
    if max(ids) > np.iinfo(dtype).max:
        raise AuditError(f"cannot repair: the id {max(ids)} does not fit in {dtype.name}")
    return ids


def rewritten(column: Column, changes: Changes, dropped: Sequence[int]) -> Column:
    """The rows of a store's only feature that stay, with their changes."""
    if not changes and not dropped:
        return column
    values, keep, lengths = column.values.copy(), np.ones(len(column.values), bool), np.diff(column.offsets)
    for row, features in changes.items():
        start, stop = column.offsets[row : row + 2]
        (new,) = features.values()
        keep[start:stop] = [value is not STRIPPED for value in new]
        values[start:stop] = fitted([0 if value is STRIPPED else value for value in new], values.dtype)
        lengths[row] -= new.count(STRIPPED)
    for row in dropped:
        keep[column.offsets[row] : column.offsets[row + 1]] = False
    return Column(values[keep], np.append(0, np.cumsum(np.delete(lengths, np.array(dropped, np.intp)))))
