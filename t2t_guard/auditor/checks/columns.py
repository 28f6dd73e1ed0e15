"""The checks on many records at once. They pass most records, and leave the rest to counter.py."""

from typing import Any, NamedTuple

import numpy as np

from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.results.spec import ScanRule


class Column(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`. The offsets run from 0 to the number of values."""

    values: Any
    offsets: Any


def rows_with_bad_ids(column: Column, rule: ScanRule) -> Any:
    values = column.values
    if not len(values) or 0 <= int(values.min()) <= int(values.max()) < rule.bound:
        return column.offsets[:0]
    outside = np.flatnonzero((values < 0) | (values.astype(np.int64) >= rule.bound))
    bad = outside[~np.isin(values[outside], np.array(rule.allowed, np.int64))]
    return np.searchsorted(column.offsets, bad, side="right") - 1


def count_rows(feature: FeatureTotals, column: Column, chosen: Any) -> None:
    """Adds the chosen rows, which have no fault."""
    values, lengths = column.values, np.diff(column.offsets)
    if not chosen.all():
        values, lengths = values[np.repeat(chosen, lengths)], lengths[chosen]
    if len(lengths):
        feature.count(len(lengths), len(values), int(lengths.min()), int(lengths.max()))
    if len(values):
        feature.widen(int(values.min()), int(values.max()))
