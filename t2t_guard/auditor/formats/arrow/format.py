"""Chooses Arrow and Parquet files. In a folder from Hugging Face's `save_to_disk`, `state.json` does."""

import importlib
import json
from typing import Any, Iterator, List, Mapping, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.arrow.messages import looks_like_arrow
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar import format as columnar
from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.file_names import LEFT_BY_DATASETS, ShardName
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.results.files import Why
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.auditor.results.report import PassedOver, Unchecked

_STATE, _SPLITS, _INFO = "state.json", "dataset_dict.json", "dataset_info.json"
_OLDEST_PYARROW = 15  # Older ones unpickle what a file's schema holds, or cannot verify Parquet's checksums.


class _PyarrowFormat(StoreFormat):
    what: str
    causes: Mapping[str, str] = {"wrong_kind": "not_integers"}

    def _judge(self, listing: Listing, shards: List[Shard]) -> Iterator[Claim]:
        """Siblings share the fate of the first that may hold tokens. One that is damaged may."""
        if not _has_pyarrow():
            package = f"pyarrow {_OLDEST_PYARROW} or later"
            return (columnar.needs_reader(listing, storage.basename(s.path), self.what, package) for s in shards)
        schemas = (self.verbs(shard).fields(shard) for shard in shards)
        is_unknown = True
        for fields in (fields for fields in schemas if fields is not None):
            is_unknown = False
            if columnar.may_hold_tokens(listing, fields):
                return iter(shards)
        reason = f"{self.what} with no column of ids"
        return iter(shards) if is_unknown else (PassedOver(shard.path, reason) for shard in shards)


class Parquet(_PyarrowFormat):
    name, what = "parquet", "a Parquet file"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(names):
            if family[0] in ("_metadata", "_common_metadata"):
                yield PassedOver(listing.path_of(family[0]), "an index cache of Parquet footers")
            elif any(listing.head(name).startswith((b"PAR1", b"PARE")) for name in family if name[-4:] != ".txt"):
                yield from self._judge(listing, [self.shard(listing, name) for name in family])

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return columnar.unreadable_by_name(listing, names, r"\.parquet$", self.what)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrow.parquet import VERBS

        return VERBS


class Arrow(_PyarrowFormat):
    name, what = "arrow", "an Arrow file"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        if _SPLITS in names:
            for split in _listed(listing, _SPLITS, "splits") or ():
                if split not in listing.entries:
                    yield self._listed_shard(listing, split, _SPLITS)
        arrows = [name for name in names if name.endswith(".arrow")]
        if _STATE in names and (_INFO in listing.entries or arrows):
            live = _listed(listing, _STATE, "_data_files")
            if live is not None:
                yield from self._saved_dataset(listing, arrows, live)
                return
            if _INFO in listing.entries:
                yield Unchecked(file=listing.path_of(_STATE), reason="does not list the dataset's shards, as it should")
        for family in families(names):
            if any(looks_like_arrow(listing.head(name)) for name in family):
                yield from self._judge(listing, [self.shard(listing, name) for name in family])

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return columnar.unreadable_by_name(listing, names, r"\.(arrow|feather)$", self.what)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrow.ipc import VERBS

        return VERBS

    def _saved_dataset(self, listing: Listing, arrows: List[str], live: List[str]) -> Iterator[Claim]:
        for name in sorted(set(arrows) - set(live)):
            what = "a cache" if name.startswith("cache-") else "an old shard"
            yield PassedOver(
                listing.path_of(name), f"{LEFT_BY_DATASETS}: {what}, which {_STATE} does not list", Why.CACHE
            )
        chosen = set(arrows)
        wanted = [name for name in dict.fromkeys(live) if name in chosen or name not in listing.entries]
        yield from self._judge(listing, [self._listed_shard(listing, name, _STATE) for name in wanted])

    def _listed_shard(self, listing: Listing, name: str, lister: str) -> Shard:
        gone = Fault("missing_shard", f"This is gone, but {lister} lists it.", "index_mismatch", ERROR)
        shard = self.shard(listing, name, details=Details(None if name in listing.entries else gone))
        return shard._replace(name=ShardName(shard.name.dataset, shard.name.split))  # The list outranks the numbers.


def _listed(listing: Listing, name: str, key: str) -> Optional[List[str]]:
    """None unless the file holds such a list, of names within its own folder."""
    try:
        items = json.loads(storage.read_bytes(listing.path_of(name), MAX_METADATA_BYTES))[key]
        names = [item["filename"] if key == "_data_files" else item for item in items]
        is_plain = all(one.strip(".") and one.isprintable() and not set(one) & set("/\\") for one in names)
    except (AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError):
        return None
    return names if is_plain and type(items) is list else None


def _has_pyarrow() -> bool:
    try:
        return int(importlib.import_module("pyarrow").__version__.split(".")[0]) >= _OLDEST_PYARROW
    except ImportError:
        return False
