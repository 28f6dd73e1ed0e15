"""`AuditRecords`: the audit as a step of a user's own pipeline."""

from typing import Any, Optional

import apache_beam as beam
from apache_beam.typehints.decorators import no_annotations

from t2t_guard.auditor.options import Options, make_options
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.planner import Plan, make_plan
from t2t_guard.auditor.run.beam.rounds import scan_and_finish
from t2t_guard.auditor.verdict.conclude import conclude


class AuditRecords(beam.PTransform):
    """Audits record files, and yields one element: the report that `audit()` would return.

        reports = pipeline | AuditRecords("gs://bucket/t2t_data")
        reports = examples | WriteToTFRecord(f"{folder}/p-train") | AuditRecords(folder, vocab_size=32000)

    Applied to a bounded PCollection, it waits until that is complete and ignores its elements. Files
    are listed when the pipeline runs, on a worker. Bad data is a status, and does not fail the pipeline.

    The arguments are those of `audit()`.

    Raises:
        AuditError: An argument is wrong. If the audit cannot run later, the pipeline fails.
    """

    def __init__(
        self,
        data_dir: Any,
        *,
        problem: Optional[str] = None,
        t2t_usr_dir: Any = None,
        load_problem: bool = False,
        vocab_size: Any = None,
        vocab_file: Any = None,
        features: Any = None,
        allow: Any = None,
        max_findings: int = 100,
        strict: bool = False,
    ) -> None:
        super().__init__()
        self._options = make_options(
            data_dir,
            problem=problem,
            t2t_usr_dir=t2t_usr_dir,
            load_problem=load_problem,
            vocab_size=vocab_size,
            vocab_file=vocab_file,
            features=features,
            allow=allow,
            max_findings=max_findings,
            strict=strict,
        )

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
        return scan_and_finish(go | "Plan" >> beam.Map(_plan, self._options), conclude)


@no_annotations
def _plan(_: int, options: Options) -> Plan:
    return make_plan(options, Vocabularies())
