"""A dataset's task, and how much of its sample is learned, padding and truncated."""

from dataclasses import replace
from typing import Dict, List, Optional, Sequence

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.endings import Endings, cut_records, is_packed, piled_up
from t2t_guard.auditor.checks.sampled.lessons import Learning
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy
from t2t_guard.auditor.checks.sampled.sample import Sample
from t2t_guard.auditor.results.report import LEARNED, PADDING, DatasetSummary
from t2t_guard.schema import loss
from t2t_guard.schema.feature import Source


def stated_summary(label: str, sample: Sample) -> DatasetSummary:
    origin = sample.schema.task_origin
    return DatasetSummary(label, sample.schema.task, origin.name if origin else None)


def summarize(label: str, sample: Sample, learning: Learning, endings: Sequence[Endings]) -> DatasetSummary:
    summary, origin = stated_summary(label, sample), sample.schema.task_origin
    shown = [one.task for one in learning.lessons if one.task and not one.is_assumed]
    if shown and (origin is None or origin.source is Source.DATA):  # A sample says more than a scan's totals do.
        summary = DatasetSummary(label, shown[0], "the data")
    texts = {name: rows for name, rows in learning.rows.items() if rows and not loss.is_decoder_input(name)}
    rows = [row for own in texts.values() for row in own]
    marks = b"".join(row.marks for row in rows)
    if marks and learning.is_known and all(one.task != tasks.QUESTION_ANSWERING for one in learning.lessons):
        summary = replace(summary, learned=marks.count(LEARNED) / max(len(marks) - marks.count(PADDING), 1))
    if not marks or sample.is_stream:
        return summary
    whole = {name: own for name, own in texts.items() if not any(row.record.is_cut for row in own)}
    return replace(
        summary,
        padding=None if any(row.shown_by is ShownBy.GUESS for row in rows) else marks.count(PADDING) / len(marks),
        truncated=_truncated(sample, whole, endings) if len(whole) == len(texts) else None,
        _lengths=tuple((name, sorted(row.length for row in own)[len(own) // 2]) for name, own in whole.items()),
    )


def _truncated(sample: Sample, texts: Dict[str, List[Marked]], endings: Sequence[Endings]) -> Optional[float]:
    cut = [cut_records(sample, one) for one in endings]
    has_varied_lengths = any(len({row.length for row in rows}) > 1 for rows in texts.values())
    can_tell = endings or (has_varied_lengths and any(name in sample.special for name in texts))
    if None in cut or not can_tell or is_packed(sample):
        return None
    lose_eos = {one.lesson.text.name for one, own in zip(endings, cut) if own}  # There, a record with one is whole.
    piles = (piled_up(rows) for name, rows in texts.items() if name not in lose_eos)
    rows = [row for own in (*cut, *piles) for row in own or ()]
    return len({id(row.record) for row in rows}) / len(sample.records)
