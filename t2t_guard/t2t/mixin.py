"""`TokenGuardMixin`. Importing it imports no framework, so it may come before `prepare_t2t()`."""

from typing import Any, Dict

from t2t_guard.guards.tensorflow.policy import DEFAULT_MAX_DROP_SHARE
from t2t_guard.rules import IdRule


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
        from t2t_guard.t2t import hooks

        super().__init_subclass__(**kwargs)
        hooks.install(cls)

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
        """The nearest registered parent's, unless this class visibly changes the data."""
        from t2t_guard.t2t import data_name

        return data_name.shared_with_parent(self, super().dataset_filename())  # type: ignore[misc]
