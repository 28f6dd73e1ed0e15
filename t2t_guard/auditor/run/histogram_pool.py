"""Adds histograms up as they arrive, so that memory does not grow with the number of shards."""

import threading
from typing import Dict, List, Tuple

from t2t_guard.auditor.results.tally import FeatureStats, Histograms
from t2t_guard.auditor.run.tasks import Outcome


class HistogramPool:
    """Takes one round's outcomes from any thread. A later round replaces all of a dataset's, or none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sums: Dict[Tuple[int, str], Histograms] = {}  # By dataset and feature.

    def take_from(self, outcome: Outcome) -> None:
        for name, stats in _features(outcome).items():
            if stats.histograms:
                key = outcome.task.dataset, name
                with self._lock:
                    before = self._sums.get(key)
                    self._sums[key] = before.merged(stats.histograms) if before else stats.histograms
                _features(outcome)[name] = stats._replace(histograms=None)

    def give_back(self, outcomes: List[Outcome]) -> None:
        """Each sum goes to the first shard that has its feature."""
        for outcome in outcomes if self._sums else ():
            features = _features(outcome)
            for name in features:
                if (outcome.task.dataset, name) in self._sums:
                    features[name] = features[name]._replace(histograms=self._sums.pop((outcome.task.dataset, name)))


def _features(outcome: Outcome) -> Dict[str, FeatureStats]:
    """None of a part, which may yet be replaced."""
    return outcome.scan.tally.features if outcome.scan and not outcome.task.part else {}
