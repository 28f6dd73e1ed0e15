"""Puts back what reading a source changes: random generators, and counters of epochs."""

import random
import re
import sys
from collections import deque
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, Callable, Dict, Iterator, List, Optional

import numpy as np

_EPOCH = re.compile("epoch|^iteration$")
_DEPTH, _MOST_OBJECTS, _MOST_MEMBERS = 6, 2000, 64
_NOT_SEARCHED = (str, bytes, int, float, type(None), type, type(sys))
Undo = Callable[[], Any]


@contextmanager
def undisturbed(*roots: Any) -> Iterator[None]:
    """For the global generators, and for those in the attributes of `roots`: a sampler's, say, or a collator's."""
    torch = sys.modules.get("torch")
    shared: List[Any] = [random.random.__self__, np.random.mtrand._rand]  # type: ignore[attr-defined]
    if torch:
        shared += [torch.default_generator, *torch.cuda.default_generators]
    undos = [undo for one in _reachable([*shared, *roots]) for undo in [_of_generator(one) or _of_object(one)] if undo]
    try:
        yield
    finally:
        for undo in undos:
            undo()


def _reachable(roots: List[Any]) -> Iterator[Any]:
    seen: Dict[int, Any] = {}
    pending = deque((root, 0) for root in roots)
    while pending and len(seen) < _MOST_OBJECTS:
        one, depth = pending.popleft()
        if isinstance(one, _NOT_SEARCHED) or id(one) in seen:
            continue
        seen[id(one)] = one
        yield one
        if depth < _DEPTH:
            pending.extend((member, depth + 1) for member in _members(one))


def _members(one: Any) -> List[Any]:
    if isinstance(one, (list, tuple, dict)):
        return list(one.values() if isinstance(one, dict) else one) if len(one) <= _MOST_MEMBERS else []
    if isinstance(one, partial):
        return [one.func, one.args, one.keywords]
    if callable(one) and hasattr(one, "__code__"):  # A function holds what it names.
        names = (one.__globals__.get(name) for name in one.__code__.co_names)
        return [getattr(one, "__self__", None), *names, *_contents(one.__closure__ or ())]
    return list(islice(_attributes(one).values(), 4 * _MOST_MEMBERS))


def _contents(cells: Any) -> Iterator[Any]:
    for cell in cells:
        try:
            yield cell.cell_contents
        except ValueError:  # Not yet assigned.
            continue


def _attributes(one: Any) -> Dict[str, Any]:
    try:
        return vars(one) if type(vars(one)) is dict else {}
    except TypeError:
        return {}


def _of_generator(one: Any) -> Optional[Undo]:
    torch = sys.modules.get("torch")
    if isinstance(one, random.Random) and not isinstance(one, random.SystemRandom):
        return partial(one.setstate, one.getstate())
    if isinstance(one, np.random.RandomState) or (torch and isinstance(one, torch.Generator)):
        return partial(one.set_state, one.get_state())
    if hasattr(np.random, "Generator") and isinstance(one, np.random.Generator):
        return partial(setattr, one.bit_generator, "state", one.bit_generator.state)
    return None


def _of_object(one: Any) -> Optional[Undo]:
    attributes = _attributes(one)
    epochs = {name: value for name, value in attributes.items() if type(value) is int and _EPOCH.search(str(name))}
    if "_state_dict" in attributes:  # Each pass over a Hugging Face stream notes its place in a new one.
        epochs["_state_dict"] = attributes["_state_dict"]
    properties = {name: getattr(one, name, None) for name in _epoch_properties(type(one))}
    unset = [name for name, value in attributes.items() if value is None]

    def undo() -> None:
        attributes.update(epochs)
        for name, value in properties.items():
            if type(value) is int and getattr(one, name) != value:
                setattr(one, name, value)
        # A collator may make its generator at the first call.
        attributes.update({name: None for name in unset if _of_generator(attributes.get(name))})

    return undo if epochs or properties or unset else None


def _epoch_properties(kind: type) -> List[str]:
    """An epoch may live in shared memory, behind a property."""
    members = (member for base in kind.__mro__ for member in vars(base).items() if isinstance(member[1], property))
    return [name for name, member in members if member.fset and _EPOCH.search(name)]
