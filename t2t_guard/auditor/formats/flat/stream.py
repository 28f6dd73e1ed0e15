"""Ids without the ends of records. The whole file is one record, and a position counts ids from its start."""

import shutil
import struct
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Dict, Iterator, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.batches import first_of_each_kind
from t2t_guard.auditor.checks.columns import BadIds, Column, find_bad_ids
from t2t_guard.auditor.checks.mend.batch import MAPPED_TO_UNKNOWN, change_code
from t2t_guard.auditor.checks.mend.edits import Edit
from t2t_guard.auditor.checks.totals import FeatureTotals, histogram_of
from t2t_guard.auditor.formats.base import Destination, OnRead, Part, Record, Sampled, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, cut, trailing
from t2t_guard.auditor.formats.columnar.ledger import Ledger, no_such_record
from t2t_guard.auditor.formats.columnar.reader import Window, even_parts
from t2t_guard.auditor.formats.columnar.skimming import SKIM_BYTES, ColumnScanner
from t2t_guard.auditor.formats.flat import layout as layouts
from t2t_guard.auditor.formats.flat.array import Array
from t2t_guard.auditor.formats.flat.sidecars import ids_listed_by_dolma, read_metadata
from t2t_guard.auditor.formats.flat.widths import dtype_from_count, wrong_width
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec
from t2t_guard.auditor.results.tally import FileScan, RawFinding, Tally
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural

BLOCK_BYTES = 2**22  # Parts begin at multiples of it, so that every split gives the same blocks.
_MARGIN = 4096  # Ids read on both sides of a block with bad ones, to see what surrounds them.
_SKIMMED_IDS = 2**14  # The scanner wants rows.
_SHOWN, _SAMPLED = 256, 512
_END = 2**62


class Stretch(NamedTuple):
    """A part, in ids."""

    start: int
    stop: int
    width: int


