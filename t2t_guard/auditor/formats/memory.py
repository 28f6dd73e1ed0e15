"""Records in memory. objects/ reads and checks them; all that is left for later stages is a sample."""

from bisect import bisect_left
from typing import Any, Iterator, NoReturn, Optional, Sequence

from t2t_guard.auditor.formats.base import Claim, Format, Sampled, Shard
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.results.tally import FileScan


class Memory(Format):
    """A shard's `details` are the records that were kept, in order, with an array or a list for each feature."""

    name = "memory"

    def claim(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        return iter(())

    def sample(self, shard: Shard, scan: Optional[FileScan], places: int, count: int) -> Iterator[Sampled]:
        kept, stop = shard.details, 0
        numbers = [number for number, _ in kept]
        records = scan.records if scan and scan.records > places * count else 0
        for place in range(places):
            start = max(stop, bisect_left(numbers, records * place // places))
            stop = start + count
            for number, features in kept[start:stop]:
                yield Sampled(number, {n: v if isinstance(v, list) else v.tolist() for n, v in features.items()})

    def scan(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("records in memory cannot be read again")

    read = rewrite = scan
