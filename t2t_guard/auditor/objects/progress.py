"""A bar on one line, which a terminal and a notebook both redraw."""

import sys
import time
from contextlib import contextmanager
from typing import Callable, Iterator, Optional

from t2t_guard.formatting import plural, printable

_FIRST_SECONDS, _NEXT_SECONDS, _WIDTH = 1.0, 0.2, 24
OnRecords = Callable[[int, Optional[float]], None]  # How many were read, and their share if that is known.


@contextmanager
def progress_bar(name: str) -> Iterator[OnRecords]:
    """It appears only once there is something to wait for."""
    stream = sys.stderr
    is_watched = stream is not None and ("ipykernel" in sys.modules or stream.isatty())
    due, shown = time.monotonic() + _FIRST_SECONDS, ""

    def show(records: int, share: Optional[float]) -> None:
        nonlocal due, shown
        if is_watched and time.monotonic() >= due:
            bar = "" if share is None else f" [{'#' * int(_WIDTH * min(share, 1)):{_WIDTH}}]"
            due, shown = (
                time.monotonic() + _NEXT_SECONDS,
                f"Auditing {printable(name)}{bar} {plural(records, 'record')}",
            )
            print(f"\r{shown}", end="", file=stream, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=stream, flush=True)
