"""Cuts a plan into independent scans, and joins their results. Any runner may do the scans.

A runner calls `next_tasks` and runs what it returns, ROUNDS times. Most audits need one round; the
second rereads a file that was cut into parts and proved damaged, and the third a dataset whose
rules changed with what the whole of it showed.
"""

from collections import defaultdict
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, chosen_scanner
from t2t_guard.auditor.formats.base import OnRead, Part, Shard
from t2t_guard.auditor.plan.planner import DatasetPlan, Plan
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FeatureStats, FileScan, merge_by_key

ROUNDS = 3
MIN_PART_BYTES = 16 * 2**20
_PARTS_PER_WORKER = 16  # At the end, the other workers wait for half a part on average.


class Task(NamedTuple):
    round: int
    dataset: int  # Its index in the plan.
    shard: Shard
    spec: ScanSpec
    part: Optional[Part] = None


class Outcome(NamedTuple):
    task: Task
    scanner: str
    scan: Optional[FileScan]  # None for a part that met an obstacle, or with a failure.
    failure: Optional[str] = None


class ShardResult(NamedTuple):
    shard: Shard
    scan: Optional[FileScan]
    failure: Optional[str]


class DatasetResult(NamedTuple):
    plan: DatasetPlan  # As revised.
    shards: Tuple[ShardResult, ...]
    features: Dict[str, FeatureStats]

    @property
    def scans(self) -> List[Tuple[Shard, FileScan]]:
        return [(result.shard, result.scan) for result in self.shards if result.scan]

    @property
    def records(self) -> int:
        return sum(scan.records for _, scan in self.scans)


def run_task(task: Task, on_read: OnRead = lambda size: None) -> Outcome:
    try:
        return Outcome(
            task, chosen_scanner(), FORMATS[task.shard.format].scan(task.shard, task.part, task.spec, on_read)
        )
    except OSError as error:
        return Outcome(task, chosen_scanner(), None, storage.describe(error))


def next_tasks(plan: Plan, outcomes: Sequence[Outcome], round_: int, part_bytes: Optional[int] = None) -> List[Task]:
    """`outcomes` are those of all earlier rounds, in any order. `part_bytes` overrides the size of parts."""
    tasks = []
    results = gather(plan, outcomes) if round_ else None
    part_bytes = part_bytes or _part_bytes(plan)
    for index, dataset in enumerate(plan.datasets):
        shards: Iterable[Shard] = dataset.dataset.shards
        if results and round_ == 1:
            shards = [result.shard for result in results[index].shards if not (result.scan or result.failure)]
        elif results:
            shards = shards if _verdicts_change(dataset, results[index], plan) else ()
            dataset = results[index].plan
        spec = dataset.scan_spec(plan.options)
        for shard in shards:
            parts = _parts(shard, part_bytes) if round_ == 0 else [None]
            tasks += [Task(round_, index, shard, spec, part) for part in parts]
    return sorted(tasks, key=lambda task: task.shard.path)


def gather(plan: Plan, outcomes: Iterable[Outcome]) -> List[DatasetResult]:
    by_shard: Dict[Tuple[int, str], List[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_shard[outcome.task.dataset, outcome.task.shard.path].append(outcome)
    results = []
    for index, dataset in enumerate(plan.datasets):
        shards = tuple(_shard_result(shard, by_shard[index, shard.path]) for shard in dataset.dataset.shards)
        features = merge_by_key(item for s in shards if s.scan for item in s.scan.tally.features.items())
        results.append(DatasetResult(dataset.revised(features), shards, features))
    return results


def _part_bytes(plan: Plan) -> Optional[int]:
    workers = plan.options.workers
    return max(MIN_PART_BYTES, plan.total_bytes // (workers * _PARTS_PER_WORKER)) if workers > 1 else None


def _parts(shard: Shard, part_bytes: Optional[int]) -> Sequence[Optional[Part]]:
    count = shard.size // part_bytes if part_bytes else 1
    try:
        return (count > 1 and FORMATS[shard.format].split(shard, count)) or [None]
    except OSError:
        return [None]


def _verdicts_change(before: DatasetPlan, result: DatasetResult, plan: Plan) -> bool:
    for name, old in before.bounds.items():
        lost_bound = old.size if result.plan.bounds[name].size is None else None
        if lost_bound and (plan.options.html or result.features[name].high >= lost_bound):
            return True
    return bool(result.plan.mixed_kinds)


def _shard_result(shard: Shard, outcomes: List[Outcome]) -> ShardResult:
    last_round = max(outcome.task.round for outcome in outcomes)
    outcomes = sorted((o for o in outcomes if o.task.round == last_round), key=lambda o: o.task.part or ())
    if not outcomes[0].task.part:
        return ShardResult(shard, outcomes[0].scan, outcomes[0].failure)
    parts = [(outcome.task.part, outcome.scan) for outcome in outcomes if outcome.task.part and outcome.scan]
    is_whole = len(parts) == len(outcomes)
    return ShardResult(
        shard, FORMATS[shard.format].join(iter(parts), outcomes[0].task.spec) if is_whole else None, None
    )
