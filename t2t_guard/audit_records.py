"""`AuditRecords`: the audit as a step of a user's own pipeline."""

import dataclasses
from typing import Any, List

import apache_beam as beam
from apache_beam.typehints.decorators import no_annotations

from t2t_guard.api import load_problem
from t2t_guard.auditor.flags import with_flagfile_read
from t2t_guard.auditor.options import Options, make_options
from t2t_guard.auditor.plan.planner import Plan, make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.report import Report
from t2t_guard.auditor.request import BOUNDS, WHAT, Request
from t2t_guard.auditor.run.beam.rounds import scan_and_finish
from t2t_guard.auditor.run.tasks import Outcome
from t2t_guard.auditor.verdict.conclude import conclude

_KEYWORDS = {f.name for f in dataclasses.fields(Request) if f.metadata.get("group") in (WHAT, BOUNDS)}
_KEYWORDS |= {"max_findings", "strict", "ignore"}


class AuditRecords(beam.PTransform):
    """Audits record files, and yields one element: the report that `audit()` would return.

        reports = pipeline | AuditRecords("gs://bucket/t2t_data")
        reports = examples | WriteToTFRecord(f"{folder}/p-train") | AuditRecords(folder, vocab_size=32000)

    Applied to a bounded PCollection, it waits until that is complete and ignores its elements. Files
    are listed when the pipeline runs, on a worker. Bad data is a status, and does not fail the pipeline.

    The keywords are those of `audit()`, less those for files to write, repair and workers.

    Raises:
        AuditError: An argument is wrong. If the audit cannot run later, the pipeline fails.
    """

    def __init__(self, data_dir: Any, **options: Any) -> None:
        super().__init__()
        for name in set(options) - _KEYWORDS:
            raise TypeError(f"AuditRecords() takes no {name}; its keywords are {', '.join(sorted(_KEYWORDS))}")
        self._options = make_options(with_flagfile_read(Request(data_dir, **options)))

    @no_annotations
    def expand(self, before: Any) -> Any:
        if isinstance(before, beam.pvalue.PBegin):
            go = before | "Start" >> beam.Create([0])
        else:
            # A global count is one element, even of nothing, and exists only once its input is complete.
            go = (
                before
                | "Unwindow" >> beam.WindowInto(beam.window.GlobalWindows())
                | "Wait" >> beam.combiners.Count.Globally()
            )
        return scan_and_finish(go | "Plan" >> beam.Map(_plan, self._options), _report)


@no_annotations
def _plan(_: int, options: Options) -> Plan:
    return make_plan(options, Vocabularies(), load_problem)


def _report(plan: Plan, outcomes: List[Outcome]) -> Report:
    return Report._of(conclude(plan, outcomes))
