"""What the guard remembers about one Problem instance, and how to make a fresh copy of one."""

import copy
import os
from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional, Set, Tuple

_ATTRIBUTE = "_token_guard_state"
_SUBTASKS_OF = {"MultiProblem": "task_list", "MultiProblemV2": "problems"}
ONLY_A_HOOK = "_token_guard_only_a_hook"  # Marks a method that wraps an inherited one.


@dataclass(eq=False)
class State:
    data_dir: Optional[str] = None
    model_hparams: Any = None
    is_adopted: bool = False  # Guarded by the launcher or a mixture, not by its author.
    is_copy: bool = False  # Made by the guard, for its own questions.
    is_subtask: bool = False
    problem_hparams: Any = None  # Kept apart, because serving overwrites the Problem's own.
    running: Set[Tuple[int, str]] = field(default_factory=set)  # The hooks that are being called, by thread.
    batch_rules: Dict[int, Any] = field(default_factory=dict)  # By thread: what dataset() leaves for input_fn to check.
    source: Any = None  # A SourceTracker, during generation.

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
    return list(getattr(problem, _subtask_attribute(problem), ()))


def fresh_copy(problem: Any, forward: bool = False) -> Any:
    """A copy that has built nothing yet; with `forward`, one that is neither `_rev` nor `_copy`.

    Building hparams caches them, swaps the encoders in place, and in a mixture enlarges the first task's
    vocabulary. So the guard asks its own questions of a copy.
    """
    twin = copy.copy(problem)
    twin._hparams = twin._encoders = twin._feature_info = None
    if forward:
        twin._was_reversed = twin._was_copy = False
    state = state_of(problem)
    setattr(twin, _ATTRIBUTE, State(state.data_dir, state.model_hparams, state.is_adopted, is_copy=True))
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
    stock = (base.__name__ for base in type(problem).__mro__ if base.__module__.startswith("tensor2tensor."))
    return next((_SUBTASKS_OF[name] for name in stock if name in _SUBTASKS_OF), "")
