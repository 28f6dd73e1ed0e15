"""Audits a recipe's good data, and a copy with each mistake that can occur in it."""

from typing import Any, Dict, Iterator, List, NamedTuple

import numpy as np

from benchmarks.evaluation.recipes.mistakes import MISTAKES
from benchmarks.evaluation.recipes.recipe import Recipe, Row
from t2t_guard import audit

GOOD = "good"


class Trial(NamedTuple):
    recipe: str
    tokenizer: str
    mistake: str  # Or GOOD.
    is_right: bool
    messages: List[str]


def judge(recipe: Recipe) -> Iterator[Trial]:
    """The copies are splits of one audit, so that the tokenizer is loaded once."""
    planted = {name: one for name, one in MISTAKES.items() if one.can_occur(recipe)}
    copies = {name: [one.plant(recipe, batch) for batch in recipe.batches] for name, one in planted.items()}
    splits = {name: _as_given(recipe, batches) for name, batches in {GOOD: recipe.batches, **copies}.items()}
    report = audit(splits, batched=recipe.is_collated, max_findings=0, **recipe.settings)
    for name in splits:
        findings = [one for one in report.findings if one.file == name and one.kind not in _BETWEEN_SPLITS]
        is_right = any(one.kind == planted[name].kind for one in findings) if name in planted else not findings
        yield Trial(
            recipe.name, recipe.tokenizer, name, is_right, [f"{one.kind}: {one.message}" for one in findings[:2]]
        )


_BETWEEN_SPLITS = ("split_overlap", "duplicate_shard")


def _as_given(recipe: Recipe, batches: List[List[Row]]) -> List[Dict[str, Any]]:
    if not recipe.is_collated:
        return batches[0]
    return [{name: np.array([row[name] for row in rows]) for name in rows[0]} for rows in batches]
