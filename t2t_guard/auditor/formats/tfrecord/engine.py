"""The scanner of TFRecords: the C extension if it was built, else the Python fallback."""

import os
from typing import TYPE_CHECKING, List, Optional, Sequence, Tuple

from t2t_guard.auditor.checks.ids import fault_of
from t2t_guard.auditor.formats.compiled import FALLBACK, CompiledScanner, Faults, acyclic, chosen_scanner
from t2t_guard.auditor.formats.masks import takes_floats
from t2t_guard.auditor.formats.tfrecord.faults import IN_RECORDS
from t2t_guard.auditor.formats.tfrecord.packing import Form, Packing, Packings
from t2t_guard.auditor.results.kinds import SIGN_FAULTS
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan, Group, Tally
from t2t_guard.formatting import stored_name

if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object

_FAULTS = Faults(*map(fault_of, Group), *IN_RECORDS, *SIGN_FAULTS)


class Scanner(Protocol):
    packings: Packings

    def scan(self, data: memoryview, stop: int, record: int, offset: int) -> Tuple[int, int]:
        """Checks the whole, intact records at the front of `data` that start before index `stop`.

        `record` and `offset` place the first one in its file. Returns the bytes and records used.
        """

    def scan_file(self, descriptor: int, size: int, stop: int, record: int, offset: int) -> List[Tuple[int, int]]:
        """Likewise from `offset` on, in a few pieces that it reads itself. It may decline."""

    def find_header(self, data: memoryview) -> int:
        """Where the first valid header of a record under 4 GiB starts, or -1."""

    def frame(self, payloads: Tuple[bytes, ...]) -> bytes:
        """Makes records of them."""

    def tally(self) -> Tally: ...

    def take_output(self) -> Tuple[bytes, bytes, bytes]:
        """For a repair: the records since the last call, what was mended, and what was left. See native/mend.c."""


def new_scanner(spec: ScanSpec, name: Optional[str] = None, packings: Optional[Packings] = None) -> Scanner:
    name, packings = name or chosen_scanner(spec), _with_masks(spec, packings or {})
    if name != FALLBACK:
        return _NativeScanner(name, spec, packings)
    from t2t_guard.auditor.formats.tfrecord.fallback.scanner import FallbackScanner  # NumPy is slow to import.

    return FallbackScanner(spec, packings)


def _with_masks(spec: ScanSpec, packings: Packings) -> Packings:
    return {**{rule.name: Packing(Form.FLOATS) for rule in spec.rules if takes_floats(rule.name)}, **packings}


def scan_files(files: Sequence[Tuple[str, int]], spec: ScanSpec) -> List[Optional[FileScan]]:
    """Reads and scans local files of these sizes, without the GIL. None for one that is not all intact records."""
    name = chosen_scanner(spec)
    if name == FALLBACK:
        return [None] * len(files)
    return _NativeScanner(name, spec, _with_masks(spec, {})).scan_files(files)


class _NativeScanner(CompiledScanner):
    def __init__(self, kernel: str, spec: ScanSpec, packings: Packings) -> None:
        super().__init__(kernel, spec, _FAULTS)
        self.find_header, self.frame, self.take_output = self._c.find_header, self._c.frame, self._c.take_output
        self._finder, self.packings = spec.finder, packings
        for name, one in packings.items():
            self._c.set_packing(stored_name(name), *one.for_c)

    def scan(self, data: memoryview, stop: int, record: int, offset: int) -> Tuple[int, int]:
        used, count = self._c.scan(data, stop, record, offset)
        if self._finder:
            self._finder.keep(record + count, self.take_found())
        return used, count

    def scan_file(self, descriptor: int, size: int, stop: int, record: int, offset: int) -> List[Tuple[int, int]]:
        counts = self._c.scan_file(descriptor, size, stop, record, offset)
        if self._finder:
            self._finder.keep(record + sum(counts[1::2]), self.take_found())
        return list(zip(counts[::2], counts[1::2]))

    def scan_files(self, files: Sequence[Tuple[str, int]]) -> List[Optional[FileScan]]:
        paths, sizes = zip(*files)
        found = self._c.scan_files(tuple(zip(os.fsencode("\0".join(paths)).split(b"\0"), sizes)))
        scans = (one and FileScan(one[0], self.tally_of(one[1]), {}, end=size) for one, size in zip(found, sizes))
        return [acyclic(scan) for scan in scans]
