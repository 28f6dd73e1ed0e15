"""Runs the auditor on a problem's shards."""

from typing import Any, Dict, Sequence

from t2t_guard.auditor.report import Report
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.results.kinds import INFERRED
from t2t_guard.auditor.stages import run_audit
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.rules import IdRule
from t2t_guard.storage import basename
from t2t_guard.t2t import messages
from t2t_guard.t2t.state import state_of


def audit_shards(problem: Any, rules: Dict[str, IdRule], paths: Sequence[str] = ()) -> Report:
    """By bounds rather than by name, because a subtask need not be registered."""
    request = Request(
        list(paths) or str(state_of(problem).data_dir),
        problem=problem.dataset_filename(),
        features=sorted(rules) or None,
        vocab_size={feature: rule.vocab_size for feature, rule in rules.items()},
        allow={feature: rule.allow for feature, rule in rules.items() if rule.allow},
        ignore=INFERRED,
    )
    return run_audit(request)


def log_warnings(problem: Any, paths: Sequence[str]) -> None:
    """What t2t-audit finds in new shards beyond the ranges, which generation has checked."""
    try:
        report = run_audit(Request(list(paths), problem=problem.dataset_filename()))
    except AuditError as error:  # As for a store that TensorFlow reaches and fsspec does not.
        messages.warn(printable(f"the new shards were checked for bad ids, but not audited further: {error}"))
        return
    findings = [one for one in report.findings if one.severity == "warning" or one.kind in INFERRED]
    first_of_each = {(one.kind, one.feature): one for one in reversed(findings)}
    for one in reversed(list(first_of_each.values())):
        record = "" if one.record is None else f" record {one.record}"
        messages.warn(printable(f"{one.kind} in {basename(one.file)}{record}: {one.message}"))
