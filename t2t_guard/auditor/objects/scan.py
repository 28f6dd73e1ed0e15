"""Checks a source in one pass, with the rules that a file of the same records would get.

The rules follow from the records, so they can change as more are seen. The first rows are held until the rules have
settled on them, and any later rows that show something new settle them again. If that could matter to rows that have
gone, those count as unchecked.
"""

from functools import reduce
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Tuple

from t2t_guard.auditor.checks.batches import BatchCounter
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.dtypes import narrow_dtypes
from t2t_guard.auditor.formats import chosen_scanner, file_names
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES, Shard
from t2t_guard.auditor.formats.columnar.ledger import Ledger
from t2t_guard.auditor.formats.columnar.skimming import ColumnScanner, Skimmer
from t2t_guard.auditor.formats.masks import Additive
from t2t_guard.auditor.objects.copies import finder_for, show_rows
from t2t_guard.auditor.objects.progress import progress_bar
from t2t_guard.auditor.objects.rows import Rows
from t2t_guard.auditor.objects.sources import Split
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.discovery import Dataset, Folder
from t2t_guard.auditor.plan.planner import DatasetPlan, plan_dataset
from t2t_guard.auditor.plan.preview import PREVIEWED_RECORDS, preview_of
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.tally import FileScan, Tally
from t2t_guard.auditor.run.tasks import ROUNDS, DatasetResult, ShardResult, would_differ
from t2t_guard.formatting import plural

FIRST_BYTES = 32 * 2**20  # They nearly always settle the rules.
_RUN, _MOST_KEPT = 20, 640  # The sample is made of runs of records.


class _Stretch:
    """The tally of a run of rows under one set of rules."""

    def __init__(self, plan: DatasetPlan, source: Iterable[Rows]) -> None:
        shard = plan.dataset.shards[0]
        self.spec = plan.scan_spec(shard.name.split)
        self._counter = BatchCounter(self.spec, file_names.is_test_split(shard.name.split))
        self._ledger, scanner = Ledger(shard, self.spec), ColumnScanner.of(self.spec)
        self._skimmer = Skimmer(scanner, self._counter, self._ledger) if scanner else None
        self._others: Dict[str, Any] = {}
        for rows in source:
            self.add(rows)

    def add(self, rows: Rows) -> None:
        first, skimmer = self._ledger.records, self._skimmer
        self._others = {name: column.other for name, column in rows.columns.items()}
        self._add(rows, skimmer.left_of(first, rows.size, rows.columns) if skimmer else rows.columns)

    def add_if_familiar(self, rows: Rows) -> bool:
        """Such rows seldom change the rules. This only saves time, since the whole tally has the last word."""
        if not self._skimmer or self._others != {name: column.other for name, column in rows.columns.items()}:
            return False
        integers = {name: column for name, column in rows.columns.items() if not column.other}
        if not self._skimmer.scanner.count_batch(self._ledger.records, rows.size, integers, only_familiar=True):
            return False
        self._add(rows, {name: column for name, column in rows.columns.items() if column.other})
        return True

    def _add(self, rows: Rows, uncounted: Mapping[str, Column]) -> None:
        if uncounted:
            self._counter.check_batch(self._ledger.records, uncounted, {})
        self._ledger.records += rows.size

    @property
    def scan(self) -> FileScan:
        return self._ledger.scan((self._skimmer or self._counter).tally())


def scan_split(
    split: Split, options: Options, vocabularies: Vocabularies, earlier: List[DatasetResult]
) -> DatasetResult:
    sample = _Sample(split)
    with progress_bar(split.name) as on_records:
        source = map(sample.drawn_from, split.rows(on_records))
        first = list(_first_rows(source))
        plan, stretch = _settled(_first_plan(split, first, options, vocabularies), first, None)
        finder, done, split.may_lend = finder_for(plan, earlier), [stretch], True
        show_rows(finder, first)
        first.clear()
        for rows in source:
            show_rows(finder, [rows])
            split.may_lend = done[-1].add_if_familiar(rows)  # Other rows cost less when many are gathered.
            if not split.may_lend:
                plan, stretch = _settled(plan, [rows], _joined(done, options))
                if stretch.spec == done[-1].spec:
                    done[-1].add(rows)
                else:
                    done.append(stretch)
        plan = _revised(plan, _joined(done, options).tally)
        spec = plan.scan_spec(split.name)
        stale = sum(one.scan.records for one in done if would_differ(one.spec, spec, one.scan))
        if stale and split.can_repeat:
            stale, done = 0, [_Stretch(plan, split.rows(on_records))]
    scan = _joined(done, options)
    scan = scan._replace(
        unread=_why_unread(split, scan.records, stale),
        remarks=tuple(narrow_dtypes(sample.dtypes, scan.tally.features, spec)),
    )
    shard = plan.dataset.shards[0]._replace(details=sample.kept)
    plan = plan._replace(dataset=plan.dataset._replace(shards=(shard,)))
    scans, specs = [(shard, scan)], {shard.path: spec}
    shards = (ShardResult(shard, scan),)
    result = DatasetResult(plan, shards, scans, {split.name: scans}, scan.tally.features, specs, {chosen_scanner(spec)})
    return result._replace(searched={finder.search.purpose: {shard.path: finder.found()}}) if finder else result


