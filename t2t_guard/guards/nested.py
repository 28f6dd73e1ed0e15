"""Finds the features that rules name in a batch of nested dicts, tuples, lists and dataclasses."""

import copy
import dataclasses
from typing import Any, Callable, Dict, Mapping, Optional, Set, Tuple

from t2t_guard.guards.arrays import NotIntegersError
from t2t_guard.rules import PREFIX, IdRule, RuleKey, optional_keys


def map_features(
    batch: Any, rules: Dict[RuleKey, IdRule], visit: Callable[[RuleKey, Any], Any], is_leaf: Callable[[Any], bool]
) -> Any:
    """Calls `visit(key, ids)` on all that lies at or below a key with a rule, and puts the results in place.

    A name is a key at any depth, and an integer is a position in the batch. `is_leaf` tells a list or
    tuple that holds ids from one that holds features. `batch` itself is not changed.
    """
    optional = optional_keys(rules)
    present: Dict[RuleKey, None] = {}
    visited: Set[RuleKey] = set()

    def visit_ids(key: RuleKey, node: Any) -> Any:
        try:
            node = visit(key, node)
            visited.add(key)
        except NotIntegersError:
            # A loaded rule only guesses at a name: `labels` may be a regression's, and `inputs` text or sound.
            if key not in optional or str(key).endswith("_ids"):
                raise
        return node

    def walk(node: Any, keys: Tuple[RuleKey, ...]) -> Any:
        children = None if is_leaf(node) else _children(node)
        if children is None:
            keys = (0,) if node is batch else keys  # A batch that is one tensor.
            for key in keys if node is not None else ():
                present[key] = None
                node = visit_ids(key, node) if key in rules else node
            return node
        has_positions = node is batch and isinstance(node, (tuple, list))
        results = {
            name: walk(child, keys + (at,) * has_positions + (name,) * isinstance(name, str))
            for at, (name, child) in enumerate(children.items())
        }
        return node if all(results[name] is child for name, child in children.items()) else _rebuilt(node, results)

    result = walk(batch, ())
    missing = [key for key in rules if key not in visited and key not in optional]
    if missing or not visited:
        found = ", ".join(map(repr, present)) or "nothing"
        if missing:
            raise ValueError(f"{PREFIX}there is a rule for {', '.join(map(repr, missing))}, but the batch has {found}.")
        name = "input_ids" if "input_ids" in rules else next(iter(rules))
        raise ValueError(
            f"{PREFIX}none of the loaded rules names a feature of ids: the batch has {found}. "
            f"Give your feature one of them, as in {{{next(iter(present), 0)!r}: rules[{name!r}]}}."
        )
    return result


def fields_of(node: Any) -> Optional[Mapping[Any, Any]]:
    """The named parts of a dict, named tuple, dataclass or TorchRec KeyedJaggedTensor."""
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node))
    if type(node).__name__ == "KeyedJaggedTensor":
        return dict(zip(node.keys(), node.values().split(node.length_per_key())))
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _children(node: Any) -> Optional[Mapping[Any, Any]]:
    fields = fields_of(node)
    return dict(enumerate(node)) if fields is None and isinstance(node, (tuple, list)) else fields


def _rebuilt(node: Any, children: Dict[Any, Any]) -> Any:
    if isinstance(node, Mapping):
        rebuilt: Any = copy.copy(node) if isinstance(node, dict) else {}
        rebuilt.update(children)
        return rebuilt
    return type(node)(*children.values()) if hasattr(node, "_fields") else type(node)(children.values())
