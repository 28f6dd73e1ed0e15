"""Asks a registered Problem for its exact bounds, for the auditor."""

import contextlib
import difflib
import importlib
import os
import sys
from typing import Any, Dict, Iterator, NamedTuple, Optional, Tuple

from t2t_guard.errors import AuditError
from t2t_guard.rules import PREFIX, IdRule
from t2t_guard.t2t.compat import prepare_t2t
from t2t_guard.t2t.mixin import guard_instance
from t2t_guard.t2t.state import state_of, subtasks


class LoadedProblem(NamedTuple):
    """Features are named as the records store them, whatever `_rev` and `_copy` do after reading."""

    dataset: str  # The shards' prefix.
    rules: Dict[str, IdRule]
    exempt: Tuple[str, ...]  # Stored numeric features that the problem says are not ids.
    vocab_files: Dict[str, str]
    may_be_computed: Tuple[str, ...] = ()  # The problem's own preprocessing may make these, so they need not be stored.


def load_problem(name: str, data_dir: str, usr_dir: Optional[str]) -> LoadedProblem:
    """Imports TensorFlow, tensor2tensor and `usr_dir`. Raises AuditError, with the cause in one line."""
    # Standard output may be reserved for the JSON report, and problems print as they import.
    with contextlib.redirect_stdout(sys.stderr):
        advice = " Install them, or pass --vocab_size or --vocab_file instead."
        with _or_else("loading a problem needs TensorFlow and tensor2tensor, which do not import", advice):
            prepare_t2t()
            importlib.import_module("t2t_guard.t2t.hooks")
        if usr_dir and not os.path.isdir(os.path.expanduser(usr_dir)):
            raise AuditError(f"--t2t_usr_dir {usr_dir!r} is not a directory.")
        with _or_else(f"--t2t_usr_dir {usr_dir!r} does not import"):
            importlib.import_module("tensor2tensor.utils.usr_dir").import_usr_dir(usr_dir)
        return _describe(name, _find(name), data_dir)


def _find(name: str) -> Any:
    from tensor2tensor.data_generators import all_problems
    from tensor2tensor.utils import registry

    try:
        base_name, was_reversed, was_copy = registry.parse_problem_name(name)
    except ValueError as error:
        raise AuditError(f"{name!r} is not a problem's name: it repeats _rev or _copy.") from error
    failed = []
    for module in all_problems.ALL_MODULES:
        if base_name in registry.Registries.problems:
            break
        try:
            importlib.import_module(module)
        except Exception:  # Some need gym or sympy, which must not stand in the way of the others.
            failed.append(module.rpartition(".")[2])
    if base_name not in registry.Registries.problems:
        close = difflib.get_close_matches(base_name, registry.list_base_problems(), n=1)
        hint = f"Did you mean {close[0]}?" if close else "If it is your own, pass --t2t_usr_dir."
        missing = f" These modules of tensor2tensor do not import here: {', '.join(failed)}." if failed else ""
        raise AuditError(f"no problem named {name!r} is registered. {hint}{missing}")
    with _or_else(f"problem {name} cannot be created"):
        return registry.base_problem(base_name)(was_reversed=was_reversed, was_copy=was_copy)


def _describe(name: str, problem: Any, data_dir: str) -> LoadedProblem:
    from t2t_guard.t2t import bounds

    if subtasks(problem):
        names = ", ".join(task.dataset_filename() for task in subtasks(problem))
        raise AuditError(f"problem {name} has no shards of its own. Audit its subtasks: {names}.")
    state_of(guard_instance(problem)).data_dir = os.path.expanduser(data_dir)
    with _or_else(f"problem {name} cannot give its bounds"):
        stored = bounds.stored_rules(problem)
        computed = tuple(stored.rules) if bounds.has_own_preprocessing(problem) else ()
        return LoadedProblem(_shard_prefix(problem), *stored, computed)


def _shard_prefix(problem: Any) -> str:
    """From the pattern that training reads, which a few problems point at another's shards."""
    prefix, found, _ = os.path.basename(problem.filepattern("", "train")).rpartition("-train")
    return prefix if found else problem.dataset_filename()


@contextlib.contextmanager
def _or_else(failure: str, advice: str = "") -> Iterator[None]:
    """Other people's code may raise anything."""
    try:
        yield
    except Exception as error:
        text = str(getattr(error, "message", error)).strip().partition("\n")[0].replace(PREFIX, "")
        cause = f"{type(error).__name__}: {text if text.isprintable() else ascii(text)}"
        raise AuditError(f"{failure} ({cause}).{advice}") from error