def _why_unread(split: Split, records: int, stale: int) -> Optional[str]:
    if stale:
        return (
            f"had {plural(stale, 'record')} checked before later ones changed the rules, and is read only once. "
            "Audit its unlike parts one at a time, or as a list"
        )
    if split.is_cut and not split.most:
        return (
            f"has no length, so only its first {plural(records, 'record')} were read. Pass max_records=N, or 0 for all"
        )
    return None


def _first_rows(source: Iterator[Rows]) -> Iterator[Rows]:
    size = 0
    for rows in source:
        yield rows
        size += rows.own_bytes
        if size >= FIRST_BYTES:
            return


def _first_plan(split: Split, first: List[Rows], options: Options, vocabularies: Vocabularies) -> DatasetPlan:
    records = (rows.record(row) for rows in first for row in range(min(rows.size, PREVIEWED_RECORDS)))
    whole = ({name: values for name, values in record.items() if None not in values} for record in records)
    name = file_names.ShardName(options.problem or split.name, split.name)
    unit = "stream" if split.is_stream else "batches" if split.is_collated else "examples"
    size = sum(rows.size + column.values.nbytes for rows in first for column in rows.columns.values())
    kept = list(zip(range(PREVIEWED_RECORDS), whole))
    shard = Shard(split.name, size, name, "memory", unit=unit, details=kept, classes=split.classes)
    dataset = Dataset(split.name, name.dataset, Folder("", "", frozenset(), False), (shard,))
    plan = plan_dataset(dataset, preview_of(dataset), options, None, vocabularies)
    checkpoint = plan.known.checkpoint
    if checkpoint and split.is_tuple:  # Nothing says that the model is given them under our names.
        checkpoint = checkpoint._replace(model=checkpoint.model._replace(is_live=False))
    return plan._replace(known=plan.known._replace(checkpoint=checkpoint)).revised(plan.preview.features, {})


def _settled(plan: DatasetPlan, rows: List[Rows], before: Optional[FileScan]) -> Tuple[DatasetPlan, _Stretch]:
    for _ in range(ROUNDS):
        stretch = _Stretch(plan, rows)
        scan = stretch.scan
        plan = _revised(plan, (before.followed_by(scan, 0) if before else scan).tally)
        if not would_differ(stretch.spec, plan.scan_spec(plan.dataset.label), scan):
            break
    return plan, stretch


def _revised(plan: DatasetPlan, tally: Tally) -> DatasetPlan:
    return plan.revised(tally.features, {plan.dataset.label: tally.features}, tally.features_overflowed)


def _joined(stretches: List[_Stretch], options: Options) -> FileScan:
    return reduce(lambda first, later: first.followed_by(later, options.max_findings), (one.scan for one in stretches))


class _Sample:
    """Runs of records at even distances. Whenever there would be too many, the distance doubles."""

    def __init__(self, split: Split) -> None:
        self.kept: List[Tuple[int, Dict[str, Any]]] = []
        self.dtypes: Dict[str, str] = {}
        self._split, self._seen, self._distance = split, 0, _RUN

    def drawn_from(self, rows: Rows) -> Rows:
        first, self._seen = self._seen, self._seen + rows.size
        while max(self._seen, self._split.known_records) * _RUN > self._distance * _MOST_KEPT:
            self._distance *= 2
            self.kept = [one for one in self.kept if one[0] % self._distance < _RUN]
        for run in range(first - first % self._distance, self._seen, self._distance):
            start, stop = max(run, first) - first, min(run + _RUN, self._seen) - first
            records: List[Dict[str, Any]] = [{} for _ in range(start, stop)]
            for name, column in rows.columns.items() if records else ():
                edges = column.offsets[start : stop + 1].tolist()
                for row, record, begin, end in zip(range(start, stop), records, edges, edges[1:]):
                    if not column.other and row not in column.odd:
                        values = column.values[begin : min(end, begin + MAX_SAMPLED_VALUES)].copy()
                        record[name] = Additive(values.tolist()) if row in rows.additive.get(name, ()) else values
            self.kept += enumerate(records, first + start)
        self.dtypes.update(rows.dtypes)
        return rows
