"""The checks on many records at once. They pass most records, and leave the rest to counter.py."""

from typing import Any, NamedTuple, Optional

import numpy as np

from t2t_guard import roles
from t2t_guard.auditor.checks.totals import FeatureTotals
from t2t_guard.auditor.results.spec import ScanRule
from t2t_guard.rules import INT64_MAX


class Column(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`. The offsets run from 0 to the number of values."""

    values: Any
    offsets: Any


def rows_with_bad_ids(column: Column, rule: ScanRule) -> Any:
    values = column.values
    if not rule.holds_ids or not len(values) or 0 <= int(values.min()) <= int(values.max()) < rule.bound:
        return column.offsets[:0]
    outside = np.flatnonzero((values < 0) | (values.astype(np.int64) >= rule.bound))
    bad = outside[~np.isin(values[outside], np.array(rule.allowed, np.int64))]
    return np.searchsorted(column.offsets, bad, side="right") - 1


def rows_with_signs(column: Column, rule: ScanRule, partner_lengths: Optional[Any]) -> Any:
    """A mask of the rows that may show a sign. In `partner_lengths`, -1 is a row without the partner."""
    values, offsets = column
    lengths = np.diff(offsets)
    suspect = (lengths == 0) & (rule.role == roles.TOKEN)
    if partner_lengths is not None and rule.points_into_partner:
        outside = np.flatnonzero(values >= np.repeat(partner_lengths, lengths))
        suspect[np.searchsorted(offsets, outside, side="right") - 1] = True
    elif partner_lengths is not None:
        suspect |= (lengths != partner_lengths) & (partner_lengths >= 0)
    if rule.max_length is not None:
        suspect |= lengths > rule.max_length
    if rule.usual_length is not None:
        suspect |= lengths != rule.usual_length
    if rule.fillers:
        words = np.append(0, np.cumsum(~np.isin(values, np.array(rule.fillers, np.int64))))
        suspect |= (np.diff(words[offsets]) == 0) & (lengths > 0)
    return suspect


def count_rows(feature: FeatureTotals, column: Column, chosen: Any) -> None:
    """Adds the chosen rows, which have no fault."""
    values, lengths = column.values, np.diff(column.offsets)
    if not chosen.all():
        values, lengths = values[np.repeat(chosen, lengths)], lengths[chosen]
    if len(lengths):
        feature.count(len(lengths), len(values), int(lengths.min()), int(lengths.max()))
    if len(values):
        low = int(values.min())
        feature.widen(
            low,
            int(values.max()),
            low if low >= 0 else int(values[values >= 0].astype(np.int64).min(initial=INT64_MAX)),
        )
