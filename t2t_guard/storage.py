"""Local paths and fsspec URLs behind one set of verbs. Every failure is an OSError."""

import errno
import os
import re
import stat
from typing import BinaryIO

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]+(://|::)")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if is_url(folder) else os.path.join(folder, name)


def dirname(path: str) -> str:
    return path.rpartition("/")[0] if is_url(path) else os.path.dirname(path)


def basename(path: str) -> str:
    return path.rpartition("/")[2] if is_url(path) else os.path.basename(path)


def is_file(path: str) -> bool:
    return os.path.isfile(path)


def open_file(path: str) -> BinaryIO:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return open(path, "rb")


def read_bytes(path: str, limit: int) -> bytes:
    with open_file(path) as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise OSError(errno.EFBIG, f"larger than {limit:,} bytes")
    return content


def describe(error: OSError) -> str:
    return error.strerror or str(error) or type(error).__name__
