"""Local paths and fsspec URLs behind one set of verbs. Every failure is an OSError."""

import errno
import importlib
import os
import re
from typing import Any, BinaryIO, List

from t2t_guard.storage import local
from t2t_guard.storage.entry import Entry, Kind

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]+(::.*)?://")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def _backend(path: str) -> Any:
    return importlib.import_module("t2t_guard.storage.remote") if is_url(path) else local


def join(folder: str, name: str) -> str:
    if not is_url(folder):
        return os.path.join(folder, name)
    return folder + name if folder.endswith("/") else f"{folder}/{name}"


def dirname(path: str) -> str:
    return path.rpartition("/")[0] if is_url(path) else os.path.dirname(path)


def basename(path: str) -> str:
    return path.rpartition("/")[2] if is_url(path) else os.path.basename(path)


def look_up(path: str) -> Entry:
    """Follows links. Raises FileNotFoundError if nothing has that name."""
    return _backend(path).look_up(path)


def list_folder(folder: str) -> List[Entry]:
    return sorted(_backend(folder).list_folder(folder), key=lambda entry: entry.name)


def expand_glob(pattern: str) -> List[str]:
    return sorted(_backend(pattern).expand_glob(pattern))


def open_file(path: str) -> BinaryIO:
    """A seekable stream whose reads come back short only at the file's end."""
    return _backend(path).open_file(path)


def is_file(path: str) -> bool:
    try:
        return look_up(path).kind is Kind.FILE
    except (FileNotFoundError, NotADirectoryError):
        return False


def read_head(path: str, size: int) -> bytes:
    with open_file(path) as stream:
        return stream.read(size)


def read_bytes(path: str, limit: int) -> bytes:
    with open_file(path) as stream:
        size = stream.seek(0, os.SEEK_END)
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than {limit:,} bytes")
        stream.seek(0)
        return stream.read(size)


def describe(error: OSError) -> str:
    return error.strerror or str(error) or type(error).__name__
