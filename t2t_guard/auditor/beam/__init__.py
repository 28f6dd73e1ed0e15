"""The audit as an Apache Beam pipeline. Beam is an extra, so it is imported only on use."""

import importlib.util
from typing import Any, List, Sequence

from t2t_guard.auditor.plan import Plan
from t2t_guard.auditor.tasks import Outcome
from t2t_guard.errors import AuditError

_NEEDS_BEAM = "needs Apache Beam: pip install apache-beam"


def scan_with_runner(plan: Plan, runner: str, runner_args: Sequence[str]) -> List[Outcome]:
    """The outcomes of all rounds, from one job."""
    if not importlib.util.find_spec("apache_beam"):
        raise AuditError(f"--runner {_NEEDS_BEAM}")
    try:
        from t2t_guard.auditor.beam.job import run_job
    except Exception as error:  # As when another package has pinned a protobuf that Beam cannot use.
        cause = " ".join(str(error).split())[:200]
        raise AuditError(f"apache-beam is installed, but does not import: {cause}") from error
    return run_job(plan, runner, runner_args)


def __getattr__(name: str) -> Any:
    if name != "AuditRecords":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not importlib.util.find_spec("apache_beam"):
        raise ImportError(f"AuditRecords {_NEEDS_BEAM}")
    from t2t_guard.auditor.beam.audit_records import AuditRecords

    return AuditRecords
