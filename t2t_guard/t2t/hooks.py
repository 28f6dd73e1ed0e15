"""Puts the guard around a Problem's methods.

The hooks are installed on every guarded class rather than inherited. An inherited method would sit
inside a subclass's own `generate_data` or `dataset`, and miss what that writes or changes.
"""

import functools
import threading
from typing import Any, Callable, Dict

from tensor2tensor.data_generators import problem as problem_lib

from t2t_guard.guards.tensorflow.policy import check_policy
from t2t_guard.rules import PREFIX, guards_enabled
from t2t_guard.t2t import encoders, generation, pipelines
from t2t_guard.t2t.mixin import TokenGuardMixin
from t2t_guard.t2t.state import ONLY_A_HOOK, state_of, subtasks


def _around_get_hparams(problem: Any, get_hparams: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    hparams = get_hparams(*args, **kwargs)
    state = state_of(problem)
    if state.problem_hparams is None:
        state.problem_hparams = hparams
        state.learn(next(iter([*args, *kwargs.values()]), None), None)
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


def install(cls: type) -> None:
    if not issubclass(cls, problem_lib.Problem):
        return  # A user's own mixin, to be joined with a Problem later.
    if cls.__mro__.index(problem_lib.Problem) < cls.__mro__.index(TokenGuardMixin):
        raise TypeError(
            f"{PREFIX}TokenGuardMixin must come before the Problem among the bases of {cls.__name__}: "
            f"write class {cls.__name__}(TokenGuardMixin, {cls.__bases__[0].__name__})."
        )
    for name, around in {**_GUARDS, **_OBSERVERS}.items():
        if hasattr(cls, name):
            setattr(cls, name, _hooked(cls, name, around))


def adopt(problem: Any) -> Any:
    """Guards an instance in place, under its own name."""
    if not isinstance(problem, TokenGuardMixin):
        problem.__class__ = _guarded_class(problem.__class__)
        state_of(problem).is_adopted = True
    return problem


@functools.lru_cache(maxsize=None)
def _guarded_class(cls: Any) -> type:
    def reduce(problem: Any) -> Any:  # No module holds this class, so pickle cannot find it by name.
        return _blank_guarded, (cls,), vars(problem)

    return type(cls)(cls.__name__, (TokenGuardMixin, cls), {"__reduce__": reduce})


def _blank_guarded(cls: Any) -> Any:
    return object.__new__(_guarded_class(cls))


def _hooked(cls: Any, name: str, around: Callable[..., Any]) -> Callable[..., Any]:
    own = vars(cls).get(name)

    @functools.wraps(getattr(cls, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        inner = own.__get__(self, type(self)) if own else getattr(super(cls, self), name)
        running, call = state_of(self).running, (threading.get_ident(), name)
        if call in running or (name in _GUARDS and not guards_enabled()):
            return inner(*args, **kwargs)
        check_policy(self.on_bad_id, self.max_drop_share)
        _adopt_subtasks(self)
        running.add(call)
        try:
            return around(self, inner, *args, **kwargs)
        finally:
            running.discard(call)

    setattr(method, ONLY_A_HOOK, own is None)
    return method


def _adopt_subtasks(mixture: Any) -> None:
    """A mixture shifts a subtask's label -1 into a valid id, so each is checked before it is mixed."""
    for task in subtasks(mixture):
        if not isinstance(task, TokenGuardMixin):
            adopt(task)
            task.on_bad_id, task.max_drop_share = mixture.on_bad_id, mixture.max_drop_share
        state_of(task).is_subtask = True
