"""`TokenGuardMixin`. Importing it imports no framework, so it may come before `prepare_t2t()`."""

import functools
from typing import Any, Dict

from t2t_guard.guards.tensorflow.policy import DEFAULT_MAX_DROP_SHARE, check_policy
from t2t_guard.rules import PREFIX, IdRule
from t2t_guard.t2t.state import state_of, subtasks


class TokenGuardMixin:
    """Guards a tensor2tensor Problem's ids from generation to serving, with the bounds in its hparams.

        @registry.register_problem
        class TranslateEndeGuarded(TokenGuardMixin, translate_ende.TranslateEndeWmt32k):
            '''Reads the parent's shards and vocabulary.'''

    Graphs raise `tf.errors.InvalidArgumentError`; `generate_data` and the encoders raise BadIdError.

    Attributes:
        on_bad_id: "raise", or "drop" to leave out bad examples and count them in the log.
        max_drop_share: Dropping more than this share of the examples raises after all.

    Raises:
        TypeError: The mixin is listed after the Problem.
        ValueError: On first use: the problem has no id feature, or the policy is invalid.
    """

    on_bad_id: str = "raise"
    max_drop_share: float = DEFAULT_MAX_DROP_SHARE

    def __init_subclass__(cls, **kwargs: Any) -> None:
        from tensor2tensor.data_generators.problem import Problem

        from t2t_guard.t2t import hooks

        super().__init_subclass__(**kwargs)
        if not issubclass(cls, Problem):
            return  # A user's own mixin, to be joined with a Problem later.
        if cls.__mro__.index(Problem) < cls.__mro__.index(TokenGuardMixin):
            raise TypeError(
                f"{PREFIX}TokenGuardMixin must come before the Problem among the bases of {cls.__name__}: "
                f"write class {cls.__name__}(TokenGuardMixin, {cls.__bases__[0].__name__})."
            )
        hooks.install(cls, before_each=_apply_policy)

    def id_rules(self) -> Dict[str, IdRule]:
        """The rule for each id feature, named as the model sees it: after `_rev` and `_copy`.

        Override it to change a rule, to add one, or to exempt a feature by leaving it out.

            def id_rules(self):
                rules = super().id_rules()
                rules["targets"] = IdRule(rules["targets"].vocab_size, allow=(-1,))
                return rules
        """
        from t2t_guard.t2t import bounds

        return bounds.rules_from_hparams(self)

    def dataset_filename(self) -> str:
        """The registered parent's, if this class adds only guard settings, hparams, metrics or preprocessing."""
        from t2t_guard.t2t import dataset_name

        return dataset_name.shared_with_parent(self, super().dataset_filename())  # type: ignore[misc]


def guard_instance(problem: Any) -> Any:
    """Guards an instance in place, under its own name."""
    if not isinstance(problem, TokenGuardMixin):
        problem.__class__ = _guarded_class(problem.__class__)
        state_of(problem).is_adopted = True
    return problem


@functools.lru_cache(maxsize=None)
def _guarded_class(cls: Any) -> type:
    def reduce(problem: Any) -> Any:  # No module holds this class, so pickle cannot find it by name.
        return _blank_guarded, (cls,), vars(problem)

    return type(cls)(cls.__name__, (TokenGuardMixin, cls), {"__reduce__": reduce, "__module__": __name__})


def _blank_guarded(cls: Any) -> Any:
    return object.__new__(_guarded_class(cls))


def _apply_policy(problem: Any) -> None:
    """A mixture shifts a subtask's label -1 into a valid id, so each subtask gets a guard of its own."""
    check_policy(problem.on_bad_id, problem.max_drop_share)
    for task in subtasks(problem):
        if not isinstance(task, TokenGuardMixin):
            guard_instance(task)
            task.on_bad_id, task.max_drop_share = problem.on_bad_id, problem.max_drop_share
        state_of(task).is_subtask = True
