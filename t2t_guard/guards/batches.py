"""`guard_collate`: checks a DataLoader's batches in its workers, before they reach a device."""

from typing import Any, Callable, Dict, Optional

from t2t_guard.errors import BadIdError
from t2t_guard.guards import nested, pickled
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.guards.frameworks import require
from t2t_guard.rules import PREFIX, IdRule, RuleKey, Rules, as_rules, describe_bad_id, guards_enabled, label

Collate = Callable[[Any], Any]


def guard_collate(rules: Rules, collate_fn: Optional[Collate] = None) -> Collate:
    """Returns a collate function that raises BadIdError on a bad id, and otherwise changes nothing.

        rules = {"input_ids": 30522, "labels": IdRule(30522, allow=(-100,))}
        DataLoader(dataset, collate_fn=guard_collate(rules))
        DataLoader(pairs, collate_fn=guard_collate({0: 30522, 1: 3}, pad_pairs))

    It pickles if `collate_fn` does, so it works in spawned workers.

    Args:
        rules: A size or an IdRule for each feature. A name is a key in any dict of the batch, or a field
            of a named tuple or dataclass. An integer is a position in the batch's tuple or list.
        collate_fn: Makes the batch, of tensors, numpy arrays or lists. By default, PyTorch's own.

    Raises:
        ValueError: When a batch is made: a rule names a feature that is not there.
        TypeError: When a batch is made: a feature with a rule does not hold integers.
    """
    id_rules = as_rules(rules)
    if collate_fn is None:
        collate_fn = require("torch", "guard_collate with no collate_fn").utils.data.dataloader.default_collate
    if not callable(collate_fn):
        raise TypeError(f"{PREFIX}collate_fn must be a function, not {collate_fn!r}.")
    return _GuardedCollate(id_rules, collate_fn) if guards_enabled() else collate_fn


class _GuardedCollate:
    __module__ = pickled.__name__

    def __init__(self, rules: Dict[RuleKey, IdRule], collate_fn: Collate) -> None:
        self._rules = rules
        self._collate_fn = collate_fn

    def __call__(self, samples: Any) -> Any:
        batch = self._collate_fn(samples)
        if guards_enabled():
            _check_batch(batch, self._rules)
        return batch


def _check_batch(batch: Any, rules: Dict[RuleKey, IdRule]) -> None:
    def is_leaf(node: Any) -> bool:  # Rows of a plain list stay together, so that positions count them.
        return _is_packed(node) or (_is_flat_list(node) if node is batch else not _has_fields(node))

    nested.map_features(batch, rules, lambda key, ids: _checked(key, ids, rules[key]), is_leaf)


def _checked(key: RuleKey, ids: Any, rule: IdRule) -> Any:
    bad = first_bad_id(ids.data if _is_packed(ids) else ids, label(key), rule.vocab_size, rule.allow)
    if bad is None:
        return ids
    if bad.value == -100:
        advice = f"If the loss ignores it, use IdRule({rule.vocab_size}, allow=(-100,)). No table can look it up."
    elif bad.value < 0:
        advice = "Check whether the dataset or the collate function uses it for padding or for an unknown value."
    else:
        advice = "Check that the data was encoded with this vocabulary or set of classes."
    raise BadIdError(f"{PREFIX}{describe_bad_id(key, bad.position, bad.value, rule)}\n{advice}")


def _has_fields(node: Any) -> bool:
    if nested.fields_of(node) is not None:
        return True
    return isinstance(node, (tuple, list)) and not _is_flat_list(node) and any(map(_has_fields, node))


def _is_flat_list(node: Any) -> bool:
    return isinstance(node, list) and set(map(type, node)) == {int}


def _is_packed(node: Any) -> bool:
    return type(node).__name__ == "PackedSequence"  # Its fields other than `data` are lengths and orderings.
