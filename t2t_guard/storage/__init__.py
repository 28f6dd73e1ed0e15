"""Local paths and fsspec URLs behind one set of verbs. Every failure is an OSError."""

import contextlib
import errno
import importlib
import os
from typing import Any, BinaryIO, List, Optional

from t2t_guard.storage import local
from t2t_guard.storage.batches import for_each as for_each
from t2t_guard.storage.entry import Entry, Kind
from t2t_guard.storage.urls import is_url, parse_url

_FILE_SCHEME = "file://"


def _apply(verb: str, path: str, *arguments: Any) -> Any:
    if path.startswith(_FILE_SCHEME):  # fsspec's own driver would wait on pipes, and loop on links.
        return getattr(local, verb)(path[len(_FILE_SCHEME) :], *arguments)
    backend = importlib.import_module("t2t_guard.storage.remote") if is_url(path) else local
    return getattr(backend, verb)(path, *arguments)


def join(folder: str, name: str) -> str:
    return str(parse_url(folder).child(name)) if is_url(folder) else os.path.join(folder, name)


def dirname(path: str) -> str:
    return str(parse_url(path).parent) if is_url(path) else os.path.dirname(path)


def basename(path: str) -> str:
    return parse_url(path).name if is_url(path) else os.path.basename(path)


def look_up(path: str) -> Entry:
    """Follows links. Raises FileNotFoundError if nothing has that name."""
    return _apply("look_up", path)


def list_folder(folder: str) -> List[Entry]:
    return sorted(_apply("list_folder", folder), key=lambda entry: entry.name)


def expand_glob(pattern: str) -> List[str]:
    return sorted(_apply("expand_glob", pattern))


def open_file(path: str) -> BinaryIO:
    """A seekable stream whose reads come back short only at the file's end.

    Use it in a `with` block: leaving the block raises if the file changed while it was read.
    """
    return _apply("open_file", path)


def descriptor_of(stream: BinaryIO) -> Optional[int]:
    """None for a remote file."""
    try:
        return stream.fileno()
    except OSError:
        return None


def is_file(path: str) -> bool:
    """For files that may be absent. A refusal counts as "no" only from a store that cannot be listed."""
    try:
        return look_up(path).kind is Kind.FILE
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        if _apply("is_withheld", path):
            raise
        return False


def read_head(path: str, size: int) -> bytes:
    with contextlib.closing(open_file(path)) as stream:  # A file that is still growing has a head too.
        return stream.read(size)


def read_listed(path: str, size: int) -> Optional[bytes]:
    """All of a small file that was listed with this size, at the least cost. None if that gave another size."""
    content = _apply("read_once", path, size + 1)
    return content if len(content) == size else None


def read_bytes(path: str, limit: int) -> bytes:
    with open_file(path) as stream:
        size = stream.seek(0, os.SEEK_END)
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than {limit:,} bytes")
        stream.seek(0)
        return stream.read(size)


def describe(error: OSError) -> str:
    return error.strerror or str(error) or type(error).__name__
