"""The last sentences of a guard's message: the likely cause of a bad id, and what to do about it."""

from typing import Any, Optional, Tuple

from t2t_guard.causes import IdSummary, guess_cause
from t2t_guard.guards.arrays import distinct_ids
from t2t_guard.rules import RuleKey
from t2t_guard.schema.roles import LABEL, MOST_CLASSES, role_of


def likely_cause(ids: Any, size: int, allow: Tuple[int, ...] = (), is_class_label: bool = False) -> Optional[str]:
    """The auditor's guess at why `ids`, of which at least one is bad, are so."""
    values = distinct_ids(ids) - set(allow)
    bad = [value for value in values if not 0 <= value < size]
    cause = guess_cause(IdSummary(min(bad), max(bad), size, min(values), max(values), len(values), is_class_label))
    return None if cause is None else f"The data {cause.evidence}. {cause.fix}"


def holds_classes(key: RuleKey, size: int) -> bool:
    """Whether a feature looks like class labels: by its name, or by coming after the inputs in a tuple."""
    is_label = key > 0 if isinstance(key, int) else role_of(key) == LABEL
    return is_label and are_few_classes(size)


def are_few_classes(size: int) -> bool:
    return size <= MOST_CLASSES
