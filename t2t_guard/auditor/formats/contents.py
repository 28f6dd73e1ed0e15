"""Looks into a file of no store, and into archives, for evidence that it holds no ids."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, Iterator, Match, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import compression, file_names, numbers, signatures
from t2t_guard.auditor.formats.listing import HEAD_BYTES, Listing
from t2t_guard.auditor.results.files import Why
from t2t_guard.schema import roles

Held = Tuple[str, Why]  # What it is.

_MEMBERS_SEEN, _BYTES_SEEN = 64, 16 * 2**20  # Of an archive.
_KERAS = re.compile(rb"keras_version|layer_names|model_weights|\0layers\0.*\0vars\0|\0vars\0.*\0layers\0", re.S)
_KERAS_BYTES = 2**16
_STORE_EXTENSION = re.compile(r"\.(bin|np[yz]|parquet|arrow|array_?record|ds|mds|h5|hdf5|pkl|zst|gz|tar|zip)\b")
_KEY_OF_IDS = re.compile(r'"(?:([^"]{1,80})"\s*:\s*\[(?:\s*\[)*\s*-?[0-9]+\s*[,\]])')
# `to_json` keeps each column by row number, or lists the columns' names first.
_PANDAS_IDS = re.compile(r'.*"\w*input_ids":\{"[^"]*":\[-?[0-9]|\{"columns":\[[^\]]*input_ids"', re.S)
_WHOLE_FLOAT = re.compile(r"[0-9]\.[0-9]{8}0{10}e\+0[0-8]")  # As `numpy.savetxt` writes an integer.
_CSV_HEADER = re.compile(r'\A("?[\w. -]*"?[,\t;])*"?[\w. -]*"?\r?\n')
_LIST_OF_INTEGERS = re.compile(r"[0-9][, ]+-?[0-9]")
_LONG_LIST = re.compile(r"(-?[0-9]+[,\t ]+){7}")
_FAILURES = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def what_it_holds(listing: Listing, name: str) -> Optional[Held]:
    """None unless its content rules out ids."""
    head = listing.head(name)
    if name in listing.unreadable or listing.entries[name].kind is storage.Kind.DANGLING:
        return None
    if head.startswith(signatures.HDF5):
        return ("a model's weights", Why.WEIGHTS) if _KERAS.search(listing.start(name, _KERAS_BYTES)) else None
    if not _is_packed(head):
        return _in_plain(name, head)
    with suppress(*_FAILURES), storage.open_file(listing.path_of(name)) as stream:
        return _in_packed(name, head, stream)
    return None


def may_hide_ids(name: str, head: bytes) -> bool:
    """Whether its first bytes speak against what its name says it is."""
    content = signatures.inflated_start(head) or head
    if signatures.is_text(content):
        return _shows_ids(content)
    if _is_packed(head) or head.startswith(signatures.HDF5):
        return not file_names.is_known_as_weights(name)
    return signatures.is_token_store(head) or numbers.likely_dtype(head) is not None or (bool(head) and not any(head))


def _is_packed(head: bytes) -> bool:
    return head.startswith((signatures.ZIP, *signatures.COMPRESSED)) or signatures.is_tar(head)


def _in_plain(name: str, head: bytes) -> Optional[Held]:
    kind = signatures.other_kind(head)
    if kind:
        return kind
    if signatures.is_text(head) or (file_names.has_text_extension(name) and signatures.is_mostly_text(head)):
        is_placeholder = signatures.known_format(head) == signatures.LFS_POINTER and not file_names.has_text_extension(
            name
        )
        is_cut = not head and name.endswith((".pt", ".pth", ".safetensors"))
        if is_placeholder or is_cut or _STORE_EXTENSION.search(name) or _shows_ids(head):
            return None
        return "text" if head else "empty", Why.NO_IDS
    is_floats = not signatures.known_format(head) and not numbers.likely_dtype(head) and numbers.are_floats(head)
    return ("an array of floats", Why.NO_IDS) if is_floats else None


def _shows_ids(head: bytes) -> bool:
    """In JSON, in a table with a heading, or as lines of nothing but numbers."""
    text = head.replace(b"\0", b"").decode("latin-1").lstrip("\xef\xbb\xbf\xff\xfe \t\r\n")
    if text.startswith(("[", "{")) and any(map(_is_tokens, _KEY_OF_IDS.findall(text))):
        return True
    if text.startswith("{") and _PANDAS_IDS.match(text):
        return True
    text = _WHOLE_FLOAT.sub(_without_exponent, text.rpartition(" ")[0]) if "e+" in text else text
    heading = _CSV_HEADER.match(text)
    if heading and any(map(_is_tokens, re.findall(r"[\w.]+", heading[0]))) and _LIST_OF_INTEGERS.search(text):
        return bool(re.search(r"[0-9](, *| +)-?[0-9]+ *[\]\"]|[0-9] [0-9]+ [0-9]", text))
    found = [] if text.strip("0123456789-,[] \t\r\n") else re.findall(r"-?[0-9]+", text)[:-1]
    are_row_numbers = len(set(found)) == len(found) > 16
    return bool(found) and not are_row_numbers and _LONG_LIST.search(text) is not None


def _without_exponent(found: Match[str]) -> str:
    return str(int(float(found[0]))) if float(found[0]).is_integer() else found[0]


def _is_tokens(name: str) -> bool:
    """A usual name only: configurations list `suppress_tokens` and `stop_token_ids`."""
    return name in roles.DEFAULT_NAMES[roles.TOKEN] or roles.parse(name).usual == "input_ids"


def _in_packed(name: str, head: bytes, stream: BinaryIO) -> Optional[Held]:
    if head.startswith(signatures.ZIP):
        with zipfile.ZipFile(stream) as archive:
            infos = islice((info for info in archive.infolist() if not info.is_dir()), _MEMBERS_SEEN)
            return _in_members((info.filename, archive.open(info).read(HEAD_BYTES)) for info in infos)
    inner, is_zstd = file_names.uncompressed(name), head.startswith(signatures.ZSTD)
    start = compression.content_start(stream, HEAD_BYTES) if is_zstd else _inflating(head, stream).read(HEAD_BYTES)
    if is_zstd and not start:  # It needs a library that may be absent.
        return ("compressed text", Why.NO_IDS) if inner != name and file_names.has_text_extension(inner) else None
    if not signatures.is_tar(start):
        held = _in_plain(inner, start)
        return held and (f"compressed {held[0]}" if held[0] == "text" else held[0], held[1])
    stream.seek(0)
    with tarfile.open(fileobj=_inflating(head, stream), mode="r|") as tar:
        return _in_members(_tar_members(tar))


def _inflating(head: bytes, stream: BinaryIO) -> Any:
    if head.startswith(signatures.GZIP):
        return gzip.GzipFile(fileobj=stream)
    return bz2.BZ2File(stream) if head.startswith(b"BZh") else lzma.LZMAFile(stream) if head[:1] == b"\xfd" else stream


def _tar_members(tar: tarfile.TarFile) -> Iterator[Tuple[str, bytes]]:
    for member in islice(tar, _MEMBERS_SEEN):
        content = tar.extractfile(member) if member.isfile() else None
        if content:
            yield member.name, content.read(HEAD_BYTES)
        if member.offset_data + member.size > _BYTES_SEEN:
            return


def _in_members(members: Iterator[Tuple[str, bytes]]) -> Optional[Held]:
    count = 0
    for path, head in members:
        name, count = path.rpartition("/")[2], count + 1
        inflated = signatures.inflated_start(head)
        held = _in_plain(name, head) if inflated is None else _in_plain(file_names.uncompressed(name), inflated)
        if not held and not (file_names.known_as(name) and not may_hide_ids(name, head)):
            return None
    return ("an archive of text or other files without ids", Why.NO_IDS) if count else None
