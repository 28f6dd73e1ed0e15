"""Cuts a plan into independent scans, and joins their results. Any runner may do the scans.

A runner calls `next_tasks` and runs what it returns, ROUNDS times. Most audits need one round; the
second rereads a file that was cut into parts and proved damaged, and the third a dataset whose
rules changed with what the whole of it showed.
"""

from collections import defaultdict
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.tfrecord.engine import chosen_scanner, new_scanner
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, payload_length
from t2t_guard.auditor.formats.tfrecord.walk import FileScan, Listener, Walk
from t2t_guard.auditor.formats.tfrecord.window import CHUNK_BYTES, SMALL_CHUNK_BYTES
from t2t_guard.auditor.plan.discovery import Shard
from t2t_guard.auditor.plan.planner import DatasetPlan, Plan
from t2t_guard.auditor.results.tally import FeatureStats, ScanSpec, Tally, merge_by_key
from t2t_guard.formatting import stored_name

ROUNDS = 3
MIN_PART_BYTES = 16 * 2**20
_PARTS_PER_WORKER = 16  # At the end, the other workers wait for half a part on average.


class Task(NamedTuple):
    round: int
    dataset: int  # Its index in the plan.
    path: str
    size: int
    spec: ScanSpec
    part: Optional[Tuple[int, int]] = None  # The bytes in which its records start.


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
    features: Dict[bytes, FeatureStats]

    @property
    def scans(self) -> List[Tuple[Shard, FileScan]]:
        return [(result.shard, result.scan) for result in self.shards if result.scan]

    @property
    def records(self) -> int:
        return sum(scan.records for _, scan in self.scans)


def run_task(task: Task, listener: Optional[Listener] = None) -> Outcome:
    name = chosen_scanner()
    chunk = SMALL_CHUNK_BYTES if storage.is_url(task.path) else CHUNK_BYTES  # A URL has its own buffers.
    try:
        with storage.open_file(task.path) as raw:
            walk = Walk(raw, new_scanner(name, task.spec), listener or Listener(), task.spec.max_events, chunk)
            return Outcome(task, name, walk.part(*task.part) if task.part else walk.whole())
    except OSError as error:
        return Outcome(task, name, None, storage.describe(error))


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
            tasks += [Task(round_, index, shard.path, shard.size, spec, part) for part in parts]
    return sorted(tasks, key=lambda task: task.path)


def gather(plan: Plan, outcomes: Iterable[Outcome]) -> List[DatasetResult]:
    by_shard: Dict[Tuple[int, str], List[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_shard[outcome.task.dataset, outcome.task.path].append(outcome)
    results = []
    for index, dataset in enumerate(plan.datasets):
        shards = tuple(_shard_result(shard, by_shard[index, shard.path]) for shard in dataset.dataset.shards)
        features = merge_by_key(item for s in shards if s.scan for item in s.scan.tally.features.items())
        results.append(DatasetResult(dataset.revised(features), shards, features))
    return results


def _part_bytes(plan: Plan) -> Optional[int]:
    workers = plan.options.workers
    return max(MIN_PART_BYTES, plan.total_bytes // (workers * _PARTS_PER_WORKER)) if workers > 1 else None


def _parts(shard: Shard, part_bytes: Optional[int]) -> Sequence[Optional[Tuple[int, int]]]:
    count = shard.size // part_bytes if part_bytes else 1
    try:
        if count < 2 or payload_length(storage.read_head(shard.path, HEADER_BYTES)) is None:
            return [None]
    except OSError:
        return [None]
    # The last part has no end, so that a file that has grown since it was listed is read in full.
    edges = [*(shard.size * i // count for i in range(count)), 2**62]
    return list(zip(edges, edges[1:]))


def _verdicts_change(before: DatasetPlan, result: DatasetResult, plan: Plan) -> bool:
    for name, old in before.bounds.items():
        lost_bound = old.size if result.plan.bounds[name].size is None else None
        if lost_bound and (plan.options.histograms or result.features[stored_name(name)].high >= lost_bound):
            return True
    return bool(result.plan.mixed_kinds)


def _shard_result(shard: Shard, outcomes: List[Outcome]) -> ShardResult:
    last_round = max(outcome.task.round for outcome in outcomes)
    outcomes = sorted((o for o in outcomes if o.task.round == last_round), key=lambda o: o.task.part or ())
    if not outcomes[0].task.part:
        return ShardResult(shard, outcomes[0].scan, outcomes[0].failure)
    scans = [outcome.scan for outcome in outcomes if outcome.scan]
    if len(scans) < len(outcomes):
        return ShardResult(shard, None, None)
    joined = scans[0]
    for outcome, scan in zip(outcomes[1:], scans[1:]):
        is_inside_a_record = not scan.records and outcome.task.part and joined.end >= outcome.task.part[1]
        if scan.start == joined.end:
            joined = _joined(joined, scan, outcome.task.spec.max_events)
        elif not is_inside_a_record:
            return ShardResult(shard, None, None)
    return ShardResult(shard, joined, None)


def _joined(first: FileScan, second: FileScan, max_events: int) -> FileScan:
    a, b = first.tally, second.tally
    # Errors are listed first and in order, so nothing after that many of them can be listed.
    is_full = len(a.events) >= max_events and all(event.fault.is_error for event in a.events)
    later_events = () if is_full else b.events
    tally = Tally(
        counts=tuple(x + y for x, y in zip(a.counts, b.counts)),
        bad_records=a.bad_records + b.bad_records,
        features=merge_by_key([*a.features.items(), *b.features.items()]),
        events=a.events + tuple(event._replace(record=first.records + event.record) for event in later_events),
        features_overflowed=a.features_overflowed or b.features_overflowed,
    )
    return first._replace(records=first.records + second.records, end=second.end, tally=tally)
