"""What every kind of store must do. See "Adding a format" in docs/development.md."""

from abc import ABC, abstractmethod
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple, Union

from t2t_guard.auditor.formats.compiled import acyclic
from t2t_guard.auditor.formats.file_names import ShardName, parse_name
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.results.files import PassedOver, Unchecked
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, RawFinding

Part = Tuple[int, int]  # A range of a shard, in a unit that its format chooses.
OnRead = Callable[[int], None]  # Takes the number of bytes just read. It raises if the audit was cancelled.


MAX_SAMPLED_VALUES = 8192


class StatedVocabulary(NamedTuple):
    """A file of the store's own that gives the bound: a vocabulary, or one that states only this size."""

    path: str
    size: Optional[int] = None


class Shard(NamedTuple):
    path: str
    size: int
    name: ShardName
    format: str
    sidecars: Tuple[str, ...] = ()  # The paths of other files that belong to it.
    unit: str = "examples"  # Or whole "documents" or one "stream", which loaders cut; or collated "batches".
    vocabulary: Optional[StatedVocabulary] = None
    details: Any = None  # Its format's own. It must pickle.
    classes: Mapping[str, int] = {}  # How many each feature has, where the store says so.
    packings: Mapping[str, Any] = {}  # For each feature of an Example whose integers are stored as bytes.


Claim = Union[Shard, PassedOver, Unchecked]


class Sampled(NamedTuple):
    number: int
    features: Dict[str, List[Any]]  # Each cut to MAX_SAMPLED_VALUES.


class Record(NamedTuple):
    features: Dict[str, List[Any]]
    findings: Tuple[RawFinding, ...] = ()
    remark: Optional[str] = None


class Destination(ABC):
    """Takes the repaired copy of one shard, and all that is left out of it."""

    compression: str

    @abstractmethod
    def create(self, sidecar: Optional[str] = None) -> BinaryIO:
        """The copy of the shard, or of the sidecar with this path."""

    @abstractmethod
    def quarantine(self, content: str) -> BinaryIO:
        """The file for dropped `records`, or for `damaged` bytes."""

    @abstractmethod
    def log_changes(self, rows: Any) -> None:
        """An array of four numbers for each change; see checks/mend/batch.py. Unknown ones are -1."""

    @abstractmethod
    def log_damage(self, kind: str, record: Optional[int], offset: int, size: int) -> None: ...

    @abstractmethod
    def log_unreadable(self, kind: str, record: Optional[int], records: int) -> None:
        """For damage that cannot be cut out of its file, which is then quarantined whole."""


class Format(ABC):
    """A method that reads may raise OSError, which makes its file unchecked."""

    name: str
    causes: Mapping[str, str] = {}  # What the diagnosis blames a kind of bad record on, where not the usual.
    small_bytes = 0

    @abstractmethod
    def claim(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        """Chooses by content among `names`, which no format before it wanted. Some may be folders."""

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        """Chooses among those that no format recognised: files that should be its own, but are damaged."""
        return iter(())

    def shard(self, listing: Listing, name: str, **fields: Any) -> Shard:
        size = listing.entries[name].size if name in listing.entries else 0
        parsed = acyclic(parse_name(name, listing.problems))
        return acyclic(Shard(listing.path_of(name), size, parsed, self.name, **fields))

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        """About `count` parts that can be scanned at once. None at all, if the shard must be read whole."""
        return ()

    def spanning(self, first: Part, last: Part) -> Part:
        """One part in place of these two, and of all between them."""
        return first[0], last[1]

    @abstractmethod
    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        """A part counts its records from 0. It may give None, and the shard is then scanned whole."""

    def scan_small(self, shards: Sequence[Shard], spec: ScanSpec) -> Sequence[Optional[FileScan]]:
        """A shortcut for local files under `small_bytes`. Each for which it gives None is then scanned as usual."""
        return [None] * len(shards)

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
    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        """Up to `count` records from each of `places` spots, spread over the shard; of a stream, windows.

        It is quick, passes over damage in silence, and gives the same records however the shard was scanned.
        Before the scan, `scan` is None and the one spot is the start.
        """

    @abstractmethod
    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        """Writes the good and the mended records in the same format. Returns the scan of the source."""
