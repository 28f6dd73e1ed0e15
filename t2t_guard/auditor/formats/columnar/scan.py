"""Drives any reader of columns through a scan, a repair, a sample, or the search for one record."""

from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Dict, Iterator, Mapping, Optional, Sequence, Tuple, Type

from t2t_guard import storage
from t2t_guard.auditor.checks.batches import BatchCounter
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES, Destination, OnRead, Part, Record, Sampled, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, failed_download
from t2t_guard.auditor.formats.columnar.format import Field
from t2t_guard.auditor.formats.columnar.ledger import Ledger, no_such_record
from t2t_guard.auditor.formats.columnar.reader import Batch, Reader, WrongGuess
from t2t_guard.auditor.formats.columnar.rewrite import repair_batch
from t2t_guard.auditor.formats.columnar.skimming import ColumnScanner, Skimmer
from t2t_guard.auditor.formats.file_names import is_test_split
from t2t_guard.auditor.formats.masks import as_checked
from t2t_guard.auditor.results.landmarks import Landmarks
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, RawFinding

_END = 2**62
_NO_RULES = ScanSpec(())


class Columns:
    """The verbs of a Format, for one kind of reader."""

    def __init__(self, reader: Type[Reader]) -> None:
        self._reader = reader

    @contextmanager
    def _open(self, shard: Shard, spec: ScanSpec = _NO_RULES, on_read: OnRead = lambda size: None) -> Iterator[Reader]:
        if shard.details.fault:
            raise Damage(shard.details.fault)
        with ExitStack() as files:
            stream = files.enter_context(storage.open_file(shard.path))
            try:
                reader = self._reader(shard, stream, files, on_read)
            except Damage as damage:
                raise failed_download(stream) or damage from None
            reader.ruled = frozenset(name for rule in spec.rules for name in (rule.name, rule.partner) if name)
            reader.ruled |= {name for check in spec.checks for name in check.features}
            yield reader

    def schema(self, shard: Shard) -> Optional[Tuple[Sequence[Field], Mapping[str, int]]]:
        """Its fields and classes. None if they cannot be read."""
        with suppress(Damage, Unread, MemoryError, OSError), self._open(shard) as reader:
            return reader.fields, reader.classes
        return None

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        with suppress(Damage, Unread, MemoryError), self._open(shard) as reader:
            return reader.split(count)
        return ()

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        with suppress(WrongGuess):
            return self._scan(shard, part, spec, on_read, may_guess=True)
        if spec.finder:
            spec.finder.clear()
        return None if part else self._scan(shard, None, spec, on_read, may_guess=False)

    def _scan(
        self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead, may_guess: bool
    ) -> Optional[FileScan]:
        ledger, counter, scanner = Ledger(shard, spec), _counter(shard, spec), ColumnScanner.of(spec)
        skimmer, finder = Skimmer(scanner, counter, ledger) if scanner else None, spec.finder
        with ledger.until_stopped(), self._open(shard, spec, on_read) as reader:
            needs_columns = finder and not finder.search.sieve and len(finder.search.features) > 1
            reader.skimmer, reader.may_guess = None if needs_columns else skimmer, may_guess
            for first, batch in _counted(reader, reader.batches(part, reader.ruled.__contains__), ledger):
                if finder:
                    finder.add_columns(first, batch.rows, batch.columns, scanner.take_found() if scanner else b"")
                columns = skimmer.left_of(first, batch.rows, batch.columns) if skimmer else batch.columns
                counter.check_batch(first, columns, batch.faults, batch.edges)
        return None if part and ledger.has_stopped else ledger.scan((skimmer or counter).tally())

    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        ledger, counter = Ledger(shard, spec, destination), _counter(shard, spec)
        with ledger.or_refused(), self._open(shard, spec, on_read) as reader, closing(
            reader.writer(destination)
        ) as writer:
            with ledger.until_stopped():
                for first, batch in _counted(reader, reader.batches(None, None), ledger):
                    errors = counter.check_batch(first, batch.columns, batch.faults)
                    repair_batch(writer, batch, first, errors, spec, destination)
            writer.finish()
        return ledger.scan(counter.tally())

    def read(self, shard: Shard, number: int, spec: ScanSpec) -> Record:
        ledger = Ledger(shard, spec)
        with ledger.until_stopped(), self._open(shard, spec) as reader:
            ledger.records = number if reader.parts_count_records else 0
            for first, batch in _counted(
                reader, reader.batches((number, _END) if ledger.records else None, None), ledger
            ):
                if first > number:
                    break
                if number < first + batch.rows:
                    return Record(
                        reader.record(batch, number - first), _findings(batch, first, number, _counter(shard, spec))
                    )
            if reader.parts_count_records:
                ledger.records = sum(stop - start for start, stop in reader.split(1))
        return no_such_record(shard, number, ledger)

    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        records = scan.records if scan and scan.records > places * count else 0
        landmarks = scan.landmarks if scan else Landmarks()
        with suppress(Damage, Unread, MemoryError), self._open(shard) as reader:
            reader.is_sampled = True
            runs: Dict[Tuple[int, int, Any], int] = Counter()
            for wanted in (records * index // places for index in range(places)):
                number, place = landmarks.before(wanted)
                if reader.parts_count_records:
                    number = place = wanted
                runs[wanted if reader.places_vary else number, number, place] += count
            done = 0
            for (wanted, number, place), size in runs.items():
                yield from _sampled(reader, place, number, range(max(done, wanted), wanted + size))
                done = wanted + size


def _counter(shard: Shard, spec: ScanSpec) -> BatchCounter:
    return BatchCounter(spec, is_test_split(shard.name.split, storage.basename(storage.dirname(shard.path))))


def _counted(reader: Reader, items: Iterator[Any], ledger: Ledger) -> Iterator[Tuple[int, Batch]]:
    """Each batch with the number of its first record."""
    try:
        for item in items:
            if isinstance(item, Damage):
                ledger.add_damage(item)
                continue
            if item.place is not None:
                ledger.landmarks.add([ledger.records], [item.place])
            ledger.records += item.rows
            yield ledger.records - item.rows, item
    finally:
        ledger.compression, ledger.dtypes = reader.compression, reader.dtypes


def _findings(batch: Batch, first: int, number: int, counter: BatchCounter) -> Tuple[RawFinding, ...]:
    row = number - first
    columns = {name: column.only(row) for name, column in batch.columns.items()}
    counter.check_batch(number, columns, {0: batch.faults[row]} if row in batch.faults else {})
    return counter.tally().findings


def _sampled(reader: Reader, place: Optional[int], first: int, wanted: range) -> Iterator[Sampled]:
    for batch in reader.batches(None if place is None else (place, _END), None):
        if isinstance(batch, Damage):
            return
        for row in range(max(0, wanted.start - first), min(batch.rows, wanted.stop - first)):
            if row not in batch.faults:
                features = reader.record(batch, row, MAX_SAMPLED_VALUES)
                yield Sampled(
                    first + row, {name: as_checked(name, one) for name, one in features.items() if None not in one}
                )
        first += batch.rows
        if first >= wanted.stop:
            return
