"""Files on this machine."""

import errno
import glob
import os
import stat
from typing import BinaryIO, List, cast

from t2t_guard.storage.entry import Entry, Kind


def look_up(path: str) -> Entry:
    name = os.path.basename(path)
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP) and os.path.islink(path):
            return Entry(name, Kind.DANGLING)
        raise
    mode = status.st_mode
    kind = Kind.FILE if stat.S_ISREG(mode) else Kind.FOLDER if stat.S_ISDIR(mode) else Kind.SPECIAL
    # Some network file systems have no inode numbers.
    identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
    return Entry(name, kind, status.st_size, identity)


def list_folder(folder: str) -> List[Entry]:
    entries = []
    for name in os.listdir(folder or os.curdir):
        try:
            entries.append(look_up(os.path.join(folder, name)))
        except OSError:
            entries.append(Entry(name, Kind.UNKNOWN))
    return entries


def expand_glob(pattern: str) -> List[str]:
    return glob.glob(pattern, recursive=True)


def open_file(path: str) -> BinaryIO:
    kind = look_up(path).kind
    if kind is not Kind.FILE:  # Opening a pipe would wait for a writer.
        raise OSError(errno.EINVAL, kind.value)
    return cast(BinaryIO, open(path, "rb"))
