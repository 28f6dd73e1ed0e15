"""What a scan is asked to do."""

from enum import IntEnum, auto
from typing import Any, Callable, NamedTuple, Optional, Tuple

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.rules import NO_BOUND as NO_BOUND
from t2t_guard.schema import roles

MAX_FILLERS = 4


class Sign(IntEnum):
    """What a sequence can show apart from bad ids. Scans count these; the verdict decides what they mean."""

    LENGTH_DIFFERS = 0  # From its partner's.
    TOO_LONG = 1
    POINTS_OUTSIDE = 2  # It holds a position past its partner's end.
    UNUSUAL_LENGTH = 3
    ONLY_FILLERS = 4
    HOLDS_PADDING = 5  # Only a RowCheck counts it.


class InC(IntEnum):
    """How far the C may mend a feature by itself."""

    NEVER = 0
    IN_PLACE = 1
    FREELY = 2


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
    refuses_negatives: bool = False  # It is a mask, and is checked as ids are.
    token_count: Optional[int] = None  # The tokenizer's. The bound may be that of a larger table.
    # For the C's share of a repair. See native/mend.c.
    may_mend: InC = InC.NEVER
    kept_still: int = 0  # It mends freely only where so many ids come before any padding.
    pad: Optional[int] = None  # In a mask or a label: what it must hold where its partner has padding.

    @property
    def holds_ids(self) -> bool:
        return self.role in roles.OF_IDS or self.refuses_negatives

    @property
    def points_into_partner(self) -> bool:
        return roles.points_into_record(self.name)


class RowValues(NamedTuple):
    """Arrays with an item for each row. The last two may be plain numbers."""

    is_found: Any
    value: Any = 0
    limit: Any = 0


class RowCheck(NamedTuple):
    """See checks/rows/. It must pickle."""

    fault: Any  # A Fault, whose message may hold `{value}` and `{limit}`; or a Sign, which is only counted.
    features: Tuple[str, ...]  # The finding names the first.
    find: Callable[..., RowValues]  # Takes a Column for each feature, then the settings.
    settings: Tuple[Any, ...] = ()

    def is_hidden_by(self, ignore: Tuple[str, ...]) -> bool:
        return isinstance(self.fault, Fault) and self.fault.is_hidden_by(ignore)


class Text(NamedTuple):
    """A token feature in a repair."""

    name: str
    pad: int = 0
    needs_cover: bool = False  # Its padding is harmless only under a mask of 0 or labels of -100.
    ends_are_padding: bool = True  # False where -1 stands for an unknown word.
    keeps_ignore_index: bool = False  # A loss may read it, so -100 may mean "ignore".


class Parallel(NamedTuple):
    """Features with one value for each position, which a repair mends together."""

    texts: Tuple[Text, ...]
    masks: Tuple[str, ...] = ()
    labels: Tuple[str, ...] = ()  # Those that take -100.
    weights: Tuple[str, ...] = ()  # Of the loss.
    indexes: Tuple[str, ...] = ()  # Types and positions.
    riders: Tuple[str, ...] = ()  # Any others. They move, and keep their values.
    may_move_eos: bool = True
    may_shift_words: bool = True  # When padding before them is stripped.
    # These seem not to depend on the ids. In a record where one might, nothing moves.
    possible_places: Tuple[str, ...] = ()  # Whole numbers that could be positions or lengths.
    other_lists: Tuple[str, ...] = ()  # They could have a value for each id.
    keeps_start: bool = False  # Some feature could count from it, so padding before the first word stays.

    @property
    def watched(self) -> Tuple[str, ...]:
        return (*self.possible_places, *self.other_lists)

    @property
    def names(self) -> Tuple[str, ...]:
        texts = (text.name for text in self.texts)
        return (*texts, *self.labels, *self.masks, *self.weights, *self.indexes, *self.riders)


class Purpose(IntEnum):
    HELD_OUT = auto()  # The fingerprint of each record.
    TRAINING = auto()  # Those that pass the sieve of the held-out ones. Only this search is part of a scan.
    FIRST_RECORD = auto()
    WHOLE_SHARD = auto()  # One for all its records, in any order.


class Search(NamedTuple):
    """For copies of records. See checks/fingerprints.py."""

    purpose: Purpose
    features: Tuple[str, ...]
    with_content: int  # The first so many of them count as a record's content.
    least_content: int = 0
    sieve: Optional[bytes] = None  # Without one, every record is found.
    most_records: Optional[int] = None  # Reading stops after so many.


class ScanSpec(NamedTuple):
    rules: Tuple[ScanRule, ...]
    max_findings: int = 100  # For errors, and again for warnings.
    histograms: bool = False
    repair_mode: Optional[str] = None
    unknown_id: Optional[int] = None  # What a repair maps bad ids to.
    sample_step: int = 1  # A power of two. Histograms of good ids and lengths may draw one record in so many.
    checks: Tuple[RowCheck, ...] = ()
    parallels: Tuple[Parallel, ...] = ()  # What a repair may mend. Each of their features has a rule.
    finder: Any = None  # A Finder, which is shown every record that may be sought. It serves one scan.

    def rule_for(self, name: str) -> Optional[ScanRule]:
        return next((rule for rule in self.rules if rule.name == name), None)
