"""Forgets the findings that cannot be listed, so that memory does not grow with the number of bad shards."""

import threading
from typing import Dict, Tuple

from t2t_guard.auditor.run.tasks import Outcome


class Thinner:
    """Takes one round's outcomes in any order, from any thread. It works best in the order of their paths.

    Each dataset is counted alone, since a later round may replace all of one dataset's findings.
    """

    def __init__(self, max_findings: int) -> None:
        self._limit = max_findings
        self._lock = threading.Lock()
        # By dataset and severity: how many findings were kept, and the last path that gave any.
        self._kept: Dict[Tuple[int, bool], Tuple[int, str]] = {}

    def thinned(self, outcome: Outcome) -> Outcome:
        scan = outcome.scan
        if not scan or outcome.task.part:  # A part's findings may yet be replaced.
            return outcome
        errors = sum(event.fault.is_error for event in scan.tally.events)
        keep_errors = self._admit(outcome, True, errors + len(scan.damage))
        keep_warnings = self._admit(outcome, False, len(scan.tally.events) - errors)
        events = tuple(e for e in scan.tally.events if (keep_errors if e.fault.is_error else keep_warnings))
        scan = scan._replace(tally=scan.tally._replace(events=events), damage=scan.damage if keep_errors else ())
        return outcome._replace(scan=scan)

    def _admit(self, outcome: Outcome, are_errors: bool, count: int) -> bool:
        key, path = (outcome.task.dataset, are_errors), outcome.task.path
        with self._lock:
            kept, last_path = self._kept.get(key, (0, ""))
            if not count or (kept >= self._limit and path > last_path):
                return False
            self._kept[key] = kept + count, max(last_path, path)
            return True
