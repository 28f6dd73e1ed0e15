"""Chooses pairs of a `.bin` and an `.idx`."""

import re
from contextlib import suppress
from typing import Any, Iterator, Optional, Sequence

from t2t_guard.auditor.formats.base import Claim, Shard, StatedVocabulary
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, bad_index
from t2t_guard.auditor.formats.columnar.format import Details, StoreFormat
from t2t_guard.auditor.formats.feature_names import FEATURE
from t2t_guard.auditor.formats.listing import Listing, Partners
from t2t_guard.auditor.formats.megatron.index import MAGIC, OLD_MAGIC, Index, parse_index
from t2t_guard.manifest import manifest_name

_PREFIX_NUMBER = re.compile(r"[-_.][0-9]+(?=_[a-z]+_(document|sentence)$)")  # As in `web_01_text_document`.
_MEGATRON_NAME = re.compile(r"_(document|sentence)$")
_NEOX_LABELS = "_label_document"


class Megatron(StoreFormat):
    name = "megatron"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        chosen = set(names)
        stems = [
            stem
            for stem in dict.fromkeys(n[:-4] for n in names if n.endswith((".bin", ".idx")))
            if _is_pair(listing, stem)
        ]
        indexes = {name[:-4]: _index(listing, name) for name in listing.entries if stems and name.endswith(".idx")}
        partners = Partners((f"{stem}.bin", index.sequences) for stem, index in indexes.items() if index)
        for stem in stems:
            if f"{stem}.bin" in chosen or f"{stem}.bin" not in listing.entries or listing.is_picked:
                index = indexes.get(stem)
                yield self._pair(listing, stem, index, partners.of(f"{stem}.bin", index.sequences) if index else None)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.megatron.reader import VERBS

        return VERBS

    def _pair(self, listing: Listing, stem: str, index: Optional[Index], partner: Optional[str]) -> Shard:
        missing = next((name for name in (f"{stem}.bin", f"{stem}.idx") if name not in listing.entries), None)
        fault = (
            bad_index(f"{missing} is missing, and the other file of its pair is useless alone.").fault
            if missing
            else None
        )
        path, is_fairseq = listing.path_of(f"{stem}.idx"), index is not None and index.boundaries is None
        dictionaries = (f"dict.{stem.rpartition('.')[2]}.txt", "dict.txt") if is_fairseq else ()
        shard = self.shard(
            listing,
            f"{stem}.bin",
            sidecars=(path,) if f"{stem}.idx" in listing.entries else (),
            unit="examples" if is_fairseq and stem.count(".") > 1 else "documents",  # As in `train.de-en.de`.
            vocabulary=next((StatedVocabulary(listing.path_of(n)) for n in dictionaries if n in listing.entries), None),
            details=Details(
                fault,
                path,
                feature="labels" if stem.endswith(_NEOX_LABELS) else FEATURE,
                partner="fairseq's other files" if is_fairseq else partner,
            ),
        )
        if manifest_name(shard.name.dataset) in listing.entries:  # A manifest's own grouping stands.
            return shard
        family = _PREFIX_NUMBER.sub("", shard.name.dataset)
        return shard._replace(name=shard.name._replace(dataset=family, split=_PREFIX_NUMBER.sub("", shard.name.split)))


def _is_pair(listing: Listing, stem: str) -> bool:
    if f"{stem}.idx" not in listing.entries:
        return _MEGATRON_NAME.search(stem) is not None
    head = listing.head(f"{stem}.idx")
    is_blank = f"{stem}.bin" in listing.entries and (not any(head) or head[1:9] == MAGIC[1:])
    return head.startswith((MAGIC, OLD_MAGIC)) or is_blank or _MEGATRON_NAME.search(stem) is not None


def _index(listing: Listing, name: str) -> Optional[Index]:
    with suppress(Damage, Unread):
        return parse_index(listing.head(name), listing.entries[name].size)
    return None
