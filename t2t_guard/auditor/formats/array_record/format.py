"""Chooses ArrayRecord files."""

from typing import Any, Iterator, Sequence

from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar.format import StoreFormat, is_installed, needs_reader, unreadable_by_name
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.formats.signatures import RIEGELI
from t2t_guard.auditor.results.report import Unchecked

_WHAT = "an ArrayRecord file"


class ArrayRecord(StoreFormat):
    name = "array_record"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(names):
            for name in family if any(listing.head(name).startswith(RIEGELI) for name in family) else ():
                if "riegeli" in name:
                    yield Unchecked(file=listing.path_of(name), reason="is a Riegeli file, a format that is not read")
                elif is_installed("array_record"):
                    yield self.shard(listing, name)
                else:
                    yield needs_reader(listing, name, _WHAT, "array-record")

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return unreadable_by_name(listing, names, r"\.array_?record(-[0-9]+-of-[0-9]+)?$", _WHAT)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.array_record.records import VERBS

        return VERBS
