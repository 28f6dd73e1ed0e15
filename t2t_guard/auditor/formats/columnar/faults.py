"""What ends or interrupts the reading of a store, and the limits."""

from typing import BinaryIO, Optional

from t2t_guard.auditor.formats import signatures
from t2t_guard.auditor.results.kinds import Fault

MAX_RECORD_IDS = 2**24
MAX_METADATA_BYTES = 64 * 2**20
MAX_UNIT_BYTES = 512 * 2**20  # Of what a library can only decode whole: a batch, a page or a chunk.
INSTALL = 'pip install ".[formats]"'


class Unread(Exception):
    """The rest of the file may be good, but cannot be checked. The message follows the file's name."""

    @staticmethod
    def long_record() -> "Unread":
        return Unread(f"has a record over the limit of {MAX_RECORD_IDS:,} ids")

    @staticmethod
    def over(what: str, limit: int) -> "Unread":
        return Unread(f"has {what} over the limit of {limit >> 20} MiB")


class Damage(Exception):
    """A fault outside the intact records. A reader raises it if it cannot go on, and otherwise yields it."""

    def __init__(self, fault: Fault, offset: Optional[int] = None, records: int = 0) -> None:
        self.fault, self.offset = fault, offset
        self.records = records  # Known to be lost in it.


def cut(message: str, offset: Optional[int] = None) -> Damage:
    return Damage(Fault("truncated_file", message, "unfinished_write"), offset)


def corrupt(message: str, offset: Optional[int] = None, records: int = 0) -> Damage:
    return Damage(Fault("corrupt_record", message, "damaged_bytes"), offset, records)


def trailing(message: str, offset: int) -> Damage:
    return Damage(Fault("trailing_data", message, "damaged_bytes"), offset)


def bad_index(message: str) -> Damage:
    return Damage(Fault("bad_index", message, "index_mismatch"))


def first_line(error: BaseException) -> str:
    """A library's complaint, short enough for a finding."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(". ")


def failed_download(stream: BinaryIO) -> Optional[Damage]:
    stream.seek(0)
    content = signatures.known_format(stream.read(512))
    is_one = content in (signatures.LFS_POINTER, signatures.WEB_PAGE, signatures.ERROR_REPLY)
    return (
        Damage(Fault("truncated_file", f"The file is {content}, not the data.", "not_downloaded"), 0)
        if is_one
        else None
    )
