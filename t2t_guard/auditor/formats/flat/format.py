"""Chooses flat files of ids. Their width comes from a header, a sidecar or --dtype, and is never guessed."""

import re
from contextlib import suppress
from typing import Any, Iterator, List, Optional, Sequence, Tuple

from t2t_guard.auditor.formats import file_names, numbers, signatures
from t2t_guard.auditor.formats.base import Claim, Part, Shard, StatedVocabulary
from t2t_guard.auditor.formats.columnar import format as columnar
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.feature_names import FEATURE, feature_of, subject_of
from t2t_guard.auditor.formats.flat import layout as layouts
from t2t_guard.auditor.formats.flat.sidecars import vocab_size_in_pickle
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.formats.unread_stores import is_indexed_shard
from t2t_guard.auditor.results.files import PassedOver, Unchecked
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.errors import AuditError
from t2t_guard.formatting import flag
from t2t_guard.schema import hints, roles
from t2t_guard.vocab import read_vocabulary

_META = "meta.pkl"
_BARE_EXTENSION = re.compile(r"\.(bin|npy|ds|dat|tok(ens)?|ids|u(int)?(16|32))$")
_DATATROVE_SIDECAR = re.compile(r"(.*\.ds)\.(index|metadata|loss)", re.S)
_DOLMA_ROW = re.compile(rb"0,[0-9]+,.*,.*,[0-9]+\r?\n")
_MASK_BYTES = 2**20  # So much of a file must hold only zeros and ones.


class StreamFormat(StoreFormat):
    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.flat import documents, stream

        return stream.VERBS if shard.unit == "stream" else documents.VERBS

    def spanning(self, first: Any, last: Any) -> Any:
        from t2t_guard.auditor.formats.flat import stream

        return first._replace(stop=last.stop) if isinstance(first, stream.Stretch) else super().spanning(first, last)

    def join(self, parts: Iterator[Tuple[Part, FileScan]], spec: ScanSpec) -> Optional[FileScan]:
        from t2t_guard.auditor.formats.flat import stream

        scans = list(parts)
        joined = super().join(iter(scans), spec)
        return stream.as_one_record(joined, spec) if joined and isinstance(scans[0][0], stream.Stretch) else joined


class Flat(StreamFormat):
    name = "flat"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        dtype = listing.options.dtype and layouts.spelled(listing.options.dtype)
        for name in dict.fromkeys(_gone_beside(listing, name) or name for name in names):
            index, metadata, loss, rows = (
                listing.path_of(one) if one in listing.entries else None
                for one in (f"{name}.index", f"{name}.metadata", f"{name}.loss", f"{name[:-4]}.csv.gz")
            )
            sidecars = tuple(filter(None, (index, metadata, loss) if name.endswith(".ds") else (rows,)))
            if name not in listing.entries:
                fault = Fault("missing_shard", "This is gone, but its sidecars are not.", "index_mismatch", ERROR)
                yield self.shard(listing, name, sidecars=sidecars, unit="stream", details=Details(fault))
            elif name.endswith(".ds") and (index or metadata):
                details = Details(None, index, metadata, loss, dtype)
                yield self.shard(
                    listing, name, sidecars=sidecars, unit="documents" if index else "stream", details=details
                )
            elif name.endswith(".npy") and rows and not signatures.known_format(listing.head(name)):
                details = Details(index_file=rows, dtype=dtype)
                yield self.shard(listing, name, sidecars=sidecars, unit="stream", details=details)
            elif layouts.is_llmc(listing.head(name)):
                yield self.shard(listing, name, unit="stream")

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        bare = [name for name in columnar.files_among(listing, names) if _may_be_bare_ids(listing, name)]
        size = vocab_size_in_pickle(listing.path_of(_META)) if bare and _META in listing.entries else None
        vocabulary = StatedVocabulary(listing.path_of(_META), size) if size else None
        bound = (_flagged_bound(listing) or size) if bare and not listing.options.dtype else None
        claims: List[Claim] = []
        for name in bare:
            what = None if listing.picks_one else _about_the_text(listing, name)
            if what:
                claims.append(PassedOver(listing.path_of(name), what))
            elif listing.options.dtype:
                feature = feature_of(listing, name)[0]
                feature = feature if roles.role_of(feature or "") == roles.LABEL else None
                details = Details(dtype=layouts.spelled(listing.options.dtype), feature=feature or FEATURE)
                claims.append(self.shard(listing, name, unit="stream", vocabulary=vocabulary, details=details))
            else:
                claims.append(_without_width(listing, name, bound))
        return columnar.apart_from_namesakes(listing, claims)


