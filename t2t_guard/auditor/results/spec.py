"""What a scan is asked to do."""

from typing import NamedTuple, Optional, Tuple

NO_BOUND = 2**31  # With no bound known, an id must still survive the cast to int32.


class ScanRule(NamedTuple):
    name: str
    bound: int
    allowed: Tuple[int, ...] = ()
    bytes_are_wrong: bool = False  # Other records hold this feature as integers.
    may_mend: bool = True
    pad: int = 0
    eos: int = 1


class ScanSpec(NamedTuple):
    rules: Tuple[ScanRule, ...]
    max_findings: int = 100  # For errors, and again for warnings.
    histograms: bool = False
    repair_mode: Optional[str] = None
    unknown_id: Optional[int] = None  # What a repair maps bad ids to.
