"""Seeks held-out records in training during the one pass over each, so held-out splits must be read first."""

from contextlib import suppress
from typing import Iterable, List, Optional, Sequence

from t2t_guard.auditor.formats.finder import Enough, Finder
from t2t_guard.auditor.objects.rows import Rows
from t2t_guard.auditor.plan import copies
from t2t_guard.auditor.plan.planner import DatasetPlan
from t2t_guard.auditor.results.spec import Purpose
from t2t_guard.auditor.run.copies import sieves_of
from t2t_guard.auditor.run.tasks import DatasetResult


def training_last(names: Iterable[str]) -> List[str]:
    return sorted(names, key=lambda name: bool((copies.side_of("", name) or [False])[0]))


def finder_for(plan: DatasetPlan, earlier: Sequence[DatasetResult]) -> Optional[Finder]:
    side = copies.side_of("", plan.dataset.label) if copies.may_overlap(plan) else None
    search = side and copies.first_search(plan, Purpose.TRAINING if side.is_training else Purpose.HELD_OUT)
    if not side or not search:
        return None
    held_out = [found for result in earlier for found in result.searched.get(Purpose.HELD_OUT, {}).values() if found]
    if not side.is_training:
        return Finder(search._replace(most_records=copies.MAX_HELD_OUT - sum(found.records for found in held_out)))
    sieve = sieves_of(held_out).get(search.features)
    return Finder(search._replace(sieve=sieve)) if sieve else None


def show_rows(finder: Optional[Finder], stretch: Iterable[Rows]) -> None:
    if finder and finder.records != finder.search.most_records:
        with suppress(Enough):
            for rows in stretch:
                finder.add_columns(finder.records, rows.size, rows.columns)
