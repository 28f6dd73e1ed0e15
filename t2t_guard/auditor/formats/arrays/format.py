"""Chooses `.pt`, `.npz` and `.safetensors` files: those with ids are data, and those without are weights."""

import re
from abc import abstractmethod
from contextlib import suppress
from typing import Any, Iterator, List, Mapping, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.feature_names import FEATURE, feature_of, subject_of
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.formats.unread_stores import with_line
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.schema import hints, roles

_SMALL_BYTES = 2**21  # No pickle in so small a file is past the limit.
_TORCH_MEMBER = re.compile(r"[^/]*/(data\.pkl|version|byteorder|data/[0-9]+|\.data/.*|code/.*)")


class _NamedArrays(StoreFormat):
    causes: Mapping[str, str] = {"wrong_kind": "not_integers"}
    opener = ""  # The Python that opens such a file, where that can audit more than we read.

    @abstractmethod
    def begins(self, head: bytes) -> bool: ...

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(names):
            claims: List[Claim] = []
            for name in (name for name in family if self.begins(listing.head(name))):
                claim = self._judged(listing, name)
                if isinstance(claim, Shard):  # Its siblings are shards too, however damaged.
                    claims = [self.shard(listing, one, unit=claim.unit, details=claim.details) for one in family]
                    break
                claims.append(claim)
            yield from claims

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.arrays.reader import VERBS

        return VERBS

    def _judged(self, listing: Listing, name: str) -> Claim:
        path = listing.path_of(name)
        try:
            with storage.open_file(path) as stream:
                return self._by_content(listing, name, stream)
        except OSError as error:
            return Unchecked.unreadable(path, storage.describe(error))
        except (Damage, Unread, MemoryError) as error:
            if file_names.is_known_as_weights(name) and not self._may_be_data(listing, name, error):
                return PassedOver(path, "a model's weights", Why.WEIGHTS)
            if isinstance(error, Damage):
                return listing.may_hold_tokens(name, f"cannot be opened. {error.fault.message.rstrip('.')}")
            return self._unread(listing, name, str(error) or "is too large")

    def _may_be_data(self, listing: Listing, name: str, error: Exception) -> bool:
        """Of a file that cannot be listed. PyTorch keeps weights out of its pickle, which so stays within the limit."""
        is_past_limit = self.name == "pt" and isinstance(error, Unread) and listing.entries[name].size > _SMALL_BYTES
        keys = re.findall(r"[a-z_]+", listing.head(name).decode("latin-1"))
        return is_past_limit or any(map(hints.promises_ids, keys))

    def _by_content(self, listing: Listing, name: str, stream: Any) -> Claim:
        from t2t_guard.auditor.formats.arrays import reader, tables, values

        file, path, feature = reader.opened(stream), listing.path_of(name), feature_of(listing, name)[0]
        role = roles.role_of(feature or "")
        is_lone = len(file.arrays) == 1 and not any(isinstance(key, str) for key in file.arrays[0][0])
        lone = file.arrays[0][1] if is_lone else None
        is_annotation = role not in (roles.TOKEN, roles.LABEL) and (role or hints.is_annotation(subject_of(name)))
        is_asked_for = feature is not None and listing.is_asked_for(feature)
        if lone and lone.holds_integers and lone.shape and is_annotation and not is_asked_for:
            return values.as_annotation(path, file, lone)
        unnamed = feature if feature and (role == roles.LABEL or is_asked_for) else FEATURE
        splits = list(tables.features_by_split(file, unnamed).values())
        if any(tables.holds_ids(features, listing.is_asked_for) for features in splits):
            unit = "examples"
            with suppress(Damage):
                unit = "stream" if all(t.is_stream for one in splits for t in tables.tables_of(one)) else unit
            return self.shard(listing, name, unit=unit, details=Details(feature=unnamed))
        floats = sum(tables.is_weights(one) for features in splits for one in features)
        if floats > 1 or (file_names.is_known_as_weights(name) and not (file.is_opaque and not floats)):
            return PassedOver(path, "a model's weights or state", Why.WEIGHTS)
        if file.is_opaque and not floats:
            raise Unread(reader.OPAQUE)
        file.check_rest()  # Damage may be why it shows no ids.
        return PassedOver(path, "arrays or objects, with no ids among them")

    def _unread(self, listing: Listing, name: str, reason: str) -> Unchecked:
        source = self.opener.format(listing.path_of(name))
        return with_line(listing, name, reason, source) if source else listing.may_hold_tokens(name, reason)


class Torch(_NamedArrays):
    name, opener = "pt", "torch.load({!r})"

    def begins(self, head: bytes) -> bool:
        return bool(_TORCH_MEMBER.fullmatch(signatures.first_zip_member(head))) or signatures.is_old_torch(head)


class Npz(_NamedArrays):
    name = "npz"

    def begins(self, head: bytes) -> bool:
        return signatures.first_zip_member(head).endswith(".npy")


class Safetensors(_NamedArrays):
    name = "safetensors"

    def begins(self, head: bytes) -> bool:
        return signatures.is_safetensors(head)


class Pickle(_NamedArrays):
    """It is never a shard: it is only looked into, to see whether it may hold ids."""

    name, opener = "pickle", "pickle.load(open({!r}, 'rb'))"

    def begins(self, head: bytes) -> bool:
        return signatures.is_pickle(head)

    def _judged(self, listing: Listing, name: str) -> Claim:
        claim = super()._judged(listing, name)
        return self._unread(listing, name, "is a pickle with lists of integers") if isinstance(claim, Shard) else claim
