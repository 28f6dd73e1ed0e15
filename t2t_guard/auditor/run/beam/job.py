"""Runs the scans of a plan as one Beam job, and waits for it."""

import contextlib
import os
import re
import sys
from functools import partial
from typing import Any, Iterator, List, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions

from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.run.beam.handover import handover_file, receive_outcomes, send_outcomes
from t2t_guard.auditor.run.beam.rounds import scan_and_finish
from t2t_guard.auditor.run.beam.runners import make_pipeline_options, make_runner, workers_are_local
from t2t_guard.auditor.run.tasks import Outcome
from t2t_guard.errors import AuditError
from t2t_guard.redaction import without_secrets

_STDOUT, _STDERR = 1, 2
_EXCEPTION_LINE = re.compile(r"^[\w.]*(?:Error|Exception): (.+)", re.M)


def run_job(plan: Plan, runner_name: str, runner_args: Sequence[str]) -> List[Outcome]:
    with _stdout_to_stderr():
        runner = make_runner(runner_name)  # First, since importing a runner can define options.
        options = make_pipeline_options(runner_args)
        temp_location = options.view_as(GoogleCloudOptions).temp_location
        if not temp_location and not workers_are_local(runner, options):
            raise AuditError(
                f"--runner {runner_name} needs --temp_location=URL, "
                "a folder that its workers and this machine can both write to"
            )
        with handover_file(temp_location) as path:
            try:
                state = _run(plan, runner, options, path)
            except Exception as error:
                raise AuditError(f"the Beam job failed: {_cause(error)}") from error
            if state not in ("DONE", None):  # Some runners give no state. Then the file tells.
                raise AuditError(f"the Beam job ended in state {state}")
            return receive_outcomes(path)


def _run(plan: Plan, runner: Any, options: Any, path: str) -> Any:
    pipeline = beam.Pipeline(runner, options)
    plans = pipeline | "Plan" >> beam.Create([plan], reshuffle=False).with_output_types(Any)
    scan_and_finish(plans, partial(send_outcomes, path))
    job = pipeline.run()
    try:
        return job.wait_until_finish()
    except KeyboardInterrupt:
        with contextlib.suppress(Exception):  # Nobody would read its results, but it would still cost money.
            job.cancel()
        raise


def _cause(error: Exception) -> str:
    """Runners relay a worker's failure as a whole traceback."""
    text = str(error)
    relayed = _EXCEPTION_LINE.findall(text)
    cause = " ".join((relayed[-1] if relayed else text).split()) or type(error).__name__
    if "No module named 't2t_guard" in text:
        cause += "; install t2t_guard on the workers, with --extra_package or --sdk_container_image"
    return without_secrets(cause)[:500]


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Standard output is for the report. Runners and the processes that they start print there too."""
    sys.stdout.flush()
    saved = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, _STDOUT)
        os.close(saved)
