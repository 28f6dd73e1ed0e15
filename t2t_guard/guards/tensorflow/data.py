"""The function that `token_guard` returns."""

from typing import Any, Callable, Dict, List, Optional

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from t2t_guard.guards import nested
from t2t_guard.guards.advice import holds_classes
from t2t_guard.guards.tensorflow import asserts, drop
from t2t_guard.rules import PREFIX, IdRule, RuleKey, Shape, UnsureRule, guards_enabled, label

_IF_NEGATIVE = (
    "If it is deliberate, as -100 is in labels, list it in the rule: IdRule(size, allow=(...)). " + asserts.IF_STORED
)
_IF_TOO_LARGE = f"Check that the data was encoded with this vocabulary or set of classes. {asserts.IF_STORED}"


def guard_function(id_rules: Dict[RuleKey, IdRule], on_bad_id: str, max_drop_share: float) -> Callable[..., Any]:
    @tf.autograph.experimental.do_not_convert()
    def guard(*parts: Any) -> Any:
        element = parts[0] if len(parts) == 1 else parts
        if not guards_enabled():
            return element
        if isinstance(element, tf2.data.Dataset):
            if on_bad_id == "raise":
                return element.map(guard_whole if type(element.element_spec) is tuple else guard)
            return drop.drop_bad_elements(element, lambda e: _watch(e, id_rules), max_drop_share)
        if on_bad_id == "drop":
            raise ValueError(f"{PREFIX}a map cannot drop elements. Write dataset.apply(token_guard(...)).")
        if asserts.is_traced_for_xla():
            raise ValueError(f"{PREFIX}{asserts.NONE_IN_XLA}. Put token_guard in the input pipeline.")
        return asserts.checked(element, _watch(element, id_rules))

    @tf.autograph.experimental.do_not_convert()
    def guard_whole(*parts: Any) -> Any:  # Keeps a tuple of one.
        return guard(parts)

    return guard


def _watch(element: Any, rules: Dict[RuleKey, IdRule]) -> List[asserts.Watched]:
    watched = []

    def note(key: RuleKey, ids: Any, rule: IdRule) -> None:
        asserts.require_integers(label(key), ids)
        if isinstance(rule, UnsureRule):  # A graph could say it only once by keeping state, which checkpoints refuse.
            rule.warn(key)
        is_class_label = holds_classes(key, rule.vocab_size)
        watched.append(asserts.Watched(label(key), ids, rule, is_class_label, _IF_NEGATIVE, _IF_TOO_LARGE))

    nested.visit_features(element, rules, note, asserts.is_tensor, _shape_of_ids)
    return watched


def _shape_of_ids(leaf: Any) -> Optional[Shape]:
    if not isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        try:
            leaf = tf.convert_to_tensor(leaf)
        except (TypeError, ValueError):  # Such as a window's dataset.
            return None
    shape = (None, None) if leaf.shape.ndims is None else tuple(leaf.shape.as_list())
    return shape if leaf.dtype.is_integer else None
