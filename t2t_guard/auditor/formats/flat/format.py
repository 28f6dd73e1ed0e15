"""Chooses flat files of ids. Their width comes from a header, a sidecar or --dtype, and is never guessed."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.base import Claim, Part, Shard, StatedVocabulary
from t2t_guard.auditor.formats.columnar import format as columnar
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.flat import layout as layouts
from t2t_guard.auditor.formats.flat.sidecars import vocab_size_in_pickle
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.formats.unread_stores import unread_store
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.formatting import flag
from t2t_guard.schema import hints, roles

_META = "meta.pkl"
_BARE_EXTENSION = re.compile(r"\.(bin|npy|ds|dat|tok(ens)?|ids|u(int)?(16|32))$")
_PICKLE = re.compile(rb"\x80\x02[\x8a}\]c(]|\x80\x03[}\]c(]|\x80[\x04\x05]\x95")
_FEATURE_IN_NAME = re.compile(
    r"(^|[-_.])(?P<name>labels?|label_ids|token_type_ids|segment_ids|position_ids|input_ids|tokens)(?=$|[-_.])"
)


class _FlatFormat(StoreFormat):
    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.flat import documents, rows, stream

        return {"stream": stream, "documents": documents, "examples": rows}[shard.unit].VERBS

    def spanning(self, first: Any, last: Any) -> Any:
        from t2t_guard.auditor.formats.flat import stream

        return first._replace(stop=last.stop) if isinstance(first, stream.Stretch) else super().spanning(first, last)

    def join(self, parts: Iterator[Tuple[Part, FileScan]], spec: ScanSpec) -> Optional[FileScan]:
        from t2t_guard.auditor.formats.flat import stream

        scans = list(parts)
        joined = super().join(iter(scans), spec)
        return stream.as_one_record(joined, spec) if joined and isinstance(scans[0][0], stream.Stretch) else joined


class Npy(_FlatFormat):
    name = "npy"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        arrays = [name for name in names if listing.head(name).startswith(layouts.NPY_MAGIC)]
        by_rows: Dict[int, List[str]] = defaultdict(list)
        for name in (name for name in listing.entries if arrays and name.endswith(".npy")):
            layout = _npy_layout(listing, name)
            by_rows[layout.shape[0] if layout and layout.shape else -1].append(name)
        for name in arrays:
            layout, path = _npy_layout(listing, name), listing.path_of(name)
            reason = _why_no_ids(name, layout, listing.picks_one)
            if reason:
                yield PassedOver(path, reason, Why.CACHE if re.search(file_names.INDEX_CACHE, name) else Why.NO_IDS)
            elif layout and not layout.holds_integers:
                what = "pickled objects, which are never loaded" if "O" in layout.dtype else "records of several fields"
                yield Unchecked(file=path, reason=f"is a NumPy array of {what}")
            else:
                shape = (layout and layout.shape) or (0,)
                others = (other for other in by_rows[shape[0]] if len(families([name, other])) > 1)
                yield self._array(listing, name, len(shape), next(others, None))

    def _array(self, listing: Listing, name: str, dimensions: int, partner: Optional[str]) -> Shard:
        """Labels, types and positions are known by the file's name, and join the dataset of their ids."""
        found = _FEATURE_IN_NAME.search(name)
        feature = found["name"] if found and roles.role_of(found["name"]) != roles.TOKEN else "tokens"
        unit = "examples" if dimensions > 1 else "stream"
        shard = self.shard(listing, name, unit=unit, details=Details(feature=feature, partner=partner))
        dataset = _FEATURE_IN_NAME.sub("", shard.name.dataset).strip("-_.") or "tokens"
        return shard._replace(name=shard.name._replace(dataset=dataset))


def _npy_layout(listing: Listing, name: str) -> Optional[layouts.Layout]:
    with suppress(Damage, Unread):
        return layouts.npy_layout(listing.head(name)) if listing.head(name).startswith(layouts.NPY_MAGIC) else None
    return None


