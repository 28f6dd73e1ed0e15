"""`guard_collate`: checks a DataLoader's batches in its workers, before they reach a device."""

import dataclasses
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Tuple

from t2t_guard.errors import BadIdError
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.guards.frameworks import require
from t2t_guard.rules import (
    IGNORE_INDEX,
    PREFIX,
    IdRule,
    RuleKey,
    Rules,
    as_rules,
    describe_bad_id,
    guards_enabled,
    label,
)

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
    def __init__(self, rules: Dict[RuleKey, IdRule], collate_fn: Collate) -> None:
        self._rules = rules
        self._collate_fn = collate_fn

    def __call__(self, samples: Any) -> Any:
        batch = self._collate_fn(samples)
        if guards_enabled():
            _check_batch(batch, self._rules)
        return batch


def _check_batch(batch: Any, rules: Dict[RuleKey, IdRule]) -> None:
    features = list(_features(batch))
    checked = set()
    for key, value in features:
        if key in rules:
            for ids in _leaves(value):
                _check_ids(key, ids, rules[key])
                checked.add(key)
    missing = ", ".join(repr(key) for key in rules if key not in checked)
    if missing:
        present = ", ".join(dict.fromkeys(repr(key) for key, value in features if value is not None))
        raise ValueError(f"{PREFIX}there is a rule for {missing}, but the batch has {present or 'nothing'}.")


def _check_ids(key: RuleKey, ids: Any, rule: IdRule) -> None:
    bad = first_bad_id(ids, label(key), rule.vocab_size, rule.allow)
    if bad is None:
        return
    if bad.value == IGNORE_INDEX:
        advice = f"If the loss ignores it, use IdRule({rule.vocab_size}, allow=(-100,)). No table can look it up."
    elif bad.value < 0:
        advice = "Find where the dataset or the collate function pads with it or marks an unknown value."
    else:
        advice = "Check that the data was encoded with this vocabulary or set of classes."
    raise BadIdError(f"{PREFIX}{describe_bad_id(key, bad.position, bad.value, rule)}\n{advice}")


def _features(batch: Any) -> Iterator[Tuple[RuleKey, Any]]:
    """Everything in the batch that a rule could name."""
    if isinstance(batch, (tuple, list)) and not _is_packed(batch) and not _is_flat_list(batch):
        yield from enumerate(batch)
    elif _fields(batch) is None:
        yield 0, batch
    yield from _named_features(batch)


def _named_features(node: Any) -> Iterator[Tuple[RuleKey, Any]]:
    for name, child in _children(node):
        if isinstance(name, str):
            yield name, child
        yield from _named_features(child)


def _leaves(node: Any) -> Iterator[Any]:
    """The ids at or below `node`. Rows of a plain list stay together, so that positions count them."""
    if _is_packed(node):
        yield node.data  # Its other fields are lengths and orderings.
    elif _has_fields(node):
        for _, child in _children(node):
            yield from _leaves(child)
    elif node is not None:
        yield node


def _has_fields(node: Any) -> bool:
    return _fields(node) is not None or any(_has_fields(child) for _, child in _children(node))


def _children(node: Any) -> List[Tuple[Any, Any]]:
    fields = _fields(node)
    if fields is not None:
        return list(fields.items())
    return list(enumerate(node)) if isinstance(node, (tuple, list)) and not _is_flat_list(node) else []


def _fields(node: Any) -> Optional[Mapping[Any, Any]]:
    if isinstance(node, Mapping):
        return node
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return None if _is_packed(node) else dict(zip(node._fields, node))
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _is_flat_list(node: Any) -> bool:
    return isinstance(node, list) and set(map(type, node)) == {int}


def _is_packed(node: Any) -> bool:
    return type(node).__name__ == "PackedSequence"
