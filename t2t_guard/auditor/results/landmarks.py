"""Where some records of a file start, so that a sample can jump near any record."""

from array import array
from bisect import bisect_right
from typing import Any, Iterable, NamedTuple, Optional, Tuple


class Landmarks(NamedTuple):
    """In arrays, since a large file has millions. What a place is, only the file's format knows."""

    records: Any = ()
    places: Any = ()

    @staticmethod
    def new() -> "Landmarks":
        return Landmarks(array("q"), array("q"))

    def add(self, records: Iterable[int], places: Iterable[int]) -> None:
        self.records.extend(records)
        self.places.extend(places)

    def before(self, record: int) -> Tuple[int, Optional[int]]:
        """The last one up to that record. The file's start has no place."""
        count = bisect_right(self.records, record)
        return (self.records[count - 1], self.places[count - 1]) if count else (0, None)

    def followed_by(self, later: "Landmarks", first: int) -> "Landmarks":
        """`later` counts its records from 0, in place of `first`."""
        joined = Landmarks.new()
        joined.add(self.records, self.places)
        joined.add(array("q", [first + record for record in later.records]), later.places)
        return joined
