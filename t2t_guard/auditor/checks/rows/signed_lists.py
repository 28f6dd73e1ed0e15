"""A list with no role that goes below -1 may or may not hold -1 too. Only its values tell."""

from typing import Any, Iterator

from t2t_guard.auditor.results.spec import RowCheck, RowValues, Sign
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema.resolve import Schema


def checks(schema: Schema) -> Iterator[RowCheck]:
    for name in (name for name, value in schema.unsettled.items() if value is None):
        yield RowCheck(Sign.HOLDS_PADDING, (name,), _holds_padding)


def _holds_padding(column: Any) -> RowValues:
    return RowValues(column.sums((column.values == -1) | (column.values == IGNORE_INDEX)) > 0)