def _why_no_ids(name: str, layout: Optional[layouts.Layout], is_asked_for: bool) -> Optional[str]:
    stem = re.sub(r"([-_.]?[0-9]+|[-_.](train|val|valid|dev|test))*\.npy$", "", name)
    if not is_asked_for and re.search(file_names.INDEX_CACHE, name):
        return "an index cache"
    if layout and not (layout.holds_integers or "O" in layout.dtype or layout.dtype == "records"):
        return "an array that holds no integers"
    if layout and layout.holds_integers and (not layout.shape or (layout.width == 1 and len(layout.shape) > 2)):
        return "an array of images, by its shape" if layout.shape else "a single number"
    is_annotation = (hints.is_annotation(stem)) and not _FEATURE_IN_NAME.search(stem)
    return "an array of masks, lengths or the like, by its name" if is_annotation and not is_asked_for else None


class Flat(_FlatFormat):
    name = "flat"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        dtype = listing.options.dtype and layouts.spelled(listing.options.dtype)
        for name in names:
            index, metadata, loss, rows = (
                listing.path_of(one) if one in listing.entries else None
                for one in (f"{name}.index", f"{name}.metadata", f"{name}.loss", f"{name[:-4]}.csv.gz")
            )
            if name.endswith(".ds") and (index or metadata):
                sidecars = tuple(filter(None, (index, metadata, loss)))
                details = Details(None, index, metadata, loss, dtype)
                yield self.shard(
                    listing, name, sidecars=sidecars, unit="documents" if index else "stream", details=details
                )
            elif name.endswith(".npy") and rows and not signatures.known_format(listing.head(name)):
                yield self.shard(
                    listing, name, sidecars=(rows,), unit="stream", details=Details(index_file=rows, dtype=dtype)
                )
            elif layouts.is_llmc(listing.head(name)):
                yield self.shard(listing, name, unit="stream")

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        bare = [name for name in columnar.files_among(listing, names) if _may_be_bare_ids(listing, name)]
        size = vocab_size_in_pickle(listing.path_of(_META)) if bare and _META in listing.entries else None
        vocabulary = StatedVocabulary(listing.path_of(_META), size) if size else None
        claims: List[Claim] = []
        for name in bare:
            if "mask" in name:
                claims.append(PassedOver(listing.path_of(name), "a mask, by its name"))
            elif listing.options.dtype:
                details = Details(dtype=layouts.spelled(listing.options.dtype))
                claims.append(self.shard(listing, name, unit="stream", vocabulary=vocabulary, details=details))
            else:
                likely = layouts.likely_dtype(listing.head(name))
                reason = "may hold bare ids, but does not record their width" + f"; they look like {likely}" * bool(
                    likely
                )
                claims.append(
                    Unchecked(file=listing.path_of(name), reason=reason, flag=flag("dtype", likely or "NAME"))
                )
        return columnar.apart_from_namesakes(listing, claims)


def _may_be_bare_ids(listing: Listing, name: str) -> bool:
    is_asked_for = listing.is_picked and listing.options.dtype is not None and not file_names.is_companion(name)
    if not (_BARE_EXTENSION.search(name) or is_asked_for) or file_names.is_named_like_weights(name):
        return False
    head, is_of_bytes = listing.head(name), listing.options.dtype in ("uint8", "int8")
    if (
        name in listing.unreadable
        or signatures.known_format(head)
        or _PICKLE.match(head)
        or file_names.is_sidecar(name)
    ):
        return False
    if unread_store(listing, name) or re.search(file_names.INDEX_CACHE, name):
        return False
    if signatures.is_text(head) and not (name.endswith((".bin", ".npy")) and (is_of_bytes or not head)):
        return False
    is_named_so = name.endswith((".npy", ".ds")) or file_names.is_named_like_data(name)
    return is_asked_for or is_named_so or layouts.likely_dtype(head) is not None
