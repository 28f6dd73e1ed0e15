"""Keeps Python's collector from walking the same live objects again and again."""

import gc
from contextlib import contextmanager
from typing import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """An audit keeps a dozen objects for each shard. With many shards, collecting would take a fifth of its time."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # It is off, or another audit will put it back.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
