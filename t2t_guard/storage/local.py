"""Files on this machine."""

import errno
import glob
import io
import os
import stat
from typing import Any, BinaryIO, List, Tuple, cast

from t2t_guard.storage.entry import CHANGED, Entry, Kind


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
    return cast(BinaryIO, _WatchedFile(path))


def is_withheld(path: str) -> bool:
    """A local refusal never stands for "not found"."""
    return True


class _WatchedFile(io.BufferedReader):
    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path))
        self._version = _version(os.fstat(self.fileno()))

    def __exit__(self, error_type: Any, *_: Any) -> None:
        try:
            if error_type is None and _version(os.stat(self.name)) != self._version:
                raise OSError(errno.ESTALE, CHANGED)
        finally:
            self.close()


def _version(status: os.stat_result) -> Tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
