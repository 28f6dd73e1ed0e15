"""Finds the features that rules name in a batch of nested dicts, tuples, lists and dataclasses."""

import copy
import dataclasses
from typing import Any, Callable, Dict, Iterator, List, Mapping, NamedTuple, Optional, Set, Tuple

from t2t_guard.guards.arrays import NotIntegersError
from t2t_guard.rules import PREFIX, IdRule, LoadedRules, RuleKey, Shape
from t2t_guard.schema import roles


class _Leaf(NamedTuple):
    position: Optional[int]  # In the batch's own tuple or list.
    names: Tuple[str, ...]  # The keys from the batch down to it.
    value: Any

    @property
    def path(self) -> str:
        return "/".join(self.names)


def visit_features(
    batch: Any,
    rules: Dict[RuleKey, IdRule],
    visit: Callable[[RuleKey, Any, IdRule], None],
    is_leaf: Callable[[Any], bool],
    shape_of_ids: Callable[[Any], Optional[Shape]],
) -> None:
    """Calls `visit(key, ids, rule)` on all that lies at or below a key with a rule. `key` is a path or a position.

    A rule's key is a name at any depth, a path of names, or a position in the batch. `is_leaf` tells a list or
    tuple that holds ids from one that holds features. `shape_of_ids` gives None for what holds no integers.
    """
    leaves = list(_leaves(batch, is_leaf))
    loaded_keys = rules.optional_keys() if isinstance(rules, LoadedRules) else frozenset()
    chosen = [key for key in rules if key not in loaded_keys]
    loaded: Dict[str, IdRule] = {}
    if isinstance(rules, LoadedRules):
        shapes = {leaf.path: shape_of_ids(leaf.value) for leaf in leaves if leaf.names}
        loaded = rules.for_batch({path: shape for path, shape in shapes.items() if shape is not None})
    found: Set[RuleKey] = set()
    for leaf in leaves:
        keys = [key for key in chosen if _names(key, leaf)]
        found.update(keys)
        for key in keys:
            if not any(str(other).endswith(f"/{key}") for other in keys):  # "query/id" overrules "id".
                visit(key if isinstance(key, int) else leaf.path, leaf.value, rules[key])
        if loaded_keys and not keys:
            rule = loaded.get(leaf.path) or _rule_by_key(leaf, rules, shape_of_ids(leaf.value) is not None)
            if rule is not None and _visited_if_ids(leaf, rule, visit):
                found.add(leaf.path)
    missing = [key for key in chosen if key not in found]
    if missing or not found:
        raise _not_found(missing, leaves, rules)


def replace_leaves(node: Any, replace: Callable[[Any], Any], is_leaf: Callable[[Any], bool]) -> Any:
    """A copy of the dicts and tuples in which a leaf changes."""
    children = None if is_leaf(node) else _children(node)
    if children is None:
        return replace(node)
    results = {name: replace_leaves(child, replace, is_leaf) for name, child in children.items()}
    return node if all(results[name] is child for name, child in children.items()) else _rebuilt(node, results)


def _leaves(batch: Any, is_leaf: Callable[[Any], bool]) -> Iterator[_Leaf]:
    def walk(node: Any, position: Optional[int], names: Tuple[str, ...]) -> Iterator[_Leaf]:
        children = None if is_leaf(node) else _children(node)
        if children is None and node is not None:
            yield _Leaf(0 if node is batch else position, names, node)
        has_positions = node is batch and isinstance(node, (tuple, list))
        for at, (name, child) in enumerate((children or {}).items()):
            yield from walk(child, at if has_positions else position, names + (name,) * isinstance(name, str))

    return walk(batch, None, ())


def _names(key: RuleKey, leaf: _Leaf) -> bool:
    """Whether the key is the leaf's position, or a run of whole keys on the way to it, as "query/id" or "0/id"."""
    if not isinstance(key, str):
        return key == leaf.position
    if "/" not in key:
        return key in leaf.names
    steps = leaf.names if leaf.position is None else (str(leaf.position), *leaf.names)
    return any("/".join(steps[start:stop]) == key for stop in range(len(steps) + 1) for start in range(stop))


def _rule_by_key(leaf: _Leaf, rules: Dict[RuleKey, IdRule], holds_integers: bool) -> Optional[IdRule]:
    """A loaded rule also covers the unknown names below its key, and is tried on what holds no integers."""
    if holds_integers and (roles.role_of(leaf.path) or not leaf.names or leaf.names[-1] in rules):
        return None  # The schema has judged it.
    return next((rules[name] for name in reversed(leaf.names) if name in rules), None)


def _visited_if_ids(leaf: _Leaf, rule: IdRule, visit: Callable[[RuleKey, Any, IdRule], None]) -> bool:
    try:
        visit(leaf.path, leaf.value, rule)
    except NotIntegersError:  # `labels` may be a regression's, and `inputs` text or sound.
        if _is_surely_tokens(leaf.path):
            raise
        return False
    return True


def _is_surely_tokens(path: str) -> bool:
    return roles.role_of(path) == roles.TOKEN and not (roles.may_be_signal(path) or roles.may_be_a_number(path))


def _not_found(missing: List[RuleKey], leaves: List[_Leaf], rules: Dict[RuleKey, IdRule]) -> ValueError:
    keys = (key for leaf in leaves for key in (leaf.position, leaf.path) if key not in (None, ""))
    present = list(dict.fromkeys(keys))
    listed = ", ".join(map(repr, present)) or "nothing"
    if missing:
        return ValueError(f"{PREFIX}there is a rule for {', '.join(map(repr, missing))}, but the batch has {listed}.")
    name = "input_ids" if "input_ids" in rules else next(iter(rules))
    return ValueError(
        f"{PREFIX}none of the loaded rules names a feature of ids: the batch has {listed}. "
        f"Give your feature one of them, as in {{{next(iter(present), 0)!r}: rules[{name!r}]}}."
    )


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
