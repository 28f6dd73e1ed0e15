"""The log, and the sentences that several hooks share."""

import functools
import shlex
from typing import Any, Dict

import tensorflow.compat.v1 as tf

from t2t_guard.rules import PREFIX, IdRule
from t2t_guard.t2t.state import name_of, state_of, subtasks

READING_SPLIT = "It is in the {} split. "
FIND_THE_RECORDS = "Find the records with: "


def warn(text: str) -> None:
    tf.get_logger().warning("%s%s", PREFIX, text)


# Training builds its pipeline anew for every evaluation, and on every host.
warn_once = functools.lru_cache(maxsize=None)(warn)
_log_once = functools.lru_cache(maxsize=None)(lambda text: tf.get_logger().info("%s%s", PREFIX, text))


def log_bounds(rules: Dict[str, IdRule]) -> None:
    bounds = (
        " or ".join([f"{feature} in [0, {rule.vocab_size})", *map(str, rule.allow)]) + f" ({rule.source})"
        for feature, rule in sorted(rules.items())
    )
    _log_once(f"checking {'; '.join(bounds)}.")


def report_nothing_to_guard(problem: Any, why: str) -> None:
    """An error for an author who asked for the guard. The launcher and mixtures take any problem."""
    text = f"problem {name_of(problem)} has nothing to guard: {why}."
    if not state_of(problem).is_adopted:
        raise ValueError(f"{PREFIX}{text} Override id_rules(), or remove TokenGuardMixin.")
    warn_once(f"{text} It runs unchecked.")


def audit_command(problem: Any) -> str:
    command = f"t2t-audit --data_dir {_argument(state_of(problem).data_dir, 'DIR')}"
    return command if subtasks(problem) else f"{command} --problem {_argument(problem.dataset_filename(), 'NAME')}"


def _argument(text: Any, placeholder: str) -> str:
    """TensorFlow puts a backslash before each quote in a message, which would undo shell quoting."""
    return str(text) if text and shlex.quote(str(text)) == str(text) else placeholder
