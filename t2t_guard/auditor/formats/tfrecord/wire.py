"""Reads protobuf's wire format as TensorFlow's parser does, and notes odd spellings."""

from typing import Optional, Set, Tuple

from t2t_guard.auditor.formats.tfrecord import faults
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.protobuf import DELIMITED, Malformed, read_varint, value_span

TAG_VARINT_1, TAG_FIXED32_1, TAG_1, TAG_2, TAG_3 = 0x08, 0x0D, 0x0A, 0x12, 0x1A
_MAX_LENGTH_BYTES = 5


class Reader:
    """A span of a record. `notes` gathers the record's odd but legal spellings."""

    __slots__ = ("at", "data", "end", "notes", "overran")

    def __init__(self, data: bytes, at: int, end: int, notes: Set[Fault], overran: bool = False) -> None:
        self.data, self.at, self.end, self.notes = data, at, end, notes
        self.overran = overran  # Its length field claimed more than was there.

    def __len__(self) -> int:
        return self.end - self.at

    def copy(self) -> "Reader":
        return Reader(self.data, self.at, self.end, self.notes)

    def rest(self) -> bytes:
        return self.data[self.at : self.end]

    def take_tag(self, tag: int) -> bool:
        """TensorFlow matches tags as single bytes, so a padded tag is not the same tag."""
        if self.at == self.end or self.data[self.at] != tag:
            return False
        self.at += 1
        return True

    def varint(self) -> int:
        value, self.at = read_varint(self.data, self.at, self.end)
        return value

    def int64(self) -> int:
        bits = self.varint()
        return bits - (bits >> 63 << 64)

    def body(self) -> "Reader":
        start = self.at
        length = self.varint()
        if self.at - start > _MAX_LENGTH_BYTES:
            self.notes.add(faults.LONG_LENGTH)
        body = Reader(self.data, self.at, min(self.end, self.at + length), self.notes, length > len(self))
        self.at = body.end
        return body

    def field(self, tag: int) -> "Reader":
        if not self.take_tag(tag):
            raise Malformed
        body = self.body()
        if body.overran:
            raise Malformed
        return body

    def skip(self, size: int) -> None:
        if len(self) < size:
            raise Malformed
        self.at += size

    def skip_value(self, tag: int) -> Optional["Reader"]:
        """Passes the value of a field whose tag was just read. Returns it if it is delimited."""
        if tag & 7 == DELIMITED:
            return self.body()
        self.at = value_span(self.data, tag, self.at, self.end)[1]
        return None

    def entry(self) -> Tuple[bytes, "Reader"]:
        """One entry of a map: exactly one key and one value."""
        entry = self.field(TAG_1)
        if entry and entry.data[entry.at] == TAG_2:
            self.notes.add(faults.VALUE_FIRST)
            value, name = entry.field(TAG_2), entry.field(TAG_1)
        else:
            name, value = entry.field(TAG_1), entry.field(TAG_2)
        if entry:
            raise Malformed
        return name.rest(), value
