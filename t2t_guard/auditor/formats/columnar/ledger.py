"""The account of one file apart from its records' ids: how many there are, its damage, and why reading stopped."""

from collections import Counter
from contextlib import contextmanager
from typing import Dict, Iterator, List, Mapping, Optional

from t2t_guard.auditor.checks.dtypes import narrow_dtypes
from t2t_guard.auditor.formats.base import Destination, Record, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.landmarks import Landmarks
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, RawFinding, Tally
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural

_NO_MEMORY = "needs more memory to decode than there is"


class Ledger:
    def __init__(self, shard: Shard, spec: ScanSpec, destination: Optional[Destination] = None) -> None:
        self.records, self.compression, self.has_stopped = 0, "none", False
        self.dtypes: Mapping[str, str] = {}
        self.landmarks = Landmarks.new()
        self.remarks: List[Fault] = []
        self.last_damage: Optional[RawFinding] = None
        self.unread: Optional[str] = None
        self._shard, self._spec, self._destination = shard, spec, destination
        self._damage: Dict[Fault, int] = Counter()
        self._findings: List[RawFinding] = []
        self._corrupt = self._lost_bytes = 0

    def add_damage(self, damage: Damage, is_final: bool = False) -> None:
        record = self.records if damage.records else None
        has_rest = is_final and self.compression == "none" and damage.offset is not None
        lost = max(0, self._shard.size - (damage.offset or 0)) if has_rest else 0
        if self._destination and damage.fault.kind == "bad_index":
            raise self._refusal(f"{damage.fault.message} Nothing tells which of the two is right")
        if self._destination:
            self._destination.log_unreadable(damage.fault.kind, record, damage.records)
        self.last_damage = RawFinding(damage.fault, record, damage.offset)
        if len(self._findings) < self._spec.max_findings:
            self._findings.append(self.last_damage)
        self._damage[damage.fault] += max(1, damage.records)
        self.records += damage.records
        self._corrupt += damage.records
        self._lost_bytes += lost

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            self.has_stopped = True
            self.add_damage(damage, is_final=True)
        except (Unread, MemoryError) as error:
            if self._destination:
                raise
            self.has_stopped, self.unread = True, str(error) if isinstance(error, Unread) else _NO_MEMORY

    @contextmanager
    def or_refused(self) -> Iterator[None]:
        """For a repair, which cannot copy what it cannot open."""
        try:
            yield
        except Damage as damage:
            raise self._refusal(f"{damage.fault.message} Restore the file, or leave it out with --exclude") from None
        except (Unread, MemoryError) as error:
            reason = str(error) if isinstance(error, Unread) else _NO_MEMORY
            raise AuditError(f"cannot repair: {self._shard.path} {reason}") from None

    def scan(self, tally: Tally) -> FileScan:
        return FileScan(
            self.records,
            tally._replace(findings=(*tally.findings, *self._findings)),
            dict(self._damage),
            self._corrupt,
            self.compression,
            end=self._shard.size,
            remarks=(*self.remarks, *narrow_dtypes(self.dtypes, tally.features, self._spec)),
            unread=self.unread,
            lost_bytes=self._lost_bytes,
            landmarks=self.landmarks,
        )

    def _refusal(self, reason: str) -> AuditError:
        return AuditError(f"cannot repair {self._shard.path}: {reason}")


def no_such_record(shard: Shard, number: int, ledger: Ledger) -> Record:
    """A record that is lost in damage is shown as that damage."""
    if ledger.unread:
        raise AuditError(f"cannot show record {number}: {shard.path} {ledger.unread}")
    if ledger.last_damage and (ledger.has_stopped or number < ledger.records):
        return Record({}, (ledger.last_damage,))
    raise AuditError(
        f"{shard.path} has no record {number}: it holds {plural(ledger.records, 'record')}, counted from 0"
    )
