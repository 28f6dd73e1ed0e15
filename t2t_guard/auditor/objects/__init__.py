"""Audits datasets, loaders and trainers in memory, with the same plan, checks and verdict as files."""

from dataclasses import replace
from typing import Any, List, Optional, Tuple

from t2t_guard.auditor.objects import trainers
from t2t_guard.auditor.objects.copies import training_last
from t2t_guard.auditor.objects.rows import Asked
from t2t_guard.auditor.objects.scan import scan_split
from t2t_guard.auditor.objects.sources import ALL, Split, splits_of
from t2t_guard.auditor.objects.state import undisturbed
from t2t_guard.auditor.options import Options, as_integer
from t2t_guard.auditor.output.files import check_destinations
from t2t_guard.auditor.plan.discovery import Discovery
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.results.report import ReportData
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.conclude import report_on
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural

_ONLY_FOR_FILES = ("exclude", "dtype", "load_problem", "t2t_usr_dir", "write_manifest", "runner")


def audit_object(request: Request, options: Options, vocabularies: Vocabularies) -> ReportData:
    source = request.data_dir
    _refuse_options_for_files(request)
    most = None if request.max_records is None else as_integer(request.max_records, "max_records", 0) or ALL
    named = {*options.features_with_bounds, *(options.features or ())}
    plan = Plan(options, (), Discovery((), (), (), (), ()))
    vocabularies.read_given(options)
    check_destinations(plan, vocabularies)
    image_id = vocabularies.checkpoint.model.placeholder_ids.get("image") if vocabularies.checkpoint else None
    notes = []
    scanned: List[DatasetResult] = []

    def scan(name: str, records: Any, batched: Optional[bool]) -> Tuple[Split, DatasetResult]:
        split = Split(name, records, batched, Asked(named, most, image_id))
        result = scan_split(split, options, vocabularies, scanned)
        scanned.append(result)
        notes.extend(split.notes)
        if split.is_cut and most:
            notes.append(f"max_records left out all but the first {plural(most, 'record')} of {name}.")
        return split, result

    def judge(result: DatasetResult) -> ReportData:
        unnamed = options._replace(features=None, allow={}, vocab_sizes={}, vocab_files={}, tables={}, max_lengths={})
        return report_on(plan._replace(options=unnamed._replace(max_findings=ALL)), [result], vocabularies)

    if request.is_trainer:
        with undisturbed(source.train_dataset, source.eval_dataset, source.data_collator):
            parts = list(trainers.audit_trainer(source, scan, judge))
        if not parts:
            raise AuditError("nothing to audit: the trainer has no dataset")
    else:
        with undisturbed(source):
            splits = splits_of(source)
            done = {name: scan(name, splits[name], request.batched)[1] for name in training_last(splits)}
            parts = [trainers.Audited([done[name]]) for name in splits]
    results = [result for part in parts for result in part.results]
    found = plan.found._replace(unchecked=tuple(gap for part in parts for gap in part.unchecked))
    report = report_on(Plan(options, tuple(result.plan for result in results), found), results, vocabularies)
    return replace(
        report,
        notes=tuple(dict.fromkeys((*notes, *(note for part in parts for note in part.notes), *report.notes))),
        diagnoses=(*(one for part in parts for one in part.diagnoses), *report.diagnoses),
        _collated_rows=sum(part.collated_rows for part in parts),
    )


def _refuse_options_for_files(request: Request) -> None:
    for name in (name for name in _ONLY_FOR_FILES if getattr(request, name)):
        raise AuditError(f"{name} is for files, not for a {type(request.data_dir).__name__}")
    if request.repair_dir is None:
        return
    is_table = hasattr(getattr(request.data_dir, "train_dataset", request.data_dir), "_indices")
    kept = "data.select([i for i in range(len(data)) if i not in bad])"
    raise AuditError(
        "repair_dir copies files, and this data is in memory. Audit one dataset with max_findings=0, and drop its bad "
        'rows: bad = {f.record for f in report.findings if f.severity == "error"}; '
        f"data = {kept if is_table else '[row for i, row in enumerate(data) if i not in bad]'}"
    )
