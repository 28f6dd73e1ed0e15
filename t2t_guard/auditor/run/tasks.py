"""Cuts a plan into independent scans, and joins their results. Any runner may do the scans.

A runner calls `next_tasks` and runs what it returns, up to ROUNDS times. Most audits need one round. A later one
rereads a file that was cut into parts and proved damaged, one whose rules the whole dataset changed, or one that
may be a copy. Before them all come `held_out_tasks`, whose outcomes make the sieves that `run_task` takes.
"""

from collections import defaultdict
from functools import reduce
from operator import attrgetter
from typing import Any, Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple, cast

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, chosen_scanner
from t2t_guard.auditor.formats.base import Format, OnRead, Part, Shard
from t2t_guard.auditor.formats.compiled import acyclic
from t2t_guard.auditor.formats.finder import Finder, Found
from t2t_guard.auditor.plan.copies import Split, held_out_shards, searches_for_overlap
from t2t_guard.auditor.plan.planner import DatasetPlan, Plan
from t2t_guard.auditor.results.spec import Purpose, ScanRule, ScanSpec, Search
from t2t_guard.auditor.results.tally import FeatureStats, FileScan
from t2t_guard.auditor.run.copies import Searched, Sieves, read_for, suspects_in, totals_of

ROUNDS = 4
_NO_SCAN = ScanSpec(())
_NOTHING: Mapping[Any, Any] = {}
MIN_PART_BYTES = 16 * 2**20
_PARTS_PER_WORKER = 16  # At the end, the other workers wait for half a part on average.


class Task(NamedTuple):
    round: int
    dataset: int  # Its index in the plan.
    shard: Shard
    spec: ScanSpec
    part: Optional[Part] = None
    search: Optional[Search] = None

    @property
    def is_scan(self) -> bool:
        return not self.search or self.search.purpose is Purpose.TRAINING

    def spec_with(self, sieves: Sieves) -> ScanSpec:
        sieve = sieves.get(self.search.features) if self.search else None
        return (
            self.spec._replace(finder=Finder(self.search._replace(sieve=sieve))) if self.search and sieve else self.spec
        )


class Outcome(NamedTuple):
    task: Task
    scanner: str
    scan: Optional[FileScan]  # None for a part that met an obstacle, or with a failure.
    failure: Optional[str] = None
    found: Optional[Found] = None  # By its search.


class ShardResult(NamedTuple):
    shard: Shard
    scan: Optional[FileScan]


class DatasetResult(NamedTuple):
    plan: DatasetPlan  # As revised.
    shards: Tuple[ShardResult, ...]
    scans: List[Tuple[Shard, FileScan]]  # Of those that could be read.
    scans_by_split: Dict[str, List[Tuple[Shard, FileScan]]]
    features: Dict[str, FeatureStats]
    specs: Dict[str, ScanSpec]  # That each shard was last scanned with, by path.
    scanners: Set[str]
    searched: Searched = _NOTHING
    failures: Mapping[str, str] = _NOTHING  # Why a shard could not be read, by path.
    totals: Sequence[Optional[int]] = ()  # For each of `scans`, to find copies.

    @property
    def records(self) -> int:
        return sum(scan.records for _, scan in self.scans)


def _by_split(scans: Iterable[Tuple[Shard, FileScan]]) -> Dict[str, List[Tuple[Shard, FileScan]]]:
    splits = defaultdict(list)
    for pair in scans:
        splits[pair[0].name.split].append(pair)
    return dict(splits)


def run_task(task: Task, on_read: OnRead = lambda size: None, sieves: Sieves = _NOTHING) -> Outcome:
    scanner = chosen_scanner(task.spec)
    try:
        if task.search and not task.is_scan:
            return Outcome(task, scanner, None, found=read_for(task.search, task.shard, on_read))
        spec = task.spec_with(sieves)
        scan = FORMATS[task.shard.format].scan(task.shard, task.part, spec, on_read)
        return Outcome(task, scanner, scan, found=spec.finder and spec.finder.found())
    except OSError as error:
        return Outcome(task, scanner, None, storage.describe(error))


