"""The part of a store that is always imported. NumPy and the readers wait until a file needs them."""

import importlib.util
import re
from abc import abstractmethod
from collections import defaultdict
from typing import Any, Dict, Iterator, NamedTuple, Optional, Sequence, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import signatures
from t2t_guard.auditor.formats.base import Claim, Destination, Format, OnRead, Part, Record, Sampled, Shard
from t2t_guard.auditor.formats.columnar.faults import INSTALL
from t2t_guard.auditor.formats.file_names import parse_name
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.results.files import Unchecked
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.schema import hints, roles

INTEGERS, FLOATS, TEXT, BINARY = "integers", "floats", "text", "binary"
_SHARD_NUMBER = re.compile(r"[-_.]?[0-9]{3,}")


class Details(NamedTuple):
    """What was learned from the folder."""

    fault: Optional[Fault] = None  # It stops all reading, as when the file is missing.
    index_file: Optional[str] = None  # The paths of sidecars.
    metadata: Optional[str] = None
    loss: Optional[str] = None
    dtype: Optional[str] = None  # From --dtype, as NumPy spells it.
    feature: str = "tokens"
    partner: Optional[str] = None  # Other files whose records may line up with its own.
    other_features: Tuple[Tuple[str, str], ...] = ()  # Each that has a file of its own, with that file's path.


class Field(NamedTuple):
    name: str
    holds: str  # INTEGERS, FLOATS, TEXT or BINARY.
    is_list: bool


class StoreFormat(Format):
    @abstractmethod
    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        """As `claim`, among files only."""

    @abstractmethod
    def verbs(self, shard: Shard) -> Any:
        """Imports and returns what does the work."""

    def claim(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return apart_from_namesakes(listing, list(self.choose(listing, files_among(listing, names))))

    def shard(self, listing: Listing, name: str, **fields: Any) -> Shard:
        shard = super().shard(listing, name, **{"details": Details(), **fields})
        parsed = parse_name(name, ())._replace(is_t2t=False)
        if parsed.total is None:
            family = _SHARD_NUMBER.sub("", parsed.dataset).strip("-_.") or "records"
            parsed = parsed._replace(dataset=family, split=family)
        return shard._replace(name=parsed)

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        return list(self.verbs(shard).split(shard, count))

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        return self.verbs(shard).scan(shard, part, spec, on_read)

    def join(self, parts: Iterator[Tuple[Part, FileScan]], spec: ScanSpec) -> Optional[FileScan]:
        """They line up, since a part that does not end where the next one starts gives no scan."""
        _, joined = next(parts)
        for _, scan in parts:
            joined = joined.followed_by(scan, spec.max_findings)
        return joined

    def read(self, shard: Shard, number: int, spec: ScanSpec) -> Record:
        return self.verbs(shard).read(shard, number, spec)

    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        return self.verbs(shard).sample(shard, scan, places, count)

    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        return self.verbs(shard).rewrite(shard, spec, destination, on_read)


def files_among(listing: Listing, names: Sequence[str]) -> Sequence[str]:
    files = (name for name in names if listing.entries[name].kind is not storage.Kind.FOLDER)
    return [name for name in files if not (name.startswith("._") and signatures.other_kind(listing.head(name)))]


def apart_from_namesakes(listing: Listing, claims: Sequence[Claim]) -> Iterator[Claim]:
    """`train.bin` and `train.parquet` are two datasets, not shards of one."""
    shards = [claim for claim in claims if isinstance(claim, Shard)]
    own = {storage.basename(path) for shard in shards for path in (shard.path, *shard.sidecars)}
    others: Dict[str, Set[str]] = defaultdict(set)
    for name in files_among(listing, [name for name in listing.entries if name not in own]) if shards else ():
        others[parse_name(name, ()).dataset].add(_extension(name))
    for claim in claims:
        if isinstance(claim, Shard):
            extension = _extension(storage.basename(claim.path))
            if others[claim.name.dataset] - {extension}:
                claim = claim._replace(name=claim.name._replace(dataset=f"{claim.name.dataset}.{extension}"))
        yield claim


def _extension(name: str) -> str:
    return re.sub(r"-?[0-9]+(-of-[0-9]+)?|(\.(gz|zstd?|incomplete))+$", "", name).partition(".")[2].rpartition(".")[2]


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def needs_reader(listing: Listing, name: str, what: str, package: str) -> Unchecked:
    return Unchecked(file=listing.path_of(name), reason=f"is {what}, which needs {package}: {INSTALL}")


def unreadable_by_name(listing: Listing, names: Sequence[str], pattern: str, what: str) -> Iterator[Claim]:
    for name in files_among(listing, names):
        if re.search(pattern, name):
            content = signatures.identify(listing.head(name)) if listing.head(name) else "empty"
            if name in listing.unreadable:
                yield Unchecked.unreadable(listing.path_of(name), listing.unreadable[name])
            else:
                yield Unchecked(file=listing.path_of(name), reason=f"is named like {what}, but is {content}")


def may_hold_tokens(listing: Listing, fields: Sequence[Field]) -> bool:
    """False for raw text and its annotations, logs, and tables of numbers."""
    if any(listing.is_asked_for(field.name) for field in fields):
        return True
    has_text = any(field.holds == TEXT for field in fields)
    for name, holds, is_list in fields:
        is_token = roles.role_of(name) == roles.TOKEN
        if holds == INTEGERS and is_list and (is_token or not has_text or not hints.is_annotation(name)):
            return True
        if hints.promises_ids(name) or (is_token and holds == BINARY):
            return True
        if holds == FLOATS and hints.promises_ids_or_words(name):
            return True
    return False
