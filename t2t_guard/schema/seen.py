"""What a dataset's records show of one feature."""

from typing import NamedTuple, Optional, Tuple


class Seen(NamedTuple):
    records: int = 1  # That hold it as integers. The next six numbers are of those.
    ids: int = 1
    low: int = 0
    high: int = 0
    min_length: int = 1
    max_length: int = 1
    unlike_partner: int = 0  # Records in which the two differ in length.
    bytes_records: int = 0
    float_records: int = 0
    # In its first records:
    is_one_value: bool = False
    is_real_valued: bool = False  # Floats that are not whole numbers.
    is_ids_as_floats: bool = False  # Long lists of whole floats, with -100 or large values among them.
    is_text: bool = False  # Bytes that read as words.
    holds_minus_one: bool = False
    resembles: Optional[str] = None  # A token feature that has many of its values.
    starts_alike: bool = False  # With one id, such as a BOS, which comes again in each.
    pieces: int = 1  # Of one length, each of which starts with that id: flattened choices, say.

    @property
    def is_scalar(self) -> bool:
        return self.max_length == 1

    @property
    def lengths(self) -> Tuple[int, int]:
        return self.min_length, self.max_length
