"""Where a flat file's ids lie, and how wide they are. Headers are parsed as text and numbers, never unpickled."""

import ast
import re
import struct
from typing import Optional, Tuple

from t2t_guard.auditor.formats.columnar.faults import Unread, corrupt, cut
from t2t_guard.auditor.formats.flat.array import Array

HEAD_BYTES = 16 * 2**10
NPY_MAGIC = b"\x93NUMPY"
LLMC_HEADER_BYTES = 1024
_LLMC_DTYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}
_LLMC_EVALUATION = 20240522
_MAX_NPY_HEADER = 10_000  # NumPy's own limit.
_MAX_DIMENSIONS = 64


def spelled(dtype: str) -> str:
    """`uint16` as `<u2`."""
    return f"<{dtype[0]}{int(dtype.lstrip('uint')) // 8}"


def is_llmc(head: bytes) -> bool:
    return int.from_bytes(head[:4], "little") in (_LLMC_EVALUATION, *(magic for magic, _ in _LLMC_DTYPES))


def llmc_layout(head: bytes) -> Array:
    if len(head) < LLMC_HEADER_BYTES:
        raise cut("The file ends inside its llm.c header.", len(head))
    magic, version, count = struct.unpack_from("<iiI", head)
    if magic == _LLMC_EVALUATION:
        raise Unread("holds llm.c's evaluation examples, which are not plain ids")
    if (magic, version) not in _LLMC_DTYPES:
        raise Unread(f"has an llm.c header of the unknown version {version}")
    return Array(_LLMC_DTYPES[magic, version], (count,), start=LLMC_HEADER_BYTES)


def is_npy(head: bytes) -> bool:
    """Even with damage to its first bytes."""
    return head.startswith(NPY_MAGIC) or head[10:19] == b"{'descr':"


def is_dtype(text: str) -> bool:
    return re.fullmatch(r"[<>|=]?([iu][1248]|f(2|4|8|12|16)|b1|[cSUVmM][0-9]{1,9}|O[48]?)", text) is not None


def npy_layout(head: bytes) -> Array:
    if len(head) >= 8 and (head[:6] != NPY_MAGIC or head[6:8] not in (b"\1\0", b"\2\0", b"\3\0")):
        raise corrupt("The NumPy header does not begin with its magic bytes and a known version.", 0)
    text_start = 10 if head[6:7] == b"\x01" else 12
    length = int.from_bytes(head[8:text_start], "little")
    if length > _MAX_NPY_HEADER:
        raise Unread(f"has a NumPy header over the limit of {_MAX_NPY_HEADER:,} bytes")
    if len(head) < text_start + length:
        raise cut("The file ends inside its NumPy header.", len(head))
    text = head[text_start : text_start + length].decode("latin-1")
    if re.match(r"\s*\{\s*'descr':\s*\[", text):
        return Array("records", (), start=text_start + length)
    try:
        # Deep nesting overflows the parser's stack on old Pythons, and Python 2 wrote `3L`.
        is_plain = text.count("(") == 1 and not re.search(r"[-+~\[]|\{.*\{", text, re.S)
        is_plain = is_plain and "\\" not in text
        header = ast.literal_eval(re.sub(r"(?<=[0-9])L\b", "", text.lstrip(" \t"))) if is_plain else {}
        dtype, shape, is_column_major = header.pop("descr"), header.pop("shape"), header.pop("fortran_order")
        is_valid = not header and type(dtype) is str and type(shape) is tuple and type(is_column_major) is bool
        is_valid = is_valid and len(shape) <= _MAX_DIMENSIONS and all(type(size) is int for size in shape)
    except (AttributeError, KeyError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        if re.search(r"'descr':\s*'[<>][mM]8\[", text):
            return Array("times", (), start=text_start + length)
        is_valid = False
    if not is_valid or not is_dtype(dtype):
        raise corrupt("The NumPy header cannot be parsed.", 0)
    array = Array(dtype, shape, start=text_start + length)
    return array.column_major() if is_column_major else array


def npy_header(dtype: str, shape: Tuple[int, ...], size: Optional[int] = None) -> bytes:
    """With `size`, it is padded to take the place of a longer one."""
    text = repr({"descr": dtype, "fortran_order": False, "shape": shape})
    size = size or (len(text) + 11 + 63) // 64 * 64
    return NPY_MAGIC + b"\x01\x00" + struct.pack("<H", size - 10) + text.ljust(size - 11).encode() + b"\n"
