"""Draws a feature's ids and lengths."""

from typing import Iterator, List, NamedTuple, Optional

from t2t_guard.auditor.output.page.chart import Axis, Bar, Chart, Tick
from t2t_guard.auditor.results.spec import NO_BOUND
from t2t_guard.auditor.results.tally import HISTOGRAM_BINS, HISTOGRAM_REACH, Histogram, Histograms
from t2t_guard.formatting import plural

# Negative and wild ids have no place on the axis. Each kind gets a bar in a margin of its own.
_MARGIN, _MARGIN_BAR = 12.0, 4.0
_MIN_LENGTH_AXIS = 8
_MIN_WIDTH, _MIN_BAD_WIDTH = 0.7, 1.8
_SEPARATE_FROM_WIDTH = 5.0
_OVERLAP = 0.01  # Or rounding opens white seams between bars.


class _Bin(NamedTuple):
    start: int
    stop: int
    total: int

    def __str__(self) -> str:
        return f"{self.start:,}" if self.stop == self.start + 1 else f"{self.start:,} to {self.stop - 1:,}"


def id_chart(histograms: Histograms, bound: Optional[int]) -> Optional[Chart]:
    """None if there is no id to draw."""
    good, past_bound, negative, far = histograms[1:5]
    if bound is None:
        # Ids past int32 would squeeze all others into one bar.
        far, past_bound = far + sum(past_bound.bins), Histogram(0, (0,) * HISTOGRAM_BINS)
    if not (negative or far or any(good.bins) or any(past_bound.bins)):
        return None

    # Heights compare only between bins of one width.
    shift = max(good.shift, past_bound.shift, (((bound or 1) - 1) // HISTOGRAM_BINS).bit_length())
    limit = bound or NO_BOUND
    inside = list(_bins(good.widened(shift), stop=limit))
    outside = list(_bins(past_bound.widened(shift), start=limit, stop=HISTOGRAM_REACH * limit))
    end = max([bound or 1, *(bin_.stop for bin_ in inside + outside)])
    # The bound needs room on its right: to show that it is empty, or for a bar of the least width.
    axis = Axis(end + (end // 25 + 1 if bound else 0), _MARGIN * bool(negative), 100 - _MARGIN * bool(far))

    bars = [_bar(bin_, axis, "good" if bound else "plain", "id") for bin_ in inside]
    bars += [_bar(bin_, axis, "bad", "id") for bin_ in outside]
    ticks = [tick for tick in axis.ticks() if not far or tick.at < axis.right - _MARGIN / 2]
    breaks: List[float] = []
    if negative:
        bars.insert(0, Bar(1, _MARGIN_BAR, negative, "bad", f"below 0: {plural(negative, 'id')}"))
        ticks.insert(0, Tick(1 + _MARGIN_BAR / 2, "< 0"))
        breaks.append(axis.left - 3.5)
    if far:
        start = HISTOGRAM_REACH * bound if bound else NO_BOUND
        bars.append(Bar(99 - _MARGIN_BAR, _MARGIN_BAR, far, "bad", f"{start:,} or more: {plural(far, 'id')}"))
        ticks.append(Tick(99 - _MARGIN_BAR / 2, "far"))
        breaks.append(axis.right + 3.5)
    marker = Tick(axis.at(bound), f"bound {bound:,}") if bound else None
    return Chart(bars, ticks, is_logarithmic=True, bound=marker, breaks=breaks)


def length_chart(lengths: Histogram) -> Optional[Chart]:
    bins = list(_bins(lengths))
    if not bins:
        return None
    axis = Axis(max(bins[-1].stop + bins[-1].stop // 25, _MIN_LENGTH_AXIS))
    return Chart([_bar(bin_, axis, "plain", "record") for bin_ in bins], axis.ticks())


def _bins(histogram: Histogram, start: int = 0, stop: int = 2**63) -> Iterator[_Bin]:
    """The bins that hold something, cut to the values that they can hold."""
    for index, total in enumerate(histogram.bins):
        if total:
            yield _Bin(max(index << histogram.shift, start), min((index + 1) << histogram.shift, stop), total)


def _bar(bin_: _Bin, axis: Axis, style: str, noun: str) -> Bar:
    """A bin that the bound cut to a sliver is widened away from the bound."""
    left, right = axis.at(bin_.start), axis.at(bin_.stop)
    if right - left >= _SEPARATE_FROM_WIDTH:
        gap = (right - left) / 10
        left, right = left + gap, right - gap
    width = max(right - left + _OVERLAP, _MIN_BAD_WIDTH if style == "bad" else _MIN_WIDTH)
    if style == "good":
        left = max(right - width, axis.left)
    return Bar(left, width, bin_.total, style, f"{bin_}: {plural(bin_.total, noun)}")
