"""What a scan is asked to do."""

from enum import IntEnum
from typing import NamedTuple, Optional, Tuple

from t2t_guard.schema import roles

NO_BOUND = 2**31  # With no bound known, an id must still survive the cast to int32.
MAX_FILLERS = 4


class Sign(IntEnum):
    """What a sequence can show apart from bad ids. Scans count these; the verdict decides what they mean."""

    LENGTH_DIFFERS = 0  # From its partner's.
    TOO_LONG = 1
    POINTS_OUTSIDE = 2  # It holds a position past its partner's end.
    UNUSUAL_LENGTH = 3
    ONLY_FILLERS = 4


class ScanRule(NamedTuple):
    name: str
    bound: int
    allowed: Tuple[int, ...] = ()
    role: Optional[str] = roles.TOKEN  # None for a feature that a repair only keeps aligned.
    bytes_are_wrong: bool = False  # Other records hold this feature as integers.
    eos: Optional[int] = 1
    # For the signs.
    partner: Optional[str] = None
    max_length: Optional[int] = None
    usual_length: Optional[int] = None
    fillers: Tuple[int, ...] = ()
    error_signs: Tuple[Sign, ...] = ()  # These make a record bad.
    # For a repair.
    may_mend: bool = False
    pad: Optional[int] = 0
    ends_are_padding: bool = True  # False where -1 stands for an unknown word.
    parallel: Tuple[str, ...] = ()  # Features with one value for each of its ids.
    is_pointed_at: bool = False  # Another feature holds positions in it.

    @property
    def holds_ids(self) -> bool:
        return self.role not in (roles.MASK, None)

    @property
    def points_into_partner(self) -> bool:
        return roles.points_into_record(self.name)


class ScanSpec(NamedTuple):
    rules: Tuple[ScanRule, ...]
    max_findings: int = 100  # For errors, and again for warnings.
    histograms: bool = False
    repair_mode: Optional[str] = None
    unknown_id: Optional[int] = None  # What a repair maps bad ids to.
    sample_step: int = 1  # A power of two. Histograms of good ids and lengths may draw one record in so many.

    def rule_for(self, name: str) -> Optional[ScanRule]:
        return next((rule for rule in self.rules if rule.name == name), None)
