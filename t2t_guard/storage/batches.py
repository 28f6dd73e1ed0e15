"""One question about many paths. An object store is asked several at a time, since each answer is a long wait."""

import threading
from typing import Any, Callable, List, Sequence, TypeVar, Union

from t2t_guard.storage.urls import is_url

T = TypeVar("T")
AT_ONCE = 10  # As many connections as s3fs keeps.


def for_each(verb: Callable[[str], T], paths: Sequence[str]) -> List[Union[T, OSError]]:
    """`verb`'s answer for each path, in order. A failure takes the place of its answer."""
    answers: List[Any] = [None] * len(paths)
    crashes: List[BaseException] = []
    pending = iter(range(len(paths)))

    def work() -> None:
        for index in pending:
            if crashes:
                return
            try:
                answers[index] = verb(paths[index])
            except OSError as error:
                answers[index] = error
            except BaseException as error:
                crashes.append(error)

    helpers = _started(work, min(AT_ONCE, len(paths)) - 1 if len(paths) > 1 and _are_concurrent(paths) else 0)
    work()
    for helper in helpers:
        if not crashes:
            helper.join()
    if crashes:
        raise crashes[0]
    return answers


def _started(work: Callable[[], None], count: int) -> List[threading.Thread]:
    """The threads are daemons, so that a stalled request cannot hold up Ctrl-C."""
    threads = []
    for _ in range(count):
        thread = threading.Thread(target=work, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # Under a limit on processes, fewer do the work.
            break
        threads.append(thread)
    return threads


def _are_concurrent(paths: Sequence[str]) -> bool:
    one_of_each_scheme = {path.partition("://")[0]: path for path in paths if is_url(path)}
    one_of_each_scheme.pop("file", None)
    if not one_of_each_scheme:
        return False
    from t2t_guard.storage.drivers import connect, is_concurrent  # fsspec is slow to import.

    try:
        return all(is_concurrent(connect(path)[0]) for path in one_of_each_scheme.values())
    except Exception:  # The verb will meet it too, and word it.
        return False