def held_out_tasks(plan: Plan) -> List[Task]:
    return [Task(-1, index, shard, _NO_SCAN, None, search) for index, shard, search in held_out_shards(plan.datasets)]


def next_tasks(plan: Plan, outcomes: Sequence[Outcome], round_: int, part_bytes: Optional[int] = None) -> List[Task]:
    """`outcomes` are those of all earlier rounds, in any order. `part_bytes` asks for parts of one size."""
    return tasks_after(plan, gather(plan, outcomes) if round_ else [], round_, part_bytes)


def tasks_after(plan: Plan, results: List[DatasetResult], round_: int, part_bytes: Optional[int] = None) -> List[Task]:
    suspects = (one for group in suspects_in(results) for one in group if not one.found)
    tasks = [Task(round_, one.dataset, one.shard, _NO_SCAN, None, one.search) for one in suspects]
    sought = {at: one for at, one in searches_for_overlap(plan.datasets).items() if one.purpose is Purpose.TRAINING}
    workers = 0 if part_bytes else plan.options.workers
    part_bytes = part_bytes or _part_bytes(plan)
    for index, dataset in enumerate(plan.datasets):
        shards: Iterable[Shard] = dataset.dataset.shards
        dataset = results[index].plan if results else dataset
        specs = {split: dataset.scan_spec(split) for split in set(map(attrgetter("name.split"), shards))}
        searches = {split: sought.get(Split(index, split)) for split in specs}
        for shard in _to_read_again(results[index], specs) if results else shards:
            for part in _parts(shard, part_bytes, workers) if round_ == 0 else [None]:
                split = shard.name.split
                tasks.append(acyclic(Task(round_, index, shard, specs[split], part, searches[split])))
    return sorted(tasks, key=attrgetter("shard.path"))


def gather(plan: Plan, outcomes: Iterable[Outcome]) -> List[DatasetResult]:
    latest: List[Dict[str, Outcome]] = [{} for _ in plan.datasets]  # By path.
    scanners: List[Set[str]] = [set() for _ in plan.datasets]
    parts: Dict[Tuple[int, str], List[Outcome]] = defaultdict(list)
    searches = []
    for outcome in sorted(outcomes, key=attrgetter("task.round")):
        task = outcome.task
        if not task.is_scan:
            searches.append(outcome)
            continue
        latest[task.dataset][task.shard.path] = outcome
        scanners[task.dataset].add(outcome.scanner)
        if task.part:
            parts[task.dataset, task.shard.path].append(outcome)
    for (index, path), own in parts.items():
        if latest[index][path].task.part:
            latest[index][path] = _joined(own)
    return with_searches(list(map(_dataset_result, plan.datasets, latest, scanners)), searches)


def _dataset_result(dataset: DatasetPlan, outcomes: Dict[str, Outcome], scanners: Set[str]) -> DatasetResult:
    shards, specs, found, failures = [], {}, {}, {}
    for shard in dataset.dataset.shards:
        task, _, scan, failure, own = outcomes[shard.path]
        shards.append(acyclic(ShardResult(shard, scan)))
        specs[shard.path], found[shard.path] = task.spec, own
        if failure:
            failures[shard.path] = failure
    scans = cast(List[Tuple[Shard, FileScan]], [one for one in shards if one.scan])
    splits = _by_split(scans)
    by_split = {split: _merged(scan.tally.features for _, scan in members) for split, members in splits.items()}
    features = _merged(by_split.values())
    plan = dataset.revised(features, by_split, any(scan.tally.features_overflowed for _, scan in scans))
    searched, totals = {Purpose.TRAINING: found}, list(totals_of(plan, features, scans))
    return DatasetResult(plan, tuple(shards), scans, splits, features, specs, scanners, searched, failures, totals)


def with_searches(results: List[DatasetResult], outcomes: Iterable[Outcome]) -> List[DatasetResult]:
    """Adds what was found by reading that was no scan."""
    searched = [{purpose: dict(own) for purpose, own in result.searched.items()} for result in results]
    for task, _, _, _, found in outcomes:
        if task.search:
            searched[task.dataset].setdefault(task.search.purpose, {})[task.shard.path] = found
    return [result._replace(searched=own) for result, own in zip(results, searched)]


