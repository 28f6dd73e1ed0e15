"""`token_guard`: the guard for `tf.data` pipelines."""

from typing import Any, Callable, Dict, List, Mapping

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from t2t_guard.guards import nested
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
        return nested.map_features(element, id_rules, lambda _, ids: asserts.after(gate, ids), _is_tensor)

    return guard


def _refuse_xla() -> None:
    if asserts.is_traced_for_xla():
        raise ValueError(
            f"{PREFIX}asserts never fire in code that XLA compiles. Put token_guard in the input pipeline."
        )


def _watch(element: Any, rules: Dict[RuleKey, IdRule]) -> List[asserts.Watched]:
    watched = []

    def note(key: RuleKey, ids: Any) -> Any:
        watched.append(asserts.Watched(label(key), ids, rules[key]))
        return ids

    nested.map_features(element, rules, note, _is_tensor)
    return watched


def _is_tensor(node: Any) -> bool:
    return not isinstance(node, (Mapping, tuple))  # To tf.data, a list is one tensor.
