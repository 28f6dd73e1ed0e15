"""The audit as an Apache Beam pipeline. Beam is an extra, so it is imported only on use."""

import importlib.util
from typing import List, Sequence

from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.run.tasks import Outcome
from t2t_guard.errors import AuditError


def scan_with_runner(plan: Plan, runner: str, runner_args: Sequence[str]) -> List[Outcome]:
    """The outcomes of all rounds, from one job."""
    if not importlib.util.find_spec("apache_beam"):
        raise AuditError("--runner needs Apache Beam: pip install apache-beam")
    try:
        from t2t_guard.auditor.run.beam.job import run_job
    except Exception as error:  # As when another package has pinned a protobuf that Beam cannot use.
        cause = " ".join(str(error).split())[:200]
        raise AuditError(f"apache-beam is installed, but does not import: {cause}") from error
    return run_job(plan, runner, runner_args)