def _joined(parts: List[Outcome]) -> Outcome:
    """It has no scan if a part met an obstacle."""
    parts = sorted(parts, key=lambda one: one.task.part or ())
    task, scans = parts[0].task, [(one.task.part, one.scan) for one in parts if one.task.part and one.scan]
    scan = FORMATS[task.shard.format].join(iter(scans), task.spec) if len(scans) == len(parts) else None
    found = [one.found._replace(records=one.scan.records) for one in parts if one.found and one.scan]
    return Outcome(task, parts[0].scanner, scan, None, reduce(Found.followed_by, found) if found else None)


def _merged(tallies: Iterable[Dict[str, FeatureStats]]) -> Dict[str, FeatureStats]:
    by_name = defaultdict(list)
    for features in tallies:
        for name, stats in features.items():
            by_name[name].append(stats)
    return {name: _sum_of(every) for name, every in by_name.items()}


def _sum_of(every: List[FeatureStats]) -> FeatureStats:
    """A few hundred at a time stay in the processor's cache."""
    while len(every) > 1:
        every = [FeatureStats.merged(*every[start : start + 256]) for start in range(0, len(every), 256)]
    return every[0]


def _part_bytes(plan: Plan) -> Optional[int]:
    workers = plan.options.workers
    return max(MIN_PART_BYTES, plan.total_bytes // (workers * _PARTS_PER_WORKER)) if workers > 1 else None


def _parts(shard: Shard, part_bytes: Optional[int], workers: int) -> Sequence[Optional[Part]]:
    count = shard.size // part_bytes if part_bytes else 1
    if count < 2:
        return [None]
    format_ = FORMATS[shard.format]
    try:
        parts = format_.split(shard, count)
    except OSError:
        return [None]
    return (list(_largest_first(format_, parts, workers)) if workers else parts) or [None]


def _largest_first(format_: Format, parts: Sequence[Part], workers: int) -> Iterator[Part]:
    """Each part has a cost of its own, and only the last ones need be small to keep every worker busy."""
    start = 0
    while start < len(parts):
        stop = start + -(-2 * (len(parts) - start) // (3 * workers))
        yield format_.spanning(parts[start], parts[stop - 1])
        start = stop


def _to_read_again(result: DatasetResult, specs: Dict[str, ScanSpec]) -> List[Shard]:
    unfinished = [shard for shard, scan in result.shards if not (scan or shard.path in result.failures)]
    used = {id(spec): spec for spec in result.specs.values()}.values()
    revised = [] if all(old == new for old in used for new in specs.values()) else result.scans
    stale = {s.path for s, scan in revised if would_differ(result.specs[s.path], specs[s.name.split], scan)}
    if stale and result.plan.options.html:  # Their histograms were pooled.
        return unfinished + [shard for shard, _ in result.scans]
    # Findings of other shards may have been forgotten, to make room for those that are now replaced.
    return unfinished + [
        s for s, scan in result.scans if stale and (s.path in stale or scan.tally.counts or scan.damage)
    ]


def would_differ(old: ScanSpec, new: ScanSpec, scan: FileScan) -> bool:
    if old.checks != new.checks or (scan.tally.features_overflowed and len(new.rules) > len(old.rules)):
        return True
    features = () if old.rules == new.rules else scan.tally.features.items()
    return any(_matters(old.rule_for(name), new.rule_for(name), stats, new.histograms) for name, stats in features)


def _matters(old: Optional[ScanRule], new: Optional[ScanRule], stats: FeatureStats, histograms: bool) -> bool:
    if old is None or new is None:
        return old != new
    if old.bound != new.bound and (histograms or stats.high >= min(old.bound, new.bound)):
        return True
    if any(stats.records_with(sign) for sign in set(old.error_signs) ^ set(new.error_signs)):
        return True
    if stats.low >= 0 and not histograms:
        old = old._replace(refuses_negatives=new.refuses_negatives)
    if not stats.bytes_records:
        old = old._replace(bytes_are_wrong=new.bytes_are_wrong)
    return old._replace(bound=new.bound, error_signs=new.error_signs) != new
