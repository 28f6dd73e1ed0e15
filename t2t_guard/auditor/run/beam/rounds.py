"""The rounds of an audit as one Beam graph, so that a cluster starts only once."""

from typing import Any, Callable, Iterable, List, Optional, Tuple

import apache_beam as beam
from apache_beam.typehints.decorators import no_annotations

from t2t_guard import __version__
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.run.copies import Sieves, sieves_of
from t2t_guard.auditor.run.finding_limit import FindingLimit
from t2t_guard.auditor.run.tasks import ROUNDS, Outcome, Task, held_out_tasks, next_tasks, run_task
from t2t_guard.errors import AuditError

MIN_PART_BYTES = 128 * 2**20
_MAX_PARTS = 4096  # A part's findings are all kept, so this bounds the memory of the last step.

# Each element carries the size of its round. A round with no task has one element with None, so that
# it differs from a lost one; older Beam releases also fail on an empty stage.
_Listed = Tuple[int, Optional[Task]]
_Scanned = Tuple[int, Optional[Outcome]]


def scan_and_finish(plans: Any, finish: Callable[[Plan, List[Outcome]], Any]) -> Any:
    """From a PCollection of one plan to a PCollection of what `finish` returns."""
    rounds: List[Any] = []
    sieves: Any = {}
    for round_ in range(-1, ROUNDS):  # The first reads the held-out splits.
        earlier = map(beam.pvalue.AsIter, rounds)
        rounds.append(
            plans
            | f"List tasks {round_}" >> beam.FlatMap(_tasks, round_, MIN_PART_BYTES, *earlier)
            | f"Spread tasks {round_}" >> beam.Reshuffle()  # Or the worker that lists them runs them all.
            | f"Scan {round_}" >> beam.Map(_scan, __version__, sieves)
        )
        if round_ < 0:
            sieves = beam.pvalue.AsSingleton(plans | "Sieves" >> beam.Map(_sieves, beam.pvalue.AsIter(rounds[0])))
    return plans | "Finish" >> beam.Map(_finish, finish, *map(beam.pvalue.AsIter, rounds))


# Beam would read our annotations as schemas. Without them it pickles.
@no_annotations
def _tasks(plan: Plan, round_: int, min_part_bytes: int, *earlier: Iterable[_Scanned]) -> List[_Listed]:
    part_bytes = max(min_part_bytes, plan.total_bytes // _MAX_PARTS)
    outcomes = collect_outcomes(plan, earlier)
    tasks = next_tasks(plan, outcomes, round_, part_bytes) if round_ >= 0 else held_out_tasks(plan)
    return [(len(tasks), task) for task in tasks] or [(1, None)]


@no_annotations
def _sieves(plan: Plan, held_out: Iterable[_Scanned]) -> Sieves:
    return sieves_of(outcome.found for outcome in collect_outcomes(plan, [held_out]))


@no_annotations
def _scan(listed: _Listed, launcher_version: str, sieves: Sieves) -> _Scanned:
    if launcher_version != __version__:
        raise AuditError(f"a worker has t2t_guard {__version__}, but the job came from {launcher_version}")
    round_size, task = listed
    return round_size, run_task(task, sieves=sieves) if task else None


@no_annotations
def _finish(plan: Plan, finish: Callable[[Plan, List[Outcome]], Any], *rounds: Iterable[_Scanned]) -> Any:
    return finish(plan, collect_outcomes(plan, rounds))


def collect_outcomes(plan: Plan, rounds: Iterable[Iterable[_Scanned]]) -> List[Outcome]:
    """Counts them, since the loss of a file's last part would otherwise pass for a shorter, clean file."""
    outcomes = []
    for scanned in rounds:
        limit = FindingLimit(plan.options.max_findings)
        expected, arrived = 1, 0
        for round_size, outcome in scanned:
            expected, arrived = round_size, arrived + 1
            if outcome:
                outcomes.append(limit.applied_to(outcome))
        if arrived != expected:
            raise AuditError(f"the runner delivered {arrived:,} of {expected:,} results")
    return outcomes