class _Stream:
    def __init__(self, shard: Shard, stream: BinaryIO, on_read: OnRead, width: int = 0) -> None:
        """`width` spares a part the reading of a long sidecar."""
        self.feature, self.size = shard.details.feature, stream.seek(0, 2)
        stream.seek(0)
        self.head = stream.read(layouts.HEAD_BYTES)
        self.layout = _layout(shard, self.head, self.size, width)
        self.dtype = np.dtype(self.layout.dtype)
        self.count = min(self.layout.size, (self.size - self.layout.start) // self.layout.width)
        self.raw, self.on_read = stream, on_read
        self._window, self._margins = Window(stream, on_read), Window(stream)

    def ids(self, start: int, stop: int, is_block: bool = False) -> Any:
        """A block counts as progress, and stays valid while other ids are read."""
        at = self.layout.start + start * self.layout.width
        return (self._window if is_block else self._margins).array(at, self.dtype, min(stop, self.count) - start)

    def check_end(self) -> None:
        end = self.layout.start + self.count * self.layout.width
        if self.count < self.layout.size:
            raise cut(f"The file ends after {self.count:,} of the {plural(self.layout.size, 'id')} in its header.", end)
        if self.layout.start and end < self.size:
            raise trailing(f"The last id is followed by {plural(self.size - end, 'byte')}.", end)
        if end < self.size:
            raise cut(f"The file ends {plural(self.size - end, 'byte')} into an id of {self.dtype.name}.", end)


def _layout(shard: Shard, head: bytes, size: int, width: int) -> Array:
    details, dtype = shard.details, shard.details.dtype
    if layouts.is_npy(head):
        return layouts.npy_layout(head)
    if layouts.is_llmc(head):
        return layouts.llmc_layout(head)
    if details.metadata:
        metadata = read_metadata(details.metadata)
        stated = f"<u{metadata.width}" if metadata.width else dtype
        dtype = dtype_from_count(size, metadata.ids, stated, details.metadata)
    elif details.index_file:
        count = size // width if width else ids_listed_by_dolma(details.index_file, size)
        dtype = dtype_from_count(size, count, dtype, details.index_file)
    return Array(dtype, (size // np.dtype(dtype).itemsize,))


class _Verbs:
    """The verbs of a Format."""

    @contextmanager
    def _open(self, shard: Shard, on_read: OnRead = lambda size: None, width: int = 0) -> Iterator[_Stream]:
        if shard.details.fault:
            raise Damage(shard.details.fault)
        with storage.open_file(shard.path) as raw:
            yield _Stream(shard, raw, on_read, width)

    def split(self, shard: Shard, count: int) -> Sequence[Any]:
        with suppress(Damage, Unread), self._open(shard) as stream:
            width = stream.layout.width
            step = BLOCK_BYTES // width
            return [Stretch(a * step, b * step, width) for a, b in even_parts(-(-stream.count // step), count)]
        return ()

    def scan(self, shard: Shard, part: Any, spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        ledger, check = Ledger(shard, spec), _Check(shard, spec, may_skim=not (spec.histograms or spec.finder))
        with ledger.until_stopped(), self._open(shard, on_read, part.width if part else 0) as stream:
            for start, ids, _ in check.blocks(stream, part or (0, _END), ledger):
                if spec.finder:
                    spec.finder.add_columns(start, 1, {stream.feature: Column(ids, np.array([0, len(ids)]))})
        return None if part and ledger.has_stopped else as_one_record(ledger.scan(check.tally()), spec)

    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        ledger, check = Ledger(shard, spec, destination), _Check(shard, spec)
        rule = spec.rule_for(shard.details.feature)
        with ledger.or_refused(), self._open(shard, on_read) as stream:
            copy = destination.create()
            copy.write(_header(stream))
            with ledger.until_stopped():
                for start, ids, bad in check.blocks(stream, (0, _END), ledger):
                    if ledger.remarks:
                        raise AuditError(f"cannot repair {shard.path}: {ledger.remarks[0].message}")
                    if bad and rule and spec.unknown_id is not None:
                        ids = Edit(bad.places, np.array([spec.unknown_id])).filled(ids)
                        what = change_code(spec.rules.index(rule), MAPPED_TO_UNKNOWN)
                        destination.log_changes([what, 0, start + int(bad.places[0]), len(bad.places)])
                    copy.write(ids.data)
        for path in filter(None, (shard.details.index_file, shard.details.metadata, shard.details.loss)):
            with storage.open_file(path) as sidecar:
                shutil.copyfileobj(sidecar, destination.create(path))
        return as_one_record(ledger.scan(check.tally()), spec)

    def read(self, shard: Shard, number: int, spec: ScanSpec) -> Record:
        ledger, check = Ledger(shard, spec), _Check(shard, spec)
        with ledger.until_stopped(), self._open(shard) as stream:
            ledger.records = min(1, stream.count)
            if number < ledger.records:
                with suppress(Damage):
                    any(bad for _, _, bad in check.blocks(stream, (0, _END), ledger))
                findings = check.tally().findings
                start = max(0, findings[0].position - _SHOWN // 2) if findings else 0
                ids = stream.ids(start, start + _SHOWN).tolist()
                remark = f"These are ids {start:,} to {start + len(ids) - 1:,} of a stream of {stream.count:,}."
                return Record({stream.feature: ids}, findings, remark if len(ids) < stream.count else None)
        return no_such_record(shard, number, ledger)

    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        ids = sum(stats.ids for stats in scan.tally.features.values()) if scan and not scan.damage else 0
        width = shard.size // ids if ids else 0
        with suppress(Damage, Unread), self._open(shard, width=width) as stream:
            windows = -(-stream.count // _SAMPLED)
            for start, _ in even_parts(windows, places * count):
                yield Sampled(0, {stream.feature: stream.ids(start * _SAMPLED, (start + 1) * _SAMPLED).tolist()})


class _Check:
    def __init__(self, shard: Shard, spec: ScanSpec, may_skim: bool = False) -> None:
        name = shard.details.feature
        ranges = tuple(ScanRule(rule.name, rule.bound, rule.allowed, rule.role) for rule in spec.rules)  # No signs.
        self._scanner = ColumnScanner.of(ScanSpec(ranges)) if may_skim else None
        self._feature = FeatureTotals(name, spec)
        self._findings: Dict[str, RawFinding] = {}  # The first of each kind.

    def blocks(self, stream: _Stream, part: Part, ledger: Ledger) -> Iterator[Tuple[int, Any, Optional[BadIds]]]:
        """Each block's position, ids and bad ids. Blocks that the C finds good are only counted."""
        feature, step = self._feature, BLOCK_BYTES // stream.layout.width
        ledger.records, ledger.dtypes = min(1, stream.count), {feature.name: stream.dtype.name}
        if not part[0] and not stream.layout.start and feature.rule:
            ledger.remarks += wrong_width(stream.ids(0, 2**15), feature.rule.bound)
        start, stop = part[0], min(part[1], stream.count)
        while start < stop:
            end = min(stop, start + SKIM_BYTES // BLOCK_BYTES * step)
            start += self._skim(self._scanner, stream, start, end, step) if self._scanner else 0
            if start == end:
                continue
            ids = stream.ids(start, start + step, is_block=True)
            feature.count(1, len(ids), len(ids), len(ids))
            within = feature.check_range(ids)
            bad = self._bad_ids(stream, start, within.start, min(within.stop, len(ids))) if within else None
            feature.add_to_histograms(ids[:: feature.sample_step], bad)
            yield start, ids, bad
            start += step
        if part[1] >= stream.count:
            stream.check_end()

    def _skim(self, scanner: ColumnScanner, stream: _Stream, start: int, stop: int, step: int) -> int:
        """How many ids from `start` on are good, in whole blocks. The scanner keeps their range."""
        offsets = np.append(np.arange(start, stop, _SKIMMED_IDS), stop)
        end = int(
            offsets[scanner.count_rows(0, stream.feature, stream.dtype, stream.raw, stream.layout.start, offsets)]
        )
        good = stop - start if end == stop else (end - start) // step * step
        if good:
            self._feature.count(1, good, good, good)
            stream.on_read(good * stream.layout.width)
        return good

    def _bad_ids(self, stream: _Stream, block: int, start: int, stop: int) -> Optional[BadIds]:
        """Finds and counts those from `start` to `stop`, which count from the block's position, as the result does."""
        begin, rule = max(0, block + start - _MARGIN), self._feature.rule
        wider, shift = stream.ids(begin, block + stop + _MARGIN), block - begin
        column = Column(wider, np.array([0, len(wider)]))
        bad = find_bad_ids(column, rule) if rule else None
        own = slice(*bad.places.searchsorted([shift + start, shift + stop])) if bad else slice(0, 0)
        if not bad or own.start == own.stop:
            return None
        bad = BadIds._make(array[own] for array in bad)
        self._feature.add_evidence(bad)
        for one in first_of_each_kind(column, bad, 0):
            one = one._replace(position=begin + one.position, context_start=begin + one.context_start)
            self._findings.setdefault(one.fault.kind, one._replace(record=0, feature=stream.feature))
        return bad._replace(places=bad.places - shift)

    def tally(self) -> Tally:
        for seen in self._scanner.tally().features.values() if self._scanner else ():
            self._feature.widen(seen.low, seen.high, seen.low_non_negative)
        features = {self._feature.name: self._feature.stats()} if self._feature.ids else {}
        return Tally(dict.fromkeys(self._findings, 1), 0, features, tuple(self._findings.values()))


def as_one_record(scan: FileScan, spec: ScanSpec) -> FileScan:
    """Blocks and parts are counted as if each were a record."""
    features = {}
    for name, stats in scan.tally.features.items():
        features[name] = stats._replace(
            records=1,
            min_length=stats.ids,
            max_length=stats.ids,
            evidence={group: seen._replace(records=1) for group, seen in stats.evidence.items()},
            histograms=stats.histograms and stats.histograms._replace(lengths=histogram_of(np.array([stats.ids]))),
        )
    first: Dict[Any, RawFinding] = {}
    for finding in scan.tally.findings:
        first.setdefault(finding.fault, finding if finding.record is None else finding._replace(record=0))
    counts = dict.fromkeys(scan.tally.counts, 1)
    tally = Tally(counts, min(1, len(counts)), features, tuple(first.values())[: spec.max_findings])
    return scan._replace(records=min(1, scan.records), tally=tally)


def _header(stream: _Stream) -> bytes:
    """The old one, with the count of the ids that are there."""
    header = stream.head[: stream.layout.start]
    if stream.layout.size == stream.count:
        return header
    if layouts.is_llmc(header):
        return header[:8] + struct.pack("<I", stream.count) + header[12:]
    return layouts.npy_header(stream.layout.dtype, (stream.count,))


VERBS = _Verbs()
