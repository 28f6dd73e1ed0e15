"""Decides which features are drawn, and which are only listed."""

from typing import List, NamedTuple, Optional, Sequence

from t2t_guard.auditor.output.page.chart import Chart
from t2t_guard.auditor.output.page.histograms import id_chart, length_chart
from t2t_guard.auditor.results.report import FeatureSummary

MAX_DRAWN = 12


class Drawn(NamedTuple):
    summary: FeatureSummary
    ids: Optional[Chart] = None
    lengths: Optional[Chart] = None
    allowed: int = 0  # Known only if every record is drawn.
    sample_step: int = 1


class Features(NamedTuple):
    drawn: List[Drawn]
    listed: List[FeatureSummary]
    others: List[FeatureSummary]


def arrange_features(summaries: Sequence[FeatureSummary]) -> Features:
    """Those with bad ids come first, then the unchecked, the good and the empty."""
    with_ids = [summary for summary in summaries if summary._is_id]
    with_ids.sort(key=lambda one: () if one._bad_ids else (not one.ids, one.checked and one.ids > 0))
    return Features([*map(_drawn, with_ids[:MAX_DRAWN])], with_ids[MAX_DRAWN:], [s for s in summaries if not s._is_id])


def _drawn(summary: FeatureSummary) -> Drawn:
    histograms = summary._histograms
    if not histograms:
        return Drawn(summary)
    allowed = summary.ids - sum(histograms.good.bins) - summary._bad_ids if histograms.sample_step == 1 else 0
    charts = id_chart(histograms, summary.vocab_size), length_chart(histograms.lengths)
    return Drawn(summary, *charts, allowed, histograms.sample_step)
