"""Puts the guard around a Problem's methods.

The hooks are installed on every guarded class rather than inherited. An inherited method would sit
inside a subclass's own `generate_data` or `dataset`, and miss what that writes or changes.
"""

import functools
import threading
from typing import Any, Callable, Dict

import tensorflow.compat.v1 as tf

from t2t_guard.rules import guards_enabled
from t2t_guard.t2t import dataset_name, encoders, generation, pipelines, vocabulary_check
from t2t_guard.t2t.state import ONLY_A_HOOK, state_of


def _around_get_hparams(problem: Any, get_hparams: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    hparams = get_hparams(*args, **kwargs)
    state = state_of(problem)
    if state.problem_hparams is None:
        state.problem_hparams, model_hparams = hparams, next(iter([*args, *kwargs.values()]), None)
        state.learn(model_hparams, None)
        if model_hparams is not None and not (state.is_copy or state.is_subtask or state.source):
            vocabulary_check.check_before_model(problem, model_hparams)
    return hparams


_GUARDS: Dict[str, Callable[..., Any]] = {
    "dataset": pipelines.around_dataset,
    "generate_data": generation.around_generate_data,
    "generate_samples": generation.around_generate_samples,
    "input_fn": pipelines.around_input_fn,
    "serving_input_fn": pipelines.around_serving_input_fn,
}
# These note where the bounds come from, which id_rules() needs under T2T_GUARD=off too.
_OBSERVERS: Dict[str, Callable[..., Any]] = {
    "feature_encoders": encoders.around_feature_encoders,
    "get_hparams": _around_get_hparams,
}
_READERS = ("feature_encoders", "dataset")


def install(cls: type, before_each: Callable[[Any], None]) -> None:
    for name, around in {**_GUARDS, **_OBSERVERS}.items():
        if hasattr(cls, name):
            setattr(cls, name, _hooked(cls, name, before_each, around))


def _hooked(cls: Any, name: str, before: Callable[[Any], None], around: Callable[..., Any]) -> Callable[..., Any]:
    own = vars(cls).get(name)

    @functools.wraps(getattr(cls, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        inner = own.__get__(self, type(self)) if own else getattr(super(cls, self), name)
        running, call = state_of(self).running, (threading.get_ident(), name)
        if call in running or (name in _GUARDS and not guards_enabled()):
            return inner(*args, **kwargs)
        before(self)
        running.add(call)
        try:
            return around(self, inner, *args, **kwargs)
        except (ValueError, OSError, tf.errors.NotFoundError) as error:  # How tensor2tensor reports a missing file.
            if name in _READERS and not any(hook == "generate_data" for _, hook in running):
                dataset_name.explain_missing_data(self, error)
            raise
        finally:
            running.discard(call)

    setattr(method, ONLY_A_HOOK, own is None)
    return method
