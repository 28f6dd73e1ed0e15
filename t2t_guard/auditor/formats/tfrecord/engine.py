"""The scanner of TFRecords: the C extension if it was built, else the Python fallback."""

from typing import TYPE_CHECKING, Optional, Tuple

from t2t_guard.auditor.checks.ids import fault_of
from t2t_guard.auditor.formats.compiled import FALLBACK, CompiledScanner, Faults, chosen_scanner
from t2t_guard.auditor.formats.tfrecord.faults import IN_RECORDS
from t2t_guard.auditor.results.kinds import SIGN_FAULTS
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import Group, Tally

if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object

_FAULTS = Faults(*map(fault_of, Group), *IN_RECORDS, *SIGN_FAULTS)


class Scanner(Protocol):
    def scan(self, data: memoryview, stop: int, record: int, offset: int) -> Tuple[int, int]:
        """Checks the whole, intact records at the front of `data` that start before index `stop`.

        `record` and `offset` place the first one in its file. Returns the bytes and records used.
        """

    def find_header(self, data: memoryview) -> int:
        """Where the first valid header of a record under 4 GiB starts, or -1."""

    def tally(self) -> Tally: ...

    def take_output(self) -> Tuple[bytes, bytes, bytes]:
        """For a repair: the records since the last call, what was mended, and what was left. See native/mend.c."""


def new_scanner(spec: ScanSpec, name: Optional[str] = None) -> Scanner:
    name = name or chosen_scanner()
    if name != FALLBACK:
        return _NativeScanner(name, spec)
    from t2t_guard.auditor.formats.tfrecord.fallback.scanner import FallbackScanner  # It imports numpy, which is slow.

    return FallbackScanner(spec)


class _NativeScanner(CompiledScanner):
    def __init__(self, kernel: str, spec: ScanSpec) -> None:
        super().__init__(kernel, spec, _FAULTS)
        self.scan, self.find_header, self.take_output = self._c.scan, self._c.find_header, self._c.take_output
