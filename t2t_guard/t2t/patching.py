"""Patches that last for one call of a guarded problem, for the steps that a Problem has no method for."""

import contextlib
import functools
import threading
from typing import Any, Callable, Iterator

_LOCK = threading.Lock()


@contextlib.contextmanager
def intercepted(owner: Any, name: str, around: Callable[..., Any], all_threads: bool = False) -> Iterator[None]:
    """Meanwhile, this thread's calls of `owner.name(...)` become `around(original, ...)`."""
    import tensorflow.compat.v1 as tf

    thread = threading.get_ident()

    @tf.autograph.experimental.do_not_convert()
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if vars(replacement)["active"] and (all_threads or threading.get_ident() == thread):
            return around(original, *args, **kwargs)
        return original(*args, **kwargs)

    with _LOCK:
        original = getattr(owner, name)
        functools.update_wrapper(replacement, original, updated=())
        vars(replacement).update(active=True, replaces=original)
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        with _LOCK:
            # Threads may leave in any order, so each removes only the finished patches on top.
            vars(replacement)["active"] = False
            while getattr(getattr(owner, name), "active", None) is False:
                setattr(owner, name, getattr(owner, name).replaces)
