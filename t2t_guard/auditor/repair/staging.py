"""A repair is built in a hidden folder, and takes its name in one rename when it is whole and on disk."""

import os
import shutil
import sys
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Iterable, Iterator, Optional, Set

from t2t_guard import storage
from t2t_guard.auditor.formats.file_names import REPAIR_LOG, STAGING_SUFFIX
from t2t_guard.errors import AuditError
from t2t_guard.manifest import OWN_FOLDER


def check_repair_dir(folder: str, sources: Iterable[str]) -> None:
    if storage.is_url(folder):
        raise AuditError(f"--repair_dir takes a local directory, not {folder}")
    real = os.path.realpath(folder)
    if any(real == os.path.realpath(source) for source in sources if not storage.is_url(source)):
        raise AuditError(f"--repair_dir {folder} is the source; a repair writes a copy, in a new directory")
    if not os.path.exists(real):
        return
    if holds_a_repair(real):
        raise AuditError(f"--repair_dir {folder} is not empty: it holds a finished repair")
    if not os.path.isdir(real) or os.listdir(real):
        raise AuditError(f"--repair_dir {folder} is not empty; give a new or empty directory")
    if os.path.ismount(real) or real == os.getcwd():
        raise AuditError(f"--repair_dir {folder} cannot be replaced in one step; give a new directory inside it")


def holds_a_repair(folder: str) -> bool:
    return any(storage.is_file(storage.join(folder, name)) for name in (REPAIR_LOG, f"{OWN_FOLDER}/{REPAIR_LOG}"))


class Staging:
    def __init__(self, destination: str) -> None:
        self.destination = os.path.realpath(destination)
        parent, name = os.path.split(self.destination)
        self._path = os.path.join(parent, f".{name}{STAGING_SUFFIX}")
        self._lock: Optional[int] = None
        self._is_published = False
        self._copied: Set[str] = set()

    def __enter__(self) -> "Staging":
        os.makedirs(self._path, exist_ok=True)
        if os.path.islink(self._path):
            raise AuditError(f"{self._path} is a link, where the repair needs a folder of its own")
        self._take_lock()
        for entry in list(os.scandir(self._path)):  # What a killed repair left.
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path)
            else:
                os.remove(entry.path)
        return self

    def __exit__(self, *exception: Any) -> None:
        if not self._is_published:
            shutil.rmtree(self._path, ignore_errors=True)
        if self._lock is not None:
            os.close(self._lock)

    def _take_lock(self) -> None:
        if sys.platform == "win32":  # There, files that another repair has open cannot be removed.
            return
        import fcntl

        self._lock = os.open(self._path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise AuditError(f"another repair is writing {self.destination}") from None
        except OSError:
            pass  # Some network file systems have no locks.

    @property
    def as_data_dir(self) -> str:
        """An audit passes over the folder by its own name."""
        return os.path.join(self._path, os.curdir)

    def exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self._path, name))

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with open(self._prepared(name), "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())

    def copy(self, source: str, name: str) -> None:
        with storage.open_file(source) as original, self.create(name) as copy:
            shutil.copyfileobj(original, copy)
        self._copied.add(_identity(source))

    def has_copy_of(self, source: str) -> bool:
        return _identity(source) in self._copied

    def link(self, name: str, folder: str) -> bool:
        """False where the system has no symbolic links."""
        path = self._prepared(name)
        try:
            os.symlink(os.path.relpath(os.path.join(self._path, folder), os.path.dirname(path)), path, True)
        except OSError:
            return False
        return True

    def rename(self, name: str, new_name: str) -> None:
        os.rename(os.path.join(self._path, name), self._prepared(new_name))

    def publish(self, never_over: Iterable[str]) -> None:
        """`never_over` are the reports that will be written afterwards."""
        for path in never_over:
            folder, name = os.path.split(os.path.realpath(path))
            if folder == self.destination and self.exists(name):
                raise AuditError(f"the report {path} would overwrite a file of the repaired copy; give another name")
        for folder, _, _ in os.walk(self._path):
            _sync_folder(folder)
        if os.path.isdir(self.destination):
            shutil.copymode(self.destination, self._path)
            os.rmdir(self.destination)
        os.rename(self._path, self.destination)
        self._is_published = True
        _sync_folder(os.path.dirname(self.destination))

    def _prepared(self, name: str) -> str:
        path = os.path.join(self._path, name)
        folder = self._path
        for part in name.split("/")[:-1]:  # Not makedirs: after a failure, a late worker must not revive the root.
            folder = os.path.join(folder, part)
            with suppress(FileExistsError):
                os.mkdir(folder)
        return path


def _identity(path: str) -> str:
    return path if storage.is_url(path) else os.path.realpath(path)


def _sync_folder(path: str) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
