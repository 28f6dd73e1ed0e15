"""`token_guard`: the guard for `tf.data` pipelines."""

import copy
from typing import Any, Callable, Dict, List, Mapping, Set

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from t2t_guard.guards.tensorflow import asserts, drop
from t2t_guard.guards.tensorflow.policy import DEFAULT_MAX_DROP_SHARE, check_policy
from t2t_guard.rules import PREFIX, IdRule, RuleKey, Rules, as_rules, guards_enabled, label

_ADVICE = "Find the records with: t2t-audit --data_dir DIR"


def token_guard(
    rules: Rules, *, on_bad_id: str = "raise", max_drop_share: float = DEFAULT_MAX_DROP_SHARE
) -> Callable[..., Any]:
    """Returns a function that passes good elements unchanged, for `Dataset.map` or `Dataset.apply`.

        dataset.map(token_guard({"inputs": 31488, "labels": IdRule(31488, allow=(-100,))}))
        dataset.map(token_guard({0: 31488}))  # Elements are (ids, labels).
        dataset.apply(token_guard({"inputs": 31488}, on_bad_id="drop"))

    A bad id raises `tf.errors.InvalidArgumentError` when its element is read. Checking after `batch`
    is much cheaper than before it.

    Args:
        rules: A size or an IdRule for each feature. A name is a key in any dict of the element, and
            an integer is a position in its tuple. Tensors may be dense, ragged or sparse.
        on_bad_id: "raise", or "drop" to leave out bad elements and count them on standard error.
            Dropping needs `Dataset.apply`, and belongs before `batch`: an element is dropped whole.
        max_drop_share: Dropping more than this share of the elements raises after all.

    Raises:
        ValueError: When the function is applied: a rule names a feature that is not there.
        TypeError: When the function is applied: a feature with a rule does not hold integers.
    """
    check_policy(on_bad_id, max_drop_share)
    id_rules = as_rules(rules)

    @tf.autograph.experimental.do_not_convert()
    def guard(*parts: Any) -> Any:
        element = parts[0] if len(parts) == 1 else parts
        if not guards_enabled():
            return element
        if isinstance(element, tf2.data.Dataset):
            if on_bad_id == "raise":
                return element.map(guard)
            return drop.drop_bad_elements(element, lambda e: _watch(e, id_rules), max_drop_share, _ADVICE)
        if on_bad_id == "drop":
            raise ValueError(f"{PREFIX}a map cannot drop elements. Write dataset.apply(token_guard(...)).")
        _refuse_xla()
        gate = asserts.assert_valid(_watch(element, id_rules), _ADVICE)
        return _map_ruled(element, id_rules, lambda _, ids: asserts.after(gate, ids))

    return guard


def _refuse_xla() -> None:
    if asserts.is_traced_for_xla():
        raise ValueError(
            f"{PREFIX}asserts never fire in code that XLA compiles. Put token_guard in the input pipeline."
        )


def _watch(element: Any, rules: Dict[RuleKey, IdRule]) -> List[asserts.Watched]:
    watched = []
    found: Set[RuleKey] = set()

    def note(key: RuleKey, ids: Any) -> Any:
        found.add(key)
        watched.append(asserts.Watched(label(key), ids, rules[key]))
        return ids

    _map_ruled(element, rules, note)
    missing = ", ".join(repr(key) for key in rules if key not in found)
    if missing:
        raise ValueError(f"{PREFIX}there is a rule for {missing}, but the element is {_outline(element)}.")
    return watched


def _map_ruled(element: Any, rules: Dict[RuleKey, IdRule], visit: Callable[[RuleKey, Any], Any]) -> Any:
    """A copy of `element` with `visit` applied to every tensor at or below a key that has a rule."""

    def walk(node: Any, keys: List[RuleKey]) -> Any:
        if isinstance(node, Mapping):
            rebuilt: Any = copy.copy(node) if isinstance(node, dict) else {}
            for key, child in node.items():
                rebuilt[key] = walk(child, [*keys, key] if isinstance(key, str) else keys)
            return rebuilt
        if isinstance(node, tuple):
            fields = getattr(node, "_fields", None)
            children = [
                walk(child, [*keys, *([at] if node is element else []), *([fields[at]] if fields else [])])
                for at, child in enumerate(node)
            ]
            return type(node)(*children) if fields else tuple(children)
        for key in keys:
            if key in rules and node is not None:
                node = visit(key, node)
        return node

    # An element that is one tensor arrives as a tuple of one does: as the only argument.
    return walk(element, [] if isinstance(element, (Mapping, tuple)) else [0])


def _outline(node: Any) -> str:
    if isinstance(node, Mapping):
        nested = (Mapping, tuple)
        items = (f"{k!r}: {_outline(v)}" if isinstance(v, nested) else repr(k) for k, v in node.items())
        return "{" + ", ".join(items) + "}"
    if hasattr(node, "_asdict"):
        return _outline(node._asdict())
    return "(" + ", ".join(map(_outline, node)) + ")" if isinstance(node, tuple) else "a tensor"
