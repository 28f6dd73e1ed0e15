"""Forgets the findings that cannot be listed, so that memory does not grow with the number of bad shards."""

import threading
from typing import Dict, Tuple

from t2t_guard.auditor.run.tasks import Outcome, Task


class FindingLimit:
    """Takes one round's outcomes in any order, from any thread. It works best in the order of their paths.

    Each dataset is counted alone, since a later round may replace all of one dataset's findings.
    """

    def __init__(self, max_findings: int) -> None:
        self._limit = max_findings
        self._lock = threading.Lock()
        # By dataset and severity: how many findings were kept, and the last path that gave any.
        self._kept: Dict[Tuple[int, bool], Tuple[int, str]] = {}

    def applied_to(self, outcome: Outcome) -> Outcome:
        scan = outcome.scan
        if not scan or not scan.tally.findings or outcome.task.part:  # A part's findings may yet be replaced.
            return outcome
        kept = tuple(found for found in scan.tally.findings if self._admit(outcome.task, found.fault.is_error))
        return outcome._replace(scan=scan._replace(tally=scan.tally._replace(findings=kept)))

    def _admit(self, task: Task, is_error: bool) -> bool:
        with self._lock:
            kept, last_path = self._kept.get((task.dataset, is_error), (0, ""))
            if kept < self._limit or task.shard.path <= last_path:
                self._kept[task.dataset, is_error] = kept + 1, max(last_path, task.shard.path)
            return kept < self._limit or task.shard.path <= last_path
