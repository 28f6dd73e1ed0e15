"""Chooses Arrow and Parquet files. In a folder from Hugging Face's `save_to_disk`, `state.json` does."""

import importlib
import re
from typing import Any, Iterator, List, Mapping, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import signatures, stated
from t2t_guard.auditor.formats.arrow.messages import looks_like_arrow
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar import format as columnar
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.file_names import ShardName
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.auditor.results.kinds import ERROR, Fault

_STATE, _SPLITS, _INFO = "state.json", "dataset_dict.json", "dataset_info.json"
_KEYS_OF_STATE = {
    *("_data_files", "_fingerprint", "_format_columns", "_format_kwargs", "_format_type", "_output_all_columns"),
    "_split",
}
_SAVED_SHARD = re.compile(r"data-[0-9]{5}-of-[0-9]{5}\.arrow")
_OLDEST_PYARROW = 15  # Older ones unpickle what a file's schema holds, or cannot verify Parquet's checksums.


class _PyarrowFormat(StoreFormat):
    what: str
    causes: Mapping[str, str] = {"wrong_kind": "not_integers"}

    def _judge(self, listing: Listing, shards: List[Shard]) -> Iterator[Claim]:
        """Siblings share the fate of the first that may hold tokens. One that is damaged may."""
        if not _has_pyarrow():
            package = f"pyarrow {_OLDEST_PYARROW} or later"
            return (columnar.needs_reader(listing, storage.basename(s.path), self.what, package) for s in shards)
        is_unknown = True
        for schema in (self.verbs(shard).schema(shard) for shard in shards):
            if schema and columnar.may_hold_tokens(listing, schema[0]):
                classes = stated.classes_of_datasets(stated.json_beside(listing, _INFO)) or schema[1]
                return (shard._replace(classes=classes) for shard in shards)
            is_unknown &= not schema
        reason = f"{self.what} with no column of ids"
        return iter(shards) if is_unknown else (PassedOver(shard.path, reason) for shard in shards)


class Parquet(_PyarrowFormat):
    name, what = "parquet", "a Parquet file"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(names):
            if family[0] in ("_metadata", "_common_metadata"):
                yield PassedOver(listing.path_of(family[0]), "an index cache of Parquet footers", Why.CACHE)
            elif any(_begins_as_parquet(listing.head(name)) for name in family):
                yield from self._judge(listing, [self.shard(listing, name) for name in family])

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return columnar.unreadable_by_name(listing, names, r"\.parquet$", self.what)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrow.parquet import VERBS

        return VERBS


class Arrow(_PyarrowFormat):
    name, what = "arrow", "an Arrow file"

    def claim(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        splits = _listed(listing, _SPLITS, "splits") if _SPLITS in names else []
        if splits is None:
            yield Unchecked(file=listing.path_of(_SPLITS), reason="does not list the dataset's splits, as it should")
        for split in splits or ():
            if split not in listing.entries:
                yield self._gone(listing, split, f"{_SPLITS} lists it")
            elif split in names and not _shows_saved_dataset(listing.path_of(split)):
                yield self._gone(listing, f"{split}/{_STATE}", f"{_SPLITS} lists its folder")
        yield from super().claim(listing, names)

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        arrows = [name for name in names if name.endswith(".arrow")]
        if _STATE in names and (_INFO in listing.entries or arrows or _listed(listing, _STATE, "_data_files")):
            live = _listed(listing, _STATE, "_data_files")
            if live is not None:
                yield from self._saved_dataset(listing, arrows, live)
                return
            if _INFO in listing.entries:
                yield Unchecked(file=listing.path_of(_STATE), reason="does not list the dataset's shards, as it should")
        elif _INFO in names and _STATE not in listing.entries and any(map(_SAVED_SHARD.fullmatch, names)):
            yield self._gone(listing, _STATE, "load_from_disk needs it")
        for family in families(names):
            if any(looks_like_arrow(listing.head(name)) for name in family):
                yield from self._judge(listing, [self.shard(listing, name) for name in family])

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return columnar.unreadable_by_name(listing, names, r"\.(arrow|feather)$", self.what)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrow.ipc import VERBS

        return VERBS

    def _saved_dataset(self, listing: Listing, arrows: List[str], live: List[str]) -> Iterator[Claim]:
        info, chosen = stated.json_beside(listing, _INFO), set(arrows)
        details = Details(metadata=listing.path_of(_INFO) if isinstance(info, dict) else None)
        shards = [
            _as_listed(self.shard(listing, name, details=details))
            if name in listing.entries
            else self._gone(listing, name, f"{_STATE} lists it")
            for name in dict.fromkeys(live)
            if name in chosen or name not in listing.entries
        ]
        claims = list(self._judge(listing, shards))
        is_raw = all(isinstance(claim, PassedOver) for claim in claims)
        yield from claims
        for name in sorted(chosen - set(live)):
            what = "a cache" if name.startswith("cache-") else "an old shard"
            reason = f"left by Hugging Face's datasets: {what}, which {_STATE} does not list"
            if is_raw and isinstance(next(self._judge(listing, [self.shard(listing, name)])), Shard):
                reason += ". It may hold ids, unlike the dataset: name it to audit it"
            yield PassedOver(listing.path_of(name), reason, Why.CACHE)
        if not is_raw and _INFO not in listing.entries:
            yield self._gone(listing, _INFO, "load_from_disk needs it")
        elif not is_raw and not details.metadata:
            yield Unchecked(file=listing.path_of(_INFO), reason="is not a JSON object, so load_from_disk fails")

    def _gone(self, listing: Listing, name: str, but: str) -> Shard:
        fault = Fault("missing_shard", f"This is gone, but {but}.", "index_mismatch", ERROR)
        return _as_listed(self.shard(listing, name, details=Details(fault)))


def _as_listed(shard: Shard) -> Shard:
    """The list outranks the numbers in its name."""
    return shard._replace(name=ShardName(shard.name.dataset, shard.name.split))


def _begins_as_parquet(head: bytes) -> bool:
    return head.startswith((b"PAR1", b"PARE")) and not signatures.is_text(head)


def _shows_saved_dataset(folder: str) -> bool:
    """Whether it holds enough that its own search will find what is gone, or say that it cannot."""
    try:
        names = {entry.name for entry in storage.list_folder(folder)}
    except OSError:
        return True
    return _STATE in names or (_INFO in names and any(map(_SAVED_SHARD.fullmatch, names)))


def _listed(listing: Listing, name: str, key: str) -> Optional[List[str]]:
    """None unless the file holds such a list, of names within its own folder."""
    content: Any = stated.json_beside(listing, name)
    try:
        items = content[key]
        names = [item["filename"] if key == "_data_files" else item for item in items]
        is_plain = all(one.strip(".") and one.isprintable() and not set(one) & set("/\\") for one in names)
    except (AttributeError, KeyError, TypeError):
        return None
    is_misspelled = key in _KEYS_OF_STATE and _KEYS_OF_STATE - set(content) and set(content) - _KEYS_OF_STATE
    return names if is_plain and type(items) is list and not is_misspelled else None


def _has_pyarrow() -> bool:
    try:
        return int(importlib.import_module("pyarrow").__version__.split(".")[0]) >= _OLDEST_PYARROW
    except ImportError:
        return False
