"""Scans small local files many at a time. One by one, threads would spend most of their time passing the GIL."""

from itertools import groupby
from typing import Iterator, List, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, chosen_scanner
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.compiled import acyclic
from t2t_guard.auditor.run.copies import Sieves
from t2t_guard.auditor.run.tasks import Outcome, Task, run_task

_MOST_FILES = 24
_BUNDLES_PER_WORKER = 4  # On a slow disk, every worker should be waiting for a file.


def bundled(tasks: Sequence[Task], workers: int) -> Iterator[List[Task]]:
    """In their order. Any other task is a bundle by itself."""
    most = max(1, min(_MOST_FILES, len(tasks) // (workers * _BUNDLES_PER_WORKER)))
    for (*_, is_small), group in groupby(tasks, lambda task: (task.shard.format, id(task.spec), _is_small(task))):
        alike = list(group)  # One spec is of one dataset, whose files lie together.
        step = most if is_small and not storage.is_url(alike[0].shard.path) else 1
        yield from (alike[start : start + step] for start in range(0, len(alike), step))


def run_bundle(tasks: List[Task], on_read: OnRead, sieves: Sieves) -> List[Outcome]:
    if len(tasks) == 1:
        return [run_task(tasks[0], on_read, sieves)]
    shards, scanner = [task.shard for task in tasks], chosen_scanner(tasks[0].spec)
    spec = tasks[0].spec_with(sieves)
    scans, found = FORMATS[shards[0].format].scan_small(shards, spec), spec.finder and spec.finder.found()
    on_read(sum(scan.end for scan in scans if scan))
    return [
        acyclic(Outcome(task, scanner, scan, None, found)) if scan else run_task(task, on_read, sieves)
        for task, scan in zip(tasks, scans)
    ]


def _is_small(task: Task) -> bool:
    return task.shard.size < FORMATS[task.shard.format].small_bytes and task.is_scan and not task.part
