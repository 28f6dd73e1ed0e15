"""Runs the auditor on a problem's shards."""

from typing import Any, Dict, Sequence

from t2t_guard.auditor.report import Report
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.stages import run_audit
from t2t_guard.rules import IdRule
from t2t_guard.t2t.state import state_of


def audit_shards(problem: Any, rules: Dict[str, IdRule], paths: Sequence[str] = ()) -> Report:
    """By bounds rather than by name, because a subtask need not be registered."""
    request = Request(
        list(paths) or str(state_of(problem).data_dir),
        problem=problem.dataset_filename(),
        features=sorted(rules) or None,
        vocab_size={feature: rule.vocab_size for feature, rule in rules.items()},
        allow={feature: rule.allow for feature, rule in rules.items() if rule.allow},
    )
    return run_audit(request)
