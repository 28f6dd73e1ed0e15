"""Chooses ArrayRecord files."""

from typing import Any, Iterator, Optional, Sequence

from t2t_guard.auditor.formats.base import Claim, OnRead, Part, Shard
from t2t_guard.auditor.formats.columnar.format import StoreFormat, is_installed, needs_reader, unreadable_by_name
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.formats.signatures import RIEGELI
from t2t_guard.auditor.formats.tfrecord.describe import described, with_remarks
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan

_WHAT = "an ArrayRecord file"


class ArrayRecord(StoreFormat):
    name = "array_record"

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(names):
            if not any(listing.head(name).startswith(RIEGELI) for name in family):
                continue
            if "riegeli" in family[0]:
                reason = "is a Riegeli file, a format that is not read"
                yield from (Unchecked(file=listing.path_of(name), reason=reason) for name in family)
            elif is_installed("array_record"):
                yield from described(self, listing, [self.shard(listing, name) for name in family])
            else:
                yield from (needs_reader(listing, name, _WHAT, "array-record") for name in family)

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        scan = super().scan(shard, part, spec, on_read)
        return scan and with_remarks(self, shard, part, spec, scan)

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return unreadable_by_name(listing, names, r"\.array_?record(-[0-9]+-of-[0-9]+)?$", _WHAT)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.array_record.records import VERBS

        return VERBS
