"""The geometry of a bar chart, in percent of the plot: bars stretch with the page, and text keeps its size."""

import math
from typing import Iterable, List, NamedTuple, Optional, Sequence

_MIN_BAR_HEIGHT = 3.0
_MAX_TICKS = 5
_MAX_GRID_LINES = 4


class Bar(NamedTuple):
    left: float
    width: float
    value: int
    style: str  # A class of page.css.
    title: str


class Tick(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    bars: Sequence[Bar]
    ticks: Sequence[Tick]
    is_logarithmic: bool = False
    bound: Optional[Tick] = None
    breaks: Sequence[float] = ()  # Where the axis jumps.

    @property
    def top(self) -> int:
        return max([10 if self.is_logarithmic else 1, *(bar.value for bar in self.bars)])

    def heights(self, values: Iterable[int]) -> List[float]:
        """A log scale starts below 1, so that one bad id stands clear of the axis beside billions of good ones."""
        top = self.top
        if self.is_logarithmic:
            return [10 + 90 * math.log(value) / math.log(top) if value else _MIN_BAR_HEIGHT for value in values]
        return [max(100 * value / top, _MIN_BAR_HEIGHT) for value in values]

    def grid(self) -> List[Tick]:
        digits = len(str(self.top))
        powers = [10**power for power in range(0, digits, math.ceil(digits / _MAX_GRID_LINES))]
        values = powers if self.is_logarithmic else round_values(self.top, _MAX_GRID_LINES)[1:]
        return list(map(Tick, self.heights(values), map(compact, values)))


class Axis(NamedTuple):
    """Spreads the values from 0 to `end` between `left` and `right`."""

    end: int
    left: float = 0
    right: float = 100

    def at(self, value: float) -> float:
        return self.left + (self.right - self.left) * value / self.end

    def ticks(self) -> List[Tick]:
        # Where each value has a wide bar of its own, the label belongs under the middle of it.
        return [Tick(self.at(value + 0.5), compact(value)) for value in round_values(self.end - 1)]


def round_values(highest: int, limit: int = _MAX_TICKS) -> range:
    """At most `limit` values from 0, in steps of 1, 2 or 5 times a power of ten."""
    steps = (digit * 10**power for power in range(len(str(highest)) + 1) for digit in (1, 2, 5))
    return range(0, highest + 1, next(step for step in steps if highest // step < limit))


def compact(value: int) -> str:
    """`1.5k` for 1500."""
    thousands = (len(str(value)) - 1) // 3
    return f"{value / 1000**thousands:g}{' kMGTPE'[thousands]}".rstrip() if thousands < 7 else f"{value:.0e}"
