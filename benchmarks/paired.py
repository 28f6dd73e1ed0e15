"""Judges a ratio that was measured in pairs, so that noise alone never fails a target."""

import math
import statistics
from typing import List, Tuple


def median_with_interval(values: List[float]) -> Tuple[float, float, float]:
    """The median and its 95% interval, from order statistics, which assume no distribution."""
    ordered = sorted(values)
    margin = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))) - 1)
    return statistics.median(ordered), ordered[margin], ordered[-1 - margin]


def verdict(low: float, high: float, target: float) -> str:
    return "met" if high <= target else "missed" if low > target else "undecided"
