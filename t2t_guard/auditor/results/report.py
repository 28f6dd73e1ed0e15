"""The result of an audit. The attributes are the JSON report's keys; see docs/formats.md."""

from dataclasses import dataclass, field, fields
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.results.files import PassedOver, Unchecked
from t2t_guard.auditor.results.tally import Histograms
from t2t_guard.vocab import Vocabulary

FORMAT_VERSION = 1
EXIT_CODES = {"clean": 0, "faulty": 1, "incomplete": 3}
PADDING, READ, LEARNED = range(3)  # What a token is to the loss.


class Excerpt(NamedTuple):
    """`the cat >>-1 x3<< <EOS>`; without a vocabulary, `4 17 >>-1 x3<< 1`."""

    pieces: Tuple[Tuple[str, bool], ...]  # Text, and whether it is at fault.

    def __str__(self) -> str:
        return " ".join(f">>{text}<<" if is_bad else text for text, is_bad in self.pieces)

    def within(self, has_more_before: bool, has_more_after: bool) -> "Excerpt":
        more = (("...", False),)
        return Excerpt(more * has_more_before + self.pieces + more * has_more_after)


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    file: str
    record: Optional[int] = None
    offset: Optional[int] = None
    feature: Optional[str] = None
    position: Optional[int] = None
    value: Optional[int] = None
    message: str = ""
    context: Optional[str] = None
    _excerpt: Optional[Excerpt] = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class FileSummary:
    path: str
    records: Optional[int]
    compression: Optional[str]
    bad_records: Optional[int]
    format: str = "tfrecord"


@dataclass(frozen=True)
class FeatureSummary:
    dataset: str
    name: str
    checked: bool
    vocab_size: Optional[int]
    vocab_source: Optional[str]
    ids: int
    min: Optional[int]
    max: Optional[int]
    _is_id: bool = field(default=False, repr=False)
    _histograms: Optional[Histograms] = field(default=None, repr=False, compare=False)
    role: Optional[str] = None
    min_length: Optional[int] = None
    max_length: Optional[int] = None
    _partner: Optional[str] = field(default=None, repr=False)
    _is_left_out: bool = field(default=False, repr=False)  # Its name says ids, but --features lacks it.
    _negative_ids: int = field(default=0, repr=False)
    _too_large_ids: int = field(default=0, repr=False)

    @property
    def _bad_ids(self) -> int:
        return self._negative_ids + self._too_large_ids


@dataclass(frozen=True)
class DatasetSummary:
    name: str
    task: Optional[str]
    task_source: Optional[str]  # The flag or the model that says so, or "the data".
    # Shares of a sample, or None where they cannot be told.
    learned: Optional[float] = None  # Of the tokens that are not padding.
    padding: Optional[float] = None
    truncated: Optional[float] = None  # Of the records.
    _lengths: Tuple[Tuple[str, int], ...] = field(default=(), repr=False)  # Each text's median, without padding.


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    evidence: str
    fix: str
    _forbids_repair: bool = field(default=False, repr=False)  # Ids that are in range are wrong too.


class WholeText(NamedTuple):
    """One feature of a record, for the page, which decodes it token by token."""

    ids: Sequence[int]
    marks: bytes  # PADDING, READ or LEARNED.
    vocabulary: Vocabulary  # Of these ids alone.
    labels: Sequence[int] = ()  # Where they are not the ids themselves: a class for each, or a masked token.
    are_classes: bool = False
    is_cut: bool = False


@dataclass(frozen=True)
class DecodedText:
    file: str
    record: int
    feature: str
    text: str
    learned: Optional[Tuple[Tuple[int, int], ...]] = None  # Spans of `text`. None if nothing says what is learned.
    _whole: Optional[WholeText] = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class SampleSummary:
    dataset: str
    records: int  # Or windows of a stream.
    decoded: Tuple[DecodedText, ...]
    _files_left_out: int = field(default=0, repr=False)


@dataclass(frozen=True)
class SplitLoss:
    split: str
    records_in: int  # With those that the manifest lists, or that an unreadable shard probably held.
    records_lost: int
    bytes_in: int
    bytes_lost: int


@dataclass(frozen=True)
class RepairSummary:
    repair_dir: str
    log: str
    records_in: int
    records_out: int
    mended: int
    quarantined: int
    splits: Tuple[SplitLoss, ...] = ()


@dataclass(frozen=True)
class ReportData:
    """../report.py adds the ways to show it."""

    status: str
    scanner: str
    records: int
    bad_records: int
    counts: Dict[str, int]
    files: Tuple[FileSummary, ...]
    features: Tuple[FeatureSummary, ...]
    findings: Tuple[Finding, ...]
    diagnoses: Tuple[Diagnosis, ...]
    unchecked: Tuple[Unchecked, ...]
    notes: Tuple[str, ...]
    repair: Optional[RepairSummary] = None
    passed_over: Tuple[PassedOver, ...] = ()
    samples: Tuple[SampleSummary, ...] = ()
    datasets: Tuple[DatasetSummary, ...] = ()
    _collated_rows: int = field(default=0, repr=False)  # Of `records`, those that a trainer's collator made of others.

    def to_dict(self) -> Dict[str, Any]:
        """The JSON report."""
        return {"format_version": FORMAT_VERSION, **_plain(self)}


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value) if not f.name.startswith("_")}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return dict(value) if isinstance(value, dict) else value
