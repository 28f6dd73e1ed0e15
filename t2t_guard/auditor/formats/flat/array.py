"""Where an array's values lie, and how any of its rows are read."""

from functools import reduce
from operator import mul
from typing import Any, Callable, Iterable, NamedTuple, Optional, Tuple

from t2t_guard.auditor.formats.columnar.faults import Damage
from t2t_guard.auditor.results.kinds import Fault

_SPAN_VALUES = 2**20  # So many may be read to pick out a few.
Read = Callable[[int, int], Any]  # Takes a position and a count, in values.


def product(numbers: Iterable[int]) -> int:
    return reduce(mul, numbers, 1)


def misaligned(message: str) -> Damage:
    return Damage(Fault("length_mismatch", message, "misaligned_features"))


class Array(NamedTuple):
    dtype: str  # As NumPy spells it: "<i8". Floats that it lacks are "|V2" and so on.
    shape: Tuple[int, ...]
    place: Any = None  # The name of a zip's member, the bytes themselves, or None for the file.
    start: int = 0  # In bytes.
    strides: Optional[Tuple[int, ...]] = None  # In values. None if it is in row-major order.

    def column_major(self) -> "Array":
        return self._replace(strides=tuple(product(self.shape[:axis]) for axis in range(len(self.shape))))

    @property
    def kind(self) -> str:
        """As NumPy's: `i` and `u` are integers, `f` floats, and `b` booleans."""
        return self.dtype.lstrip("<>|=")[:1]

    @property
    def holds_integers(self) -> bool:
        return self.kind in ("i", "u")

    @property
    def is_list(self) -> bool:
        """One of Python's own, from a pickle."""
        return self.dtype.startswith("=")

    @property
    def holds_numbers(self) -> bool:
        return self.kind in ("i", "u", "f", "b")

    @property
    def width(self) -> int:
        digits = self.dtype.lstrip("<>|=")[1:]
        return int(digits) * (4 if self.kind == "U" else 1) if digits.isdigit() else 0

    @property
    def size(self) -> int:
        return product(self.shape)

    @property
    def steps(self) -> Tuple[int, ...]:
        return self.strides or tuple(product(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def in_order(self) -> "Array":
        """Without strides, if they change nothing."""
        pairs = zip(self.shape, self.steps, self._replace(strides=None).steps)
        return self._replace(strides=None) if all(size < 2 or own == usual for size, own, usual in pairs) else self

    def sliced(self, start: int, stop: int) -> "Array":
        count = max(0, min(stop, self.shape[0]) - start)
        return self._replace(shape=(count, *self.shape[1:]), start=self.start + start * self.steps[0] * self.width)

    def values(self, read: Read) -> Any:
        """All of them, flat and in row-major order."""
        import numpy as np

        if not self.size:
            return np.empty(0, self.dtype)
        if self.strides is None:
            return read(0, self.size)
        span = 1 + sum((size - 1) * step for size, step in zip(self.shape, self.strides))
        if span <= max(_SPAN_VALUES, 4 * self.size):
            steps = [step * self.width for step in self.strides]
            return np.lib.stride_tricks.as_strided(read(0, span), self.shape, steps).ravel()
        axis = max(range(len(self.shape)), key=lambda axis: (self.shape[axis] > 1) * self.steps[axis])
        inner = self._replace(shape=(*self.shape[:axis], 1, *self.shape[axis + 1 :]))
        gathered = np.empty(self.shape, self.dtype)
        for index, plane in enumerate(np.moveaxis(gathered[..., None], axis, 0)):
            shift = index * self.strides[axis]
            plane.flat = inner.values(lambda at, count, shift=shift: read(shift + at, count))  # type: ignore[misc]
        return gathered.ravel()
