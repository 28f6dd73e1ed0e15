"""What the report says of things that were not audited. `reason` is for people, and `_why` for the code."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Optional


class Why(Enum):
    # A file is passed over because it is:
    EXCLUDED = auto()  # Left out by --exclude.
    OTHER_PROBLEM = auto()  # Left out by --problem.
    NOT_SEARCHED = auto()  # A tool's own folder, or a second link to a folder.
    METADATA = auto()  # Part of a store that is audited, as an index or state.json is. The report does not list it.
    COMPANION = auto()  # A vocabulary or a manifest.
    CHECKSUM = auto()  # Or an index of records. It goes stale when its shard changes.
    CACHE = auto()  # What a tool builds again from the data, or left behind. A repaired copy must not have it.
    WEIGHTS = auto()  # Or an optimiser's state.
    TRAINING_LOG = auto()
    NO_IDS = auto()  # By its content.
    # Something is unchecked because it is:
    UNREADABLE = auto()  # The system refused to read it.
    MAY_HOLD_IDS = auto()


@dataclass(frozen=True)
class Unchecked:
    file: Optional[str] = None
    feature: Optional[str] = None
    reason: str = ""
    flag: Optional[str] = None
    _why: Why = field(default=Why.MAY_HOLD_IDS, repr=False, compare=False)

    @staticmethod
    def unreadable(path: str, cause: str) -> "Unchecked":
        return Unchecked(file=path, reason=f"cannot be read: {cause}", _why=Why.UNREADABLE)


class Numbers(NamedTuple):
    """Of an array that only its name sets apart from ids."""

    length: Optional[int]  # None if it has several dimensions.
    low: int
    high: int


@dataclass(frozen=True)
class PassedOver:
    path: str
    reason: str
    _why: Why = field(default=Why.NO_IDS, repr=False, compare=False)
    _pattern: Optional[str] = field(default=None, repr=False, compare=False)  # Of the --exclude that it matches.
    _numbers: Optional[Numbers] = field(default=None, repr=False, compare=False)  # The verdict weighs them.
