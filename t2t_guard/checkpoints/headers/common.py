"""What the readers share."""

import contextlib
import json
import os
import zipfile
import zlib
from typing import Any, BinaryIO, Dict, Iterator, Tuple, Type

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.rules import INT64_MAX

Shape = Tuple[int, ...]
Shapes = Dict[str, Shape]

MAX_HEADER_BYTES = 64 * 2**20
_MAX_RANK = 64
# What zipfile raises, between a cut archive, an encrypted one and an unknown compression.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


class BadCheckpoint(Exception):
    """The cause, worded to follow "cannot read the checkpoint PATH: "."""


@contextlib.contextmanager
def reading(path: str, bad_content: Type[Exception] = BadCheckpoint, noun: str = "checkpoint") -> Iterator[None]:
    """Turns a failure into an AuditError that names `path`."""
    try:
        yield
    except (OSError, bad_content) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else error
        raise AuditError(printable(f"cannot read the {noun} {path}: {cause}")) from None


@contextlib.contextmanager
def opened_zip(stream: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(stream) as archive:
            if {member.compress_type for member in archive.filelist} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise BadCheckpoint("it is a zip archive with a compression that no framework writes")
            yield archive
    except _ZIP_ERRORS:
        raise BadCheckpoint("it is a zip archive that is cut short or damaged") from None


def size_of(stream: BinaryIO) -> int:
    position, size = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(position)
    return size


def require_size(size: int, needed: int, subject: str = "it") -> None:
    if size < needed:
        raise BadCheckpoint(f"{subject} is cut short: it has {size:,} bytes, and its tensors need {needed:,}")


def as_shape(dimensions: Any, name: str) -> Shape:
    if not isinstance(dimensions, (list, tuple)) or len(dimensions) > _MAX_RANK or not all(map(is_count, dimensions)):
        raise BadCheckpoint(f"its tensor {name:.80} has no valid shape")
    return tuple(dimensions)


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= INT64_MAX


def json_object(content: bytes, subject: str = "it") -> Dict[str, Any]:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise BadCheckpoint(f"{subject} is not valid JSON") from None
    if not isinstance(document, dict):
        raise BadCheckpoint(f"{subject} is not a JSON object")
    return document


def read_json(path: str) -> Dict[str, Any]:
    with reading(path):
        return json_object(storage.read_bytes(path, MAX_HEADER_BYTES))
