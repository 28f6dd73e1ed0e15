"""What `guard_embeddings` returns."""

from typing import Callable, ContextManager, Optional


class GuardHandle(ContextManager["GuardHandle"]):
    """Takes a guard off again: call `remove`, or use it in a `with`. Dropping it leaves the guard on."""

    def __init__(self, release: Optional[Callable[[], None]] = None) -> None:
        self._release = release

    def remove(self) -> None:
        """Removes the guard. Further calls do nothing."""
        release, self._release = self._release, None
        if release is not None:
            release()

    def __exit__(self, *exc_info: object) -> None:
        self.remove()
