"""What the guard remembers about one Problem instance, and how to make a fresh copy of one."""

import copy
import os
from typing import Any, Dict, List, Optional, Set, Tuple

_ATTRIBUTE = "_token_guard_state"
ONLY_A_HOOK = "_token_guard_only_a_hook"  # Marks a method that wraps an inherited one.


class State:
    is_copy = False  # Made by the guard, for its own questions.

    def __init__(self) -> None:
        self.data_dir: Optional[str] = None
        self.model_hparams: Any = None
        self.problem_hparams: Any = None  # Kept apart, because serving overwrites the Problem's own.
        self.running: Set[Tuple[int, str]] = set()  # The hooks that are being called, by thread.
        self.is_subtask = False
        self.is_adopted = False  # Guarded by the launcher or a mixture, not by its author.
        self.batch_rules: Dict[int, Any] = {}  # By thread: what dataset() leaves for input_fn to check.
        self.source: Any = None  # A SourceTracker, during generation.

    def __getstate__(self) -> Dict[str, Any]:
        """Problems pickle themselves to their worker processes, and generators and hparams may not go along."""
        running = {(0, hook) for _, hook in self.running}
        return {**vars(self), "running": running, "source": None, "model_hparams": None}

    def learn(self, model_hparams: Any, data_dir: Any) -> None:
        """From any call that brings them, since some problems never build their own hparams."""
        if self.model_hparams is None:
            self.model_hparams = model_hparams
        if isinstance(data_dir, (str, os.PathLike)) and data_dir:
            self.data_dir = os.fspath(data_dir)
        elif not self.data_dir:
            self.data_dir = getattr(model_hparams, "data_dir", None)


def state_of(problem: Any) -> State:
    if _ATTRIBUTE not in vars(problem):
        setattr(problem, _ATTRIBUTE, State())
    return getattr(problem, _ATTRIBUTE)


def subtasks(problem: Any) -> List[Any]:
    """The problems that a MultiProblem or a MultiProblemV2 mixes."""
    attribute = _subtask_attribute(problem)
    return list(getattr(problem, attribute, ()))


def fresh_copy(problem: Any, forward: bool = False) -> Any:
    """A copy that has built nothing yet; with `forward`, one that is neither `_rev` nor `_copy`.

    Building hparams caches them, swaps the encoders in place, and in a mixture enlarges the first task's
    vocabulary. So the guard asks its own questions of a copy.
    """
    twin = copy.copy(problem)
    twin._hparams = twin._encoders = twin._feature_info = None
    if forward:
        twin._was_reversed = twin._was_copy = False
    setattr(twin, _ATTRIBUTE, State())
    state_of(twin).is_copy = True
    state_of(twin).is_adopted = state_of(problem).is_adopted
    state_of(twin).data_dir = state_of(problem).data_dir
    state_of(twin).model_hparams = state_of(problem).model_hparams
    attribute = _subtask_attribute(problem)
    if attribute in vars(problem):
        setattr(twin, attribute, [fresh_copy(task) for task in subtasks(problem)])
    return twin


def defines(cls: type, attribute: str) -> bool:
    """Whether the class's author wrote `attribute`, as opposed to the guard."""
    return attribute in vars(cls) and getattr(vars(cls)[attribute], ONLY_A_HOOK, False) is not True


def name_of(problem: Any) -> str:
    return getattr(problem, "name", None) or type(problem).__name__


def _subtask_attribute(problem: Any) -> str:
    attributes: Dict[str, str] = {"MultiProblem": "task_list", "MultiProblemV2": "problems"}
    for base in type(problem).__mro__:
        if base.__name__ in attributes and base.__module__.startswith("tensor2tensor."):
            return attributes[base.__name__]
    return ""
