"""Runs scans on this machine. The C scanner releases the GIL, so threads use every core."""

import threading
from typing import Any, Callable, Dict, List, Optional, Sequence, TypeVar

from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.run.bundles import bundled, run_bundle
from t2t_guard.auditor.run.copies import Sieves, sieves_of
from t2t_guard.auditor.run.finding_limit import FindingLimit
from t2t_guard.auditor.run.histogram_pool import HistogramPool
from t2t_guard.auditor.run.tasks import (
    ROUNDS,
    DatasetResult,
    Outcome,
    Task,
    gather,
    held_out_tasks,
    tasks_after,
    with_searches,
)

Item = TypeVar("Item")
Result = TypeVar("Result")
_POLL_SECONDS = 0.1
OnProgress = Callable[[str, int, int], None]  # The stage, its bytes done, its bytes in all.


class Cancelled(Exception):
    pass


class Meter:
    """Counts the bytes that workers have read, and tells them when to stop."""

    def __init__(self, stage: str, total: int, on_progress: Optional[OnProgress]) -> None:
        self.cancelled = False
        self._stage, self._total, self._on_progress = stage, total, on_progress
        self._done_by_thread: Dict[int, int] = {}

    def add(self, size: int) -> None:
        if self.cancelled:
            raise Cancelled
        thread = threading.get_ident()
        self._done_by_thread[thread] = self._done_by_thread.get(thread, 0) + size

    def show(self) -> None:
        if self._on_progress:
            self._on_progress(self._stage, min(self._total, sum(list(self._done_by_thread.values()))), self._total)


def map_in_threads(work: Callable[[Item], Result], items: Sequence[Item], workers: int, meter: Meter) -> List[Result]:
    """The threads are daemons, unlike an executor's, so that a stalled read cannot hold up Ctrl-C."""
    results: List[Any] = [None] * len(items)
    errors: List[BaseException] = []
    pending = iter(range(len(items)))

    def take_items() -> None:
        try:
            for index in pending:
                meter.add(0)
                results[index] = work(items[index])
        except BaseException as error:
            errors.append(error)
            meter.cancelled = True

    threads = [threading.Thread(target=take_items, daemon=True) for _ in range(min(workers, len(items)))]
    try:
        _start_and_await(threads, meter)
    except BaseException:
        meter.cancelled = True
        raise
    if errors:
        raise errors[0]
    return results


def _start_and_await(threads: List[threading.Thread], meter: Meter) -> None:
    for count, thread in enumerate(threads):
        try:
            thread.start()
        except RuntimeError:  # Under a limit on memory or processes, those that did start do all the work.
            if not count:
                raise
            break
    for thread in threads:
        while thread.is_alive():
            thread.join(_POLL_SECONDS)
            if thread.is_alive():
                meter.show()


def scan_locally(plan: Plan, on_progress: Optional[OnProgress], done: Sequence[Outcome] = ()) -> List[DatasetResult]:
    """`done` stands for the first round."""
    held_out = _run_round(held_out_tasks(plan), plan, None, {})
    outcomes, sieves = [*held_out, *done], sieves_of(outcome.found for outcome in held_out)
    results = gather(plan, outcomes) if done else []
    for round_ in range(bool(done), ROUNDS):
        tasks = tasks_after(plan, results, round_)
        if round_ and not tasks:
            break
        latest = _run_round(tasks, plan, on_progress, sieves)
        outcomes += latest
        only_searched = results and not any(task.is_scan for task in tasks)
        results = with_searches(results, latest) if only_searched else gather(plan, outcomes)
    return results


def _run_round(tasks: List[Task], plan: Plan, on_progress: Optional[OnProgress], sieves: Sieves) -> List[Outcome]:
    meter = Meter("Auditing", sum({task.shard.path: task.shard.size for task in tasks}.values()), on_progress)
    limit, pool = FindingLimit(plan.options.max_findings), HistogramPool()

    def scan(bundle: List[Task]) -> List[Outcome]:
        outcomes = list(map(limit.applied_to, run_bundle(bundle, meter.add, sieves)))
        for outcome in outcomes if bundle[0].spec.histograms else ():
            pool.take_from(outcome)
        return outcomes

    workers = plan.options.workers
    outcomes = [one for done in map_in_threads(scan, list(bundled(tasks, workers)), workers, meter) for one in done]
    pool.give_back(outcomes)
    return outcomes
