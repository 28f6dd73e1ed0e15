"""Whose shards and vocabulary a guarded subclass reads: its parent's only if it is known to have the same data."""

import os
from typing import Any, List, Optional, Sequence

import tensorflow.compat.v1 as tf
from tensor2tensor.utils import registry

from t2t_guard.formatting import printable
from t2t_guard.rules import PREFIX
from t2t_guard.t2t.state import defines, name_of, state_of

_MIXIN_MODULE = f"{__package__}.mixin"
# No stock generator reads these. It may read anything else, including an attribute that only the user knows.
_HARMLESS = {
    *("name", "on_bad_id", "max_drop_share", "id_rules"),
    *("hparams", "preprocess", "preprocess_example"),
    *("eval_metrics", "eval_metric_fns", "all_metrics_fns", "eval_hooks"),
}
# Python puts these in a class by itself.
_IMPLICIT = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__"),
    *("__static_attributes__", "__annotations__", "__abstractmethods__", "_abc_impl"),
}


class MissingDataError(ValueError):
    pass


def shared_with_parent(problem: Any, stock_name: str) -> str:
    """`stock_name`, with the problem's registered name replaced by that of the class that owns its data."""
    if state_of(problem).is_adopted:
        return stock_name
    return _renamed(problem, stock_name, _data_owner(type(problem)))


def has_stock_generator(problem: Any) -> bool:
    """Whether all that makes the problem's data is tensor2tensor's own code."""
    stock = [cls for cls in type(problem).__mro__ if cls.__module__.startswith("tensor2tensor.")]
    return not _changes(type(problem), [*stock, object])


def explain_missing_data(problem: Any, error: Exception) -> None:
    """Raises a clearer error if the problem has no shards of its own while its parent has data there."""
    data_dir, parent = state_of(problem).data_dir, _registered_parent(type(problem))
    if not data_dir or parent is None or isinstance(error, MissingDataError):
        return
    own = problem.dataset_filename()
    inherited = _renamed(problem, own, _name_of_data(parent))
    changes = ", ".join(_changes(type(problem), parent.__mro__))
    if not changes or inherited == own or _has_shards(data_dir, own):
        return
    lacks_vocabulary = _exists(data_dir, f"vocab.{inherited}.*") and not _exists(data_dir, f"vocab.{own}.*")
    if lacks_vocabulary or _has_shards(data_dir, inherited):
        raise MissingDataError(
            printable(
                f"{PREFIX}{data_dir} holds the data of {inherited}, but none for its subclass {name_of(problem)}, "
                f"which has data of its own because it defines {changes}. Generate that data. Or, if the two "
                f'are the same, share it by adding to the class: def dataset_filename(self): return "{inherited}"'
            )
        ) from error


def _renamed(problem: Any, stock_name: str, owner: Optional[str]) -> str:
    own = getattr(problem, "name", None)
    # A parent that spells its name out, as those that share shards do, needs no help.
    if own and owner and (stock_name == own or stock_name.startswith(f"{own}-")):
        return owner + stock_name[len(own) :]
    return stock_name


def _data_owner(cls: type) -> Optional[str]:
    parent = _registered_parent(cls)
    return None if parent is None or _changes(cls, parent.__mro__) else _name_of_data(parent)


def _name_of_data(registered: type) -> str:
    is_guarded = any(base.__module__ == _MIXIN_MODULE for base in registered.__mro__)
    return (_data_owner(registered) if is_guarded else None) or vars(registered)["name"]


def _registered_parent(cls: type) -> Optional[type]:
    for base in cls.__mro__[1:]:
        name = vars(base).get("name")
        if isinstance(name, str) and registry.Registries.problems.get(name) is base:
            return base
    return None


def _changes(cls: type, inherited: Sequence[type]) -> List[str]:
    """What the class and its other bases define that may change the data."""
    added = [base for base in cls.__mro__ if base not in inherited and base.__module__ != _MIXIN_MODULE]
    defined = {name for base in added for name in vars(base) if defines(base, name)}
    return sorted(defined - _HARMLESS - _IMPLICIT)


def _has_shards(data_dir: str, dataset: str) -> bool:
    return any(_exists(data_dir, f"{dataset}-{split}*") for split in ("train", "dev", "test"))


def _exists(data_dir: str, pattern: str) -> bool:
    return tf.io.gfile.isdir(data_dir) and bool(tf.io.gfile.glob(os.path.join(data_dir, pattern)))
