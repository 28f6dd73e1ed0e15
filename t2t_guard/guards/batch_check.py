"""Checks one batch in host memory against rules."""

import operator
from typing import Any, Dict, Optional

from t2t_guard.errors import BadIdError
from t2t_guard.guards import nested
from t2t_guard.guards.advice import holds_classes, likely_cause
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.rules import IGNORE_INDEX, PREFIX, IdRule, RuleKey, Shape, UnsureRule, describe_bad_id, label


def check_batch(batch: Any, rules: Dict[RuleKey, IdRule], where: str = "") -> None:
    """`where` is a sentence that says which batch this is."""

    def is_leaf(node: Any) -> bool:  # Rows of a plain list stay together, so that positions count them.
        if hasattr(type(node), "dtype"):
            return True
        return _is_packed(node) or (_is_flat_list(node) if node is batch else not _has_fields(node))

    def check(key: RuleKey, feature: Any, rule: IdRule) -> None:
        ids = feature.data if _is_packed(feature) else feature
        if isinstance(rule, UnsureRule):
            markers = tuple(value for value in rule.allow if value < 0)
            if first_bad_id(ids, label(key), rule.sure_size, markers) is None:
                return
        bad = first_bad_id(ids, label(key), rule.vocab_size, rule.allow)
        if bad is not None:
            found = describe_bad_id(key, bad.position, bad.value, rule)
            raise BadIdError(f"{PREFIX}{found}{where}\n{_advice(key, ids, bad.value, rule)}")
        if isinstance(rule, UnsureRule):
            rule.warn(key)

    nested.visit_features(batch, rules, check, is_leaf, _shape_of_ids)


def _shape_of_ids(node: Any) -> Optional[Shape]:
    """None unless it holds integers. A list is judged by its longest row, and a row by its first value."""
    if _is_packed(node):
        return _shape_of_ids(node.data) and (None, None)
    dtype = str(getattr(node, "dtype", ""))
    if dtype == "object":
        return _shape_of_ids(node.tolist())
    if getattr(node, "is_nested", False):
        return _shape_of_ids(node.unbind())
    if dtype:
        return tuple(node.shape) if "int" in dtype else None
    if not isinstance(node, (list, tuple, range)):
        return () if type(node) is int else None
    first = node[0] if node else 0
    has_rows = isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) > 0
    row = _shape_of_ids(max(node, key=operator.length_hint) if has_rows else first)
    return None if row is None else (len(node), *row)


def _advice(key: RuleKey, ids: Any, value: int, rule: IdRule) -> str:
    cause = likely_cause(ids, rule.vocab_size, rule.allow, holds_classes(key, rule.vocab_size))
    if cause is not None:
        return cause
    if value == IGNORE_INDEX:
        return f"If the loss ignores it, use IdRule({rule.vocab_size}, allow=(-100,)). No table can look it up."
    if value < 0:
        return "Check whether the dataset or the collate function uses it for padding or for an unknown value."
    return "Check that the data was encoded with this vocabulary or set of classes."


def _has_fields(node: Any) -> bool:
    if nested.fields_of(node) is not None:
        return True
    return isinstance(node, (tuple, list)) and not _is_flat_list(node) and any(map(_has_fields, node))


def _is_flat_list(node: Any) -> bool:
    return isinstance(node, list) and set(map(type, node)) == {int}


def _is_packed(node: Any) -> bool:
    return type(node).__name__ == "PackedSequence"  # Its fields other than `data` are lengths and orderings.
