"""What a name in a folder stands for."""

from enum import Enum
from typing import Hashable, NamedTuple, Optional

CHANGED = "it changed while it was being read"


class Kind(Enum):
    FILE = "a file"
    FOLDER = "a directory"
    SPECIAL = "not a regular file"  # A pipe, a socket or a device.
    DANGLING = "a symbolic link that leads nowhere"
    UNKNOWN = "not accessible"


class Entry(NamedTuple):
    name: str
    kind: Kind
    size: int = 0
    identity: Optional[Hashable] = None  # The same for every link to one file or folder.
