"""`token_guard`: the guard for `tf.data` pipelines. TensorFlow is imported when it is called."""

from typing import Any, Callable

from t2t_guard.guards.frameworks import require
from t2t_guard.guards.tensorflow.policy import DEFAULT_MAX_DROP_SHARE, check_policy
from t2t_guard.rules import Rules, as_rules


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
        rules: A size or an IdRule for each feature. A name is a key in any dict of the element, or a path
            such as "query/id". An integer is a position in its tuple. Tensors may be dense, ragged or sparse.
            Of the rules from `load_rules`, those that the element lacks are skipped.
        on_bad_id: "raise", or "drop" to leave out bad elements and count them on standard error.
            Dropping needs `Dataset.apply`, and belongs before `batch`: an element is dropped whole.
        max_drop_share: Dropping more than this share of the elements raises after all.

    Raises:
        ValueError: When the function is applied: a rule names a feature that is not there.
        TypeError: When the function is applied: a feature with a rule does not hold integers.
    """
    check_policy(on_bad_id, max_drop_share)
    id_rules = as_rules(rules)
    require("tensorflow", "token_guard")
    from t2t_guard.guards.tensorflow import data

    return data.guard_function(id_rules, on_bad_id, max_drop_share)
