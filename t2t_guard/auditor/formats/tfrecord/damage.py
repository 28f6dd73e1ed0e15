"""What can be wrong with a file outside its intact records."""

from enum import Enum
from typing import NamedTuple, Optional


class Harm(Enum):
    BAD_PAYLOAD = ("corrupt_record", "payload")
    BAD_HEADER = ("corrupt_record", "header")
    ZEROED = ("corrupt_record", "zeros")
    INTERRUPTED = ("corrupt_record", "a record starts inside this one")
    TEXT_MODE = ("corrupt_record", "LF became CRLF")
    BAD_STREAM = ("corrupt_record", "compressed stream")
    CUT_HEADER = ("truncated_file", "header")
    CUT_RECORD = ("truncated_file", "record")
    CUT_STREAM = ("truncated_file", "compressed stream")
    TRAILING_BYTES = ("trailing_data", "after the last record")
    TRAILING_ZEROS = ("trailing_data", "zeros")
    AFTER_STREAM = ("trailing_data", "after the compressed stream")
    NOT_RECORDS = ("not_tfrecord", "")

    @property
    def kind(self) -> str:
        return self.value[0]


class Damage(NamedTuple):
    harm: Harm
    record: Optional[int]  # None where no record is to blame.
    offset: int
    size: int  # Of the bytes passed over.
    claimed: int = 0  # The payload length in a valid header.
