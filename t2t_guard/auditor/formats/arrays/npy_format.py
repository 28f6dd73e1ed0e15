"""Chooses `.npy` files. Those that are named for features of the same rows are one shard."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple, Union

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.format import Details
from t2t_guard.auditor.formats.feature_names import FEATURE, feature_of, feature_of_folder, subject_of
from t2t_guard.auditor.formats.flat import layout as layouts
from t2t_guard.auditor.formats.flat.array import Array, misaligned
from t2t_guard.auditor.formats.flat.format import StreamFormat
from t2t_guard.auditor.formats.listing import Listing, Partners, families
from t2t_guard.auditor.formats.numbers import likely_dtype
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.formatting import plural
from t2t_guard.schema import hints, roles

_DAMAGED = Array("<i1", (0,))  # The scan says what is wrong with its header.


class _File(NamedTuple):
    name: str
    array: Array
    feature: str

    @property
    def role(self) -> Optional[str]:
        return roles.role_of(self.feature)

    @property
    def is_table(self) -> bool:
        return len(self.array.shape) > 1


class Npy(StreamFormat):
    name = "npy"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        chosen = [name for name in names if layouts.is_npy(listing.head(name))]
        if not chosen:
            return
        folder = _Folder(listing, chosen)
        groups: Dict[str, List[_File]] = defaultdict(list)
        for name in chosen:
            feature, rest = feature_of(listing, name)
            judged = folder.judged(name, feature)
            if isinstance(judged, _File):
                groups[rest].append(judged)
            else:
                yield judged
        for files in groups.values():
            yield from self._group(folder, files)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrays.npy_reader import VERBS

        return super().verbs(shard) if shard.unit == "stream" else VERBS

    def _group(self, folder: "_Folder", files: List[_File]) -> Iterator[Claim]:
        """Their names differ only in the feature."""
        tokens = (file for file in files if file.role == roles.TOKEN)
        lead = min(tokens, default=None, key=_rank)
        members = {lead.feature: lead} if lead else {}
        for file in (file for file in files if lead and lead.is_table and _belongs_with(file, lead)):
            members.setdefault(file.feature, file)
        if members:
            yield self._shard(folder, list(members.values()))
        shapes_of_labels = {file.array.shape for file in files if file.role == roles.LABEL and not lead}
        for file in (file for file in files if members.get(file.feature) != file):
            fault = folder.mismatch(file, lead) if lead else None
            if fault or (file.array.holds_integers and file.role in (*roles.OF_IDS, None)):
                yield self._shard(folder, [file], fault)
            elif file.role in roles.MASKS and file.array.shape in shapes_of_labels:
                yield folder.listing.may_hold_tokens(file.name, "lies beside labels, but their ids are gone")
            else:
                yield folder.left_alone(file)

    def _shard(self, folder: "_Folder", files: List[_File], fault: Optional[Fault] = None) -> Shard:
        listing, lead = folder.listing, files[0]
        is_plain = len(files) == 1 and lead.role == roles.TOKEN and not listing.is_asked_for(lead.feature)
        feature = FEATURE if is_plain else lead.feature
        others = tuple((file.feature, listing.path_of(file.name)) for file in files[1:])
        partner = folder.partners.of(lead.name, lead.array.shape[0], {file.name for file in files})
        partner = partner or (feature_of_folder(listing) and "those in the folders beside it")
        shard = self.shard(
            listing,
            lead.name,
            sidecars=tuple(path for _, path in others),
            unit="examples" if lead.is_table else "stream",
            details=Details(fault, feature=feature, partner=partner, other_features=others),
        )
        dataset = hints.feature_within(shard.name.dataset)[1].strip("-_.") or FEATURE
        size = sum(listing.entries[file.name].size for file in files)
        return shard._replace(name=shard.name._replace(dataset=dataset), size=size)


def _rank(file: _File) -> Tuple[bool, ...]:
    """The least is the file that stands for its group."""
    return not file.is_table, file.feature == FEATURE, roles.is_predicted(file.feature)


def _belongs_with(file: _File, lead: _File) -> bool:
    """One that must run beside the ids does so even with another number of rows, which the scan then reports."""
    is_answer = roles.is_predicted(file.feature) or roles.is_answer_position(file.feature)
    if file.array is _DAMAGED or not (file.is_table or is_answer or file.role is None):
        return False
    if file.role == roles.TOKEN and not is_answer:
        return FEATURE not in (file.feature, lead.feature) and file.array.shape[0] == lead.array.shape[0]
    return file.array.shape[0] == lead.array.shape[0] or file.role not in (roles.POSITION, None)


class _Folder:
    def __init__(self, listing: Listing, chosen: List[str]) -> None:
        self.listing = listing
        beside = (name for name in listing.entries if name.endswith(".npy") and layouts.is_npy(listing.head(name)))
        self._arrays = {name: _array(listing.head(name)) for name in dict.fromkeys((*chosen, *beside))}
        self.partners = Partners((name, array.shape[0]) for name, array in self._arrays.items() if array.shape)
        self._rows = {array.shape[0] for array in self._arrays.values() if len(array.shape) > 1}
        self._has_offsets = any(
            hints.is_annotation(subject_of(name)) and not feature_of(listing, name)[0] for name in self._arrays
        )
        self._among_integers: Set[str] = set()
        for family in families(self._arrays):
            self._among_integers.update(family if any(self._arrays[name].holds_integers for name in family) else ())

    def judged(self, name: str, feature: Optional[str]) -> Union[_File, PassedOver, Unchecked]:
        listing, array, path = self.listing, self._arrays[name], self.listing.path_of(name)
        role, file = roles.role_of(feature or ""), _File(name, array, feature or FEATURE)
        if file_names.is_index_cache(name) and not listing.picks_one:
            return PassedOver(path, "an index cache of Megatron's", Why.CACHE)
        if array.kind in ("O", "r"):
            what = "pickled objects, which are never loaded" if array.kind == "O" else "records of several fields"
            return listing.may_hold_tokens(name, f"is a NumPy array of {what}")
        is_whole = array.kind == "t" or array.start + array.size * array.width == listing.entries[name].size
        if array.holds_integers and array.shape:
            subject = subject_of(name)
            is_per_row = bool(subject) and len(array.shape) == 1 and array.shape[0] in self._rows
            is_ids = role in (roles.TOKEN, roles.LABEL) and not (is_per_row and roles.may_be_a_number(subject))
            if is_ids or roles.is_answer_position(file.feature):
                return file
            if (feature and listing.is_asked_for(feature)) or listing.picks_one or not is_whole:
                return file
            if array.width == 1 and len(array.shape) > 2 and role is None:
                return PassedOver(path, "an array of images, by its shape")
            return self._by_values(file) if role or is_per_row or hints.is_annotation(subject) else file
        if not is_whole:
            return listing.may_hold_tokens(name, "is a NumPy array whose size is not what its header says")
        likely = array.shape and likely_dtype(listing.head(name)[array.start :], at_most=array.width)
        if likely and array.kind not in ("b", "U"):
            return listing.may_hold_tokens(name, f"is no array of integers, but its bytes look like ids of {likely}")
        if array.holds_numbers and array.shape:
            return file if role not in (roles.TOKEN, None) else self.left_alone(file)
        return PassedOver(path, "an array that holds no integers" if array.shape else "a single number")

    def left_alone(self, file: _File) -> Union[PassedOver, Unchecked]:
        """For a mask or floats that join no ids."""
        if file.role == roles.TOKEN and file.name in self._among_integers:
            return self.listing.may_hold_tokens(file.name, "holds no integers, unlike the shards beside it")
        judged = self._by_values(file._replace(feature=FEATURE if file.role == roles.TOKEN else ""))
        assert not isinstance(judged, _File)
        return judged

    def mismatch(self, file: _File, lead: _File) -> Optional[Fault]:
        """Of two streams. Offsets beside them may cut them into records of other lengths."""
        is_beside = file.role not in (roles.TOKEN, None) and not (file.is_table or lead.is_table or self._has_offsets)
        if not is_beside or file.array.shape == lead.array.shape or _DAMAGED in (file.array, lead.array):
            return None
        return misaligned(f"It has {plural(file.array.size, 'value')}, but {lead.name} has {lead.array.size:,}.").fault

    def _by_values(self, file: _File) -> Union[_File, PassedOver, Unchecked]:
        from t2t_guard.auditor.formats.arrays import values
        from t2t_guard.auditor.formats.arrays.files import ArrayFile

        path, array = self.listing.path_of(file.name), file.array
        try:
            with storage.open_file(path) as stream:
                opened = ArrayFile(stream)
                first = values.first_values(opened, [array])
                if array.holds_integers:
                    is_as_named = file.role not in (roles.TOKEN, None) and values.are_runs(first)
                    return file if is_as_named else values.as_annotation(path, opened, array)
                if not values.are_whole(first):
                    return PassedOver(path, "an array that holds no integers")
                if len(array.shape) == 1 and (file.role is None or hints.is_annotation(subject_of(file.name))):
                    return values.as_annotation(path, opened, array)
                return self.listing.may_hold_tokens(
                    file.name, "holds whole numbers as floats, and ids must be integers"
                )
        except (Damage, Unread):
            return self.listing.may_hold_tokens(file.name, "changed while it was read")
        except OSError as error:
            return Unchecked.unreadable(path, storage.describe(error))


def _array(head: bytes) -> Array:
    with suppress(Damage, Unread):
        return layouts.npy_layout(head)
    return _DAMAGED
