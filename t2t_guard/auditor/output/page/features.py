"""Decides which features are drawn, and which are only listed."""

from typing import List, NamedTuple, Optional, Sequence

from t2t_guard.auditor.output.page.chart import Chart
from t2t_guard.auditor.output.page.histograms import id_chart, length_chart
from t2t_guard.auditor.results.report import FeatureSummary

MAX_DRAWN = 12


class IdFeature(NamedTuple):
    summary: FeatureSummary
    negative: int = 0
    too_large: int = 0
    allowed: int = 0  # Known only if every record is drawn.
    sample_step: int = 1

    @property
    def bad(self) -> int:
        return self.negative + self.too_large

    @property
    def ids_drawn(self) -> Optional[Chart]:
        histograms = self.summary._histograms
        return id_chart(histograms, self.summary.vocab_size) if histograms else None

    @property
    def lengths_drawn(self) -> Optional[Chart]:
        histograms = self.summary._histograms
        return length_chart(histograms.lengths) if histograms else None


class Features(NamedTuple):
    drawn: List[IdFeature]
    listed: List[IdFeature]
    others: List[FeatureSummary]


def arrange_features(summaries: Sequence[FeatureSummary]) -> Features:
    with_ids = sorted((_counted(summary) for summary in summaries if summary._is_id), key=_rank)
    return Features(with_ids[:MAX_DRAWN], with_ids[MAX_DRAWN:], [s for s in summaries if not s._is_id])


def _rank(feature: IdFeature) -> int:
    """Those with bad ids, the unchecked, the good, the empty."""
    if feature.bad:
        return 0
    if not feature.summary.ids:
        return 3
    return 2 if feature.summary.checked else 1


def _counted(summary: FeatureSummary) -> IdFeature:
    feature, histograms = IdFeature(summary, summary._negative_ids, summary._too_large_ids), summary._histograms
    if not histograms:
        return feature
    if histograms.sample_step > 1:
        return feature._replace(sample_step=histograms.sample_step)
    return feature._replace(allowed=summary.ids - sum(histograms.good.bins) - feature.bad)
