"""The function that `token_guard` returns."""

from typing import Any, Callable, Dict, List, Mapping

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from t2t_guard.guards import nested
from t2t_guard.guards.tensorflow import asserts, drop
from t2t_guard.rules import PREFIX, IdRule, RuleKey, guards_enabled, label

_ADVICE = "Find the records with: t2t-audit --data_dir DIR"


def guard_function(id_rules: Dict[RuleKey, IdRule], on_bad_id: str, max_drop_share: float) -> Callable[..., Any]:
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
        asserts.require_integers(label(key), ids)
        watched.append(asserts.Watched(label(key), ids, rules[key]))
        return ids

    nested.map_features(element, rules, note, _is_tensor)
    return watched


def _is_tensor(node: Any) -> bool:
    return not isinstance(node, (Mapping, tuple))  # To tf.data, a list is one tensor.
