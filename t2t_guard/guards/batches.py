"""Checks batches on the host, before they reach a device: `guard_collate` and `guard_batches`."""

import inspect
from typing import Any, Callable, Dict, Iterable, Iterator, Mapping, Optional, Sized, TypeVar

from t2t_guard.guards import pickled
from t2t_guard.guards.batch_check import check_batch
from t2t_guard.guards.frameworks import require
from t2t_guard.rules import PREFIX, IdRule, RuleKey, Rules, as_rules, guards_enabled

Batch = TypeVar("Batch")
Collate = Callable[[Any], Any]

_LOADER_METHODS = ("set_epoch", "state_dict", "load_state_dict", "get_state", "set_state", "start_prefetch", "close")


def guard_collate(rules: Rules, collate_fn: Optional[Collate] = None) -> Collate:
    """Returns a collate function that raises BadIdError on a bad id, and otherwise changes nothing.

        rules = {"input_ids": 30522, "labels": IdRule(30522, allow=(-100,))}
        DataLoader(dataset, collate_fn=guard_collate(rules))
        DataLoader(pairs, collate_fn=guard_collate({0: 30522, 1: 3}, pad_pairs))

    It pickles if `collate_fn` does, so it works in spawned workers.

    Args:
        rules: A size or an IdRule for each feature. A name is a key in any dict of the batch, a field of a
            named tuple or dataclass, or a path such as "query/id". An integer is a position in its tuple or list.
            Of the rules from `load_rules`, those that the batch lacks are skipped.
        collate_fn: Makes the batch, of tensors, numpy arrays or lists. By default, PyTorch's own.

    Raises:
        ValueError: When a batch is made: a rule names a feature that is not there.
        TypeError: When a batch is made: a feature with a rule does not hold integers.
    """
    id_rules = as_rules(rules)
    if collate_fn is None:
        collate_fn = require("torch", "guard_collate with no collate_fn").utils.data.dataloader.default_collate
    if not callable(collate_fn):
        raise TypeError(f"{PREFIX}collate_fn must be a function, not {collate_fn!r}.")
    return _GuardedCollate(id_rules, collate_fn) if guards_enabled() else collate_fn


@pickled.stable
class _GuardedCollate:
    def __init__(self, rules: Dict[RuleKey, IdRule], collate_fn: Collate) -> None:
        self._rules = rules
        self._collate_fn = collate_fn

    def __call__(self, samples: Any) -> Any:
        batch = self._collate_fn(samples)
        if guards_enabled():
            check_batch(batch, self._rules)
        return batch


def guard_batches(batches: Iterable[Batch], rules: Rules) -> Iterable[Batch]:
    """Returns the same batches, and raises BadIdError when it comes to one with a bad id.

        for batch in guard_batches(loader, {"input_ids": 30522}): ...
        for batch in guard_batches(grain_dataset, load_rules("out/")): ...

    It checks on the host, so it serves JAX, which raises nothing on a bad id, and any other framework.
    The result has the length of `batches`, and can be iterated again, if `batches` has and can.
    It passes on a loader's plain attributes, and the methods that set its epoch or save its place.

    Args:
        batches: Any iterable. A batch holds arrays, tensors or lists, in dicts, tuples and dataclasses.
        rules: As for `guard_collate`.

    Raises:
        ValueError: When a batch is read: a rule names a feature that is not there.
        TypeError: When a batch is read: a feature with a rule does not hold integers.
    """
    id_rules = as_rules(rules)
    if isinstance(batches, Mapping) or not any(hasattr(type(batches), name) for name in ("__iter__", "__getitem__")):
        raise TypeError(f"{PREFIX}guard_batches takes an iterable of batches, not {type(batches).__name__}.")
    if not guards_enabled():
        return batches
    if isinstance(batches, Iterator):
        return (_SizedIterator if isinstance(batches, Sized) else _GuardedIterator)(batches, id_rules)
    return (_SizedBatches if isinstance(batches, Sized) else _GuardedBatches)(batches, id_rules)


@pickled.stable
class _GuardedBatches:
    def __init__(self, source: Any, rules: Dict[RuleKey, IdRule]) -> None:
        self._source = source
        self._rules = rules
        self._count = 0

    def __iter__(self) -> Iterator[Any]:
        return _GuardedIterator(iter(self._source), self._rules)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._source, name)
        if inspect.ismethod(value) and name not in _LOADER_METHODS:  # Such as `map`, whose result has no guard.
            raise AttributeError(f"{PREFIX}guarded batches have no {name}(). Call it first, and guard its result.")
        return value


@pickled.stable
class _GuardedIterator(_GuardedBatches):
    """Unlike a generator, it can go on after a bad batch."""

    def __iter__(self) -> Iterator[Any]:
        again = iter(self._source)  # Some loaders are their own iterator, and start again here.
        return self if again is self._source else _GuardedIterator(again, self._rules)

    def __next__(self) -> Any:
        batch = next(self._source)
        self._count += 1
        if guards_enabled():
            check_batch(batch, self._rules, f" It is in batch {self._count - 1}, counting from 0.")
        return batch


@pickled.stable
class _SizedBatches(_GuardedBatches):
    def __len__(self) -> int:
        return len(self._source)


@pickled.stable
class _SizedIterator(_GuardedIterator, _SizedBatches):
    pass
