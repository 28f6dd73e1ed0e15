"""Checks ids against a count of nodes or edges, in any graph library."""

from typing import Any

from t2t_guard.errors import BadIdError
from t2t_guard.guards.advice import likely_cause
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.rules import PREFIX, describe_range, describe_value


def check_range(ids: Any, count: int, name: str, source: str, noun: str, if_negative: str) -> None:
    """`source` says where the count came from, and `if_negative` is the advice for a negative id."""
    bad = first_bad_id(ids, name, count)
    if bad is None:
        return
    renumber = f"Ids count from 0 in each graph and each {noun} type. Map yours to this graph's."
    advice = likely_cause(ids, count) or (if_negative if bad.value < 0 else renumber)
    raise BadIdError(f"{PREFIX}{describe_value(name, *bad)} {describe_range(count, source=source)}.\n{advice}")
