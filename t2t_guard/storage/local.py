"""Files on this machine."""

import errno
import glob
import io
import os
import stat
from typing import Any, BinaryIO, List, Tuple, cast

from t2t_guard.storage.entry import CHANGED, Entry, Kind

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER}
_WITHOUT_WAITING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def look_up(path: str) -> Entry:
    return _look_up(path, os.path.basename(path))


def _look_up(path: str, name: str) -> Entry:
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP) and os.path.islink(path):
            return Entry(name, Kind.DANGLING)
        raise
    # Some network file systems have no inode numbers.
    identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
    return Entry(name, _KINDS.get(stat.S_IFMT(status.st_mode), Kind.SPECIAL), status.st_size, identity)


def list_folder(folder: str) -> List[Entry]:
    entries, prefix = [], os.path.join(folder, "")
    for name in os.listdir(folder or os.curdir):
        try:
            entries.append(_look_up(prefix + name, name))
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


def read_once(path: str, size: int) -> bytes:
    descriptor = os.open(path, _WITHOUT_WAITING)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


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
