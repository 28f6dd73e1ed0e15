"""Chooses the scanner: the C extension if it was built, else the Python fallback."""

import importlib
import os
from typing import TYPE_CHECKING, Any, List, Optional, Tuple

from t2t_guard.auditor.results.tally import ScanSpec
from t2t_guard.errors import AuditError

FALLBACK = "python"

if TYPE_CHECKING:
    from typing import Protocol

    class Scanner(Protocol):
        def scan(self, data: memoryview, stop: int, record: int, offset: int) -> Tuple[int, int]:
            """Checks the whole, intact records at the front of `data` that start before index `stop`.

            `record` and `offset` place the first one in its file. Returns the bytes and records used.
            """

        def find_header(self, data: memoryview) -> int:
            """Where the first valid header of a record under 4 GiB starts, or -1."""

        def result(self) -> Tuple[Any, ...]:
            """The argument of Tally.from_plain."""

        def take_output(self) -> Tuple[bytes, bytes, bytes]:
            """What a repair kept, dropped and changed since the last call. See native/mend.c."""


def _native() -> Optional[Any]:
    try:
        return importlib.import_module("t2t_guard.auditor.formats.tfrecord._native")
    except ImportError:
        return None


def scanner_names() -> List[str]:
    """The scanners that run here, fastest first."""
    native = _native()
    return [*(native.kernels() if native else []), FALLBACK]


def chosen_scanner() -> str:
    names = scanner_names()
    name = os.environ.get("T2T_GUARD_SCANNER") or names[0]
    if name not in names:
        raise AuditError(f"T2T_GUARD_SCANNER is {name}, but this machine has only: {', '.join(names)}")
    return name


def new_scanner(name: str, spec: ScanSpec) -> "Scanner":
    native = _native()
    if name != FALLBACK and native:
        return native.Scanner(name, *spec)
    from t2t_guard.auditor.formats.tfrecord.fallback.scanner import FallbackScanner  # It imports numpy, which is slow.

    return FallbackScanner(spec)