def _gone_beside(listing: Listing, name: str) -> Optional[str]:
    """The shard that this is a sidecar of, if it is gone."""
    datatrove = _DATATROVE_SIDECAR.fullmatch(name)
    shard = datatrove[1] if datatrove else f"{name[: -len('.csv.gz')]}.npy" if name.endswith(".csv.gz") else None
    if shard is None or shard in listing.entries:
        return None
    return shard if datatrove or _DOLMA_ROW.match(signatures.inflated_start(listing.head(name)) or b"") else None


def _may_be_bare_ids(listing: Listing, name: str) -> bool:
    is_asked_for = listing.is_picked and listing.options.dtype is not None and not file_names.is_companion(name)
    if not (_BARE_EXTENSION.search(name) or is_asked_for) or is_indexed_shard(listing, name):
        return False
    head, is_of_bytes = listing.head(name), listing.options.dtype in ("uint8", "int8")
    if name in listing.unreadable or signatures.known_format(head) or signatures.other_kind(head):
        return False
    if signatures.is_mostly_text(head) and not (name.endswith((".bin", ".npy")) and (is_of_bytes or not head)):
        return False
    if numbers.likely_dtype(head):
        return _BARE_EXTENSION.search(name) is not None or not file_names.is_sidecar(name)
    is_other = numbers.are_floats(head) or file_names.is_known_as_weights(name) or file_names.is_sidecar(name)
    is_named_so = name.endswith((".npy", ".ds")) or file_names.is_named_like_data(name) or name in listing.named
    return not is_other and (is_named_so or (bool(head) and set(head) <= {0, 1}))


def _about_the_text(listing: Listing, name: str) -> Optional[str]:
    """What the file is, if its values show that they are not ids."""
    if set(listing.head(name)) <= {0, 1} and set(listing.start(name, _MASK_BYTES)) in ({1}, {0, 1}):
        return "a mask: it holds only zeros and ones"
    return (
        "a list of offsets"
        if hints.is_annotation(subject_of(name)) and numbers.are_offsets(listing.head(name))
        else None
    )


def _flagged_bound(listing: Listing) -> Optional[int]:
    options = listing.options
    with suppress(AuditError):
        path = None if None in options.vocab_sizes else options.vocab_files.get(None)
        return read_vocabulary(path).size if path else options.vocab_sizes.get(None)
    return None


def _without_width(listing: Listing, name: str, bound: Optional[int]) -> Unchecked:
    """A width is advised only if both the content and the bound allow it."""
    head, reason = listing.head(name), "may hold bare ids, but does not record their width"
    likely = numbers.likely_dtype(head)
    ids = numbers.ids_in(head, likely or "uint16")
    fits = bool(ids) and bound is not None and sum(id_ < bound for id_ in ids) > (0.5 if likely else 0.99) * len(ids)
    likely = likely or ("uint16" if fits and bound and bound < 0.98 * 2**16 else None)
    if likely is None:
        return listing.may_hold_tokens(name, f"{reason}, and looks like no usual one")
    if bound and (not fits or (likely == "uint16" and bound > 2**16 + 2**10)):
        return listing.may_hold_tokens(name, f"{reason}. No width fits both its bytes and the bound of {bound}")
    return Unchecked(
        file=listing.path_of(name), reason=f"{reason}; they look like {likely}", flag=flag("dtype", likely)
    )
