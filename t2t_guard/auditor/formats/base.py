"""What every kind of store must do. See "Adding a format" in docs/development.md."""

from abc import ABC, abstractmethod
from typing import Any, BinaryIO, Callable, Collection, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.file_names import ShardName
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, RawFinding
from t2t_guard.storage import Entry

Part = Tuple[int, int]  # A range of a shard, in a unit that its format chooses.
OnRead = Callable[[int], None]  # Takes the number of bytes just read. It raises if the audit was cancelled.


class Shard(NamedTuple):
    path: str
    size: int
    name: ShardName
    format: str


class Record(NamedTuple):
    features: Dict[str, List[Any]]
    findings: Tuple[RawFinding, ...] = ()


class Destination(ABC):
    """Takes the repaired copy of one shard, and all that is left out of it."""

    compression: str

    @abstractmethod
    def create(self) -> BinaryIO: ...

    @abstractmethod
    def quarantine(self, content: str) -> BinaryIO:
        """The file for dropped `records`, or for `damaged` bytes."""

    @abstractmethod
    def log_changes(self, rows: Sequence[int]) -> None:
        """Four numbers for each change; see checks/mend.py."""

    @abstractmethod
    def log_damage(self, kind: str, record: Optional[int], offset: int, size: int) -> None: ...


class Format(ABC):
    """A method that reads may raise OSError, which makes its file unchecked."""

    name: str

    @abstractmethod
    def claims(self, folder: str, entry: Entry, problems: Collection[str]) -> bool:
        """Whether this file, found in a directory, is a shard."""

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        """About `count` parts that can be scanned at once. None at all, if the shard must be read whole."""
        return ()

    @abstractmethod
    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        """A part counts its records from 0. It may give None, and the shard is then scanned whole."""

    def join(self, parts: Iterator[Tuple[Part, FileScan]], spec: ScanSpec) -> Optional[FileScan]:
        """The scan of a shard from those of its parts, in order. None if they do not line up."""
        _, joined = next(parts)
        for (_, stop), scan in parts:
            if scan.start == joined.end:
                joined = joined.followed_by(scan, spec.max_findings)
            elif scan.records or joined.end < stop:  # Otherwise the part lies inside one long record.
                return None
        return joined

    @abstractmethod
    def read(self, shard: Shard, number: int, spec: ScanSpec) -> Record:
        """Raises AuditError if there is no such record."""

    @abstractmethod
    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        """Writes the good and the mended records in the same format. Returns the scan of the source."""
