"""What `guard_embeddings` returns."""

from typing import Callable, ContextManager, Dict, Optional


class GuardHandle(ContextManager["GuardHandle"]):
    """Takes a guard off again: call `remove`, or use it in a `with`. Dropping it leaves the guard on."""

    def __init__(
        self, release: Optional[Callable[[], None]] = None, tables: Callable[[], Dict[str, int]] = dict
    ) -> None:
        self._release = release
        self._tables = tables

    @property
    def tables(self) -> Dict[str, int]:
        """The rows of each table that is guarded now, by the path that messages give it."""
        return {} if self._release is None else self._tables()

    def remove(self) -> None:
        """Removes the guard. Further calls do nothing."""
        release, self._release = self._release, None
        if release is not None:
            release()

    def __exit__(self, *exc_info: object) -> None:
        self.remove()
