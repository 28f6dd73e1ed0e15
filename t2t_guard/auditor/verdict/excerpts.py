"""Shows ids as text, with the bad ones marked."""

from itertools import groupby
from typing import Iterator, Optional, Sequence

from t2t_guard.auditor.plan.bounds import Bound
from t2t_guard.auditor.results.tally import CONTEXT_RADIUS, NO_BOUND, Event
from t2t_guard.vocab import Vocabulary


def marked(ids: Sequence[int], bound: Bound, vocabulary: Optional[Vocabulary]) -> str:
    """`the cat >>-1 x3<< <EOS>`; without a vocabulary, `4 17 >>-1 x3<< 1`."""
    return " ".join(filter(None, _pieces(ids, bound, vocabulary)))


def _pieces(ids: Sequence[int], bound: Bound, vocabulary: Optional[Vocabulary]) -> Iterator[str]:
    for is_in_table, run in groupby(ids, lambda value: 0 <= value < (bound.size or NO_BOUND)):
        if is_in_table:
            values = list(run)
            yield vocabulary.decode(values).strip(" ") if vocabulary else " ".join(map(str, values))
            continue
        for value, repeats in groupby(run):
            count = len(list(repeats))
            text = f"{value} x{count}" if count > 1 else str(value)
            yield f"({text})" if value in bound.allow else f">>{text}<<"


def event_context(event: Event, bound: Bound, vocabulary: Optional[Vocabulary]) -> str:
    may_go_on = event.context_start + len(event.context) > event.position + CONTEXT_RADIUS
    before, after = "... " if event.context_start else "", " ..." if may_go_on else ""
    return before + marked(event.context, bound, vocabulary) + after
