"""Gives each record a TFRecord's frame, so that the same scanner checks and mends it."""

from contextlib import ExitStack, suppress
from typing import Any, Iterator, List, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.array_record.reader import Records, open_records, writing
from t2t_guard.auditor.formats.base import Destination, OnRead, Part, Record, Sampled, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.ledger import Ledger, no_such_record
from t2t_guard.auditor.formats.columnar.reader import even_parts
from t2t_guard.auditor.formats.tfrecord import framing
from t2t_guard.auditor.formats.tfrecord.engine import Scanner, new_scanner
from t2t_guard.auditor.formats.tfrecord.mend import take_repaired
from t2t_guard.auditor.formats.tfrecord.values import decode_example, sampled_features, shown_features
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, Tally

_END = 2**62
_FIRST_RECORDS = 8


class _Verbs:
    """The verbs of a Format. A part is a range of records."""

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        if storage.is_url(shard.path):  # Each part would download all of it.
            return ()
        with suppress(Damage, Unread), open_records(shard.path) as records:
            parts = even_parts(-(-records.count // records.group), count)
            return [(start * records.group, stop * records.group) for start, stop in parts]
        return ()

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        ledger, scanner = Ledger(shard, spec), new_scanner(spec, packings=shard.packings)
        with ledger.until_stopped(), open_records(shard.path) as records:
            for _ in _scanned(records, part or (0, _END), scanner, ledger, on_read):
                pass
        return None if part and ledger.has_stopped else ledger.scan(_tally(scanner))

    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        ledger, scanner = Ledger(shard, spec, destination), new_scanner(spec, packings=shard.packings)
        with ledger.or_refused(), open_records(shard.path) as records, ExitStack() as files:
            copy, quarantine = files.enter_context(writing(destination.create(), records.options)), None
            for _ in _scanned(records, (0, _END), scanner, ledger, on_read):
                kept, dropped, changes = take_repaired(scanner, spec)
                _write(copy, kept)
                if dropped:
                    quarantine = quarantine or files.enter_context(
                        writing(destination.quarantine("records"), "group_size:1")
                    )
                    _write(quarantine, dropped)
                for row in (row for row in range(0, len(changes), 4) if changes[row] < 0):
                    changes[row + 2] = changes[row + 3] = -1
                destination.log_changes(changes)
        return ledger.scan(_tally(scanner))

    def read(self, shard: Shard, number: int, spec: ScanSpec) -> Record:
        ledger, scanner = Ledger(shard, spec), new_scanner(spec, packings=shard.packings)
        with ledger.until_stopped(), open_records(shard.path) as records:
            ledger.records = min(number, records.count)
            for (payload,) in _scanned(records, (number, number + 1), scanner, ledger, lambda size: None):
                return Record(shown_features(payload, shard.packings), _tally(scanner).findings)
        return no_such_record(shard, number, ledger)

    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        with suppress(Damage, Unread, MemoryError), open_records(shard.path, is_sampled=True) as records:
            is_spread = scan and records.count > places * count and not storage.is_url(shard.path)
            for first in [records.count * index // places for index in range(places)] if is_spread else [0]:
                for batch in records.batches(first, first + count * (1 if is_spread else places)):
                    if isinstance(batch, Damage):
                        break
                    for number, payload in enumerate(batch, first):
                        yield Sampled(number, sampled_features(payload, shard.packings))
                    first += len(batch)


def _scanned(records: Records, part: Part, scanner: Scanner, ledger: Ledger, on_read: OnRead) -> Iterator[List[bytes]]:
    if not part[0]:
        _require_examples(records)
    for batch in records.batches(*part, on_read):
        if isinstance(batch, Damage):
            ledger.add_damage(batch)
            continue
        if max(map(len, batch)) > framing.MAX_RECORD_BYTES:
            raise Unread.over("a record", framing.MAX_RECORD_BYTES)
        framed = scanner.frame(tuple(batch))
        scanner.scan(memoryview(framed), len(framed), ledger.records, 0)
        ledger.records += len(batch)
        yield batch


def _require_examples(records: Records) -> None:
    """The format holds any bytes, so other content is no fault."""
    batches = records.batches(0, _FIRST_RECORDS)
    first = [payload for batch in batches if not isinstance(batch, Damage) for payload in batch if payload]
    if first and not any(decode_example(payload, 1) for payload in first):
        raise Unread("holds records that are not tf.train.Example")


def _tally(scanner: Scanner) -> Tally:
    """An offset among the frames is no place in the file."""
    tally = scanner.tally()
    return tally._replace(findings=tuple(finding._replace(offset=None) for finding in tally.findings))


def _write(writer: Any, framed: bytes) -> None:
    start = 0
    while start < len(framed):
        end = start + int.from_bytes(framed[start : start + 8], "little") + framing.FRAME_BYTES
        writer.write(framed[start + framing.HEADER_BYTES : end - 4])
        start = end


VERBS = _Verbs()
