"""How much of a sample is learned, padding and truncated."""

from typing import Dict, List, NamedTuple, Optional, Sequence

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.endings import Endings, cut_records, is_packed, piled_up
from t2t_guard.auditor.checks.sampled.lessons import Learning
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy
from t2t_guard.auditor.checks.sampled.sample import Sample
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.schema import loss


class Shares(NamedTuple):
    """Each is None where it cannot be told."""

    learned: Optional[float] = None  # Of the tokens that are not padding.
    padding: Optional[float] = None
    truncated: Optional[float] = None  # Of the records.
    lengths: Dict[str, int] = {}  # noqa: RUF012  # The median of each text, without its padding.


def find_shares(sample: Sample, learning: Learning, endings: Sequence[Endings]) -> Shares:
    texts = {name: rows for name, rows in learning.rows.items() if rows and not loss.is_decoder_input(name)}
    rows = [row for own in texts.values() for row in own]
    marks = b"".join(row.marks for row in rows)
    if not marks:
        return Shares()
    real = len(marks) - marks.count(PADDING)
    is_by_token = learning.is_known and all(one.task != tasks.QUESTION_ANSWERING for one in learning.lessons)
    learned = marks.count(LEARNED) / max(real, 1) if is_by_token else None
    if sample.is_stream:
        return Shares(learned)
    padding = None if any(row.shown_by is ShownBy.GUESS for row in rows) else marks.count(PADDING) / len(marks)
    whole = {name: own for name, own in texts.items() if not any(row.record.is_cut for row in own)}
    lengths = {name: sorted(row.length for row in own)[len(own) // 2] for name, own in whole.items()}
    return Shares(learned, padding, _truncated(sample, whole, endings) if whole == texts else None, lengths)


def _truncated(sample: Sample, texts: Dict[str, List[Marked]], endings: Sequence[Endings]) -> Optional[float]:
    cut = [cut_records(sample, one) for one in endings]
    has_varied_lengths = any(len({row.length for row in rows}) > 1 for rows in texts.values())
    can_tell = endings or (has_varied_lengths and any(name in sample.special for name in texts))
    if None in cut or not can_tell or is_packed(sample):
        return None
    rows = [row for own in (*cut, *map(piled_up, texts.values())) for row in own or ()]
    return len({id(row.record) for row in rows}) / len(sample.records)
