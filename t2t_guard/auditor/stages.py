"""A whole audit: plan, repair if asked, scan, conclude, and write files."""

from typing import List, Optional

from t2t_guard.auditor.flags import with_flagfile_read
from t2t_guard.auditor.formats import FALLBACK, scanner_names
from t2t_guard.auditor.options import Options, make_options
from t2t_guard.auditor.output.files import as_json, check_destinations, remove_earlier_report, write_text
from t2t_guard.auditor.plan.planner import Plan, ProblemLoader, make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.report import Report
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.run.tasks import Outcome, gather
from t2t_guard.auditor.run.threads import OnProgress, scan_locally
from t2t_guard.auditor.verdict.conclude import report_on

_NO_C = (
    "This install has no C scanner, so it reads TFRecords some 50 times slower. "
    "Install a wheel, or install a C compiler and then t2t_guard again, with pip's --force-reinstall --no-cache-dir"
)


def run_audit(
    request: Request, load_problem: Optional[ProblemLoader] = None, on_progress: Optional[OnProgress] = None
) -> Report:
    """What is seldom asked for is imported only then: a plain audit must start quickly."""
    request = with_flagfile_read(request)
    remove_earlier_report(request.json)
    remove_earlier_report(request.html)
    vocabularies = Vocabularies()
    if request.tokenizer is not None or request.model is not None or request.is_trainer:
        from t2t_guard.auditor.plan.live import with_live_objects

        request = with_live_objects(request, vocabularies)
    options = make_options(request)
    if request.is_in_memory:
        from t2t_guard.auditor.objects import audit_object

        report = Report._of(audit_object(request, options, vocabularies))
    else:
        report = _audit_files(request, options, vocabularies, load_problem, on_progress)
    if options.json:
        write_text(options.json, as_json(report))
    if options.html:
        from t2t_guard.auditor.output.page.render import render_page

        write_text(options.html, render_page(report))
    return report


def _audit_files(
    request: Request,
    options: Options,
    vocabularies: Vocabularies,
    load_problem: Optional[ProblemLoader],
    on_progress: Optional[OnProgress],
) -> Report:
    plan = make_plan(options, vocabularies, load_problem)
    check_destinations(plan, vocabularies)
    summary = None
    notes: List[str] = []
    done: List[Outcome] = []
    if options.repair:
        from t2t_guard.auditor.repair import write_repair

        def plan_for(folder: str) -> Plan:
            return make_plan(options._replace(paths=(folder,), exclude=()), vocabularies, load_problem)

        summary, notes, plan, done = write_repair(plan, options.repair, vocabularies, plan_for, on_progress)
    if request.runner:
        from t2t_guard.auditor.run.beam import scan_with_runner

        results = gather(plan, scan_with_runner(plan, request.runner, request.runner_args))
    else:
        results = scan_locally(plan, on_progress, done)
    found = report_on(plan, results, vocabularies)
    if options.write_manifest:
        from t2t_guard.auditor.output.manifests import write_manifests

        notes += write_manifests(results, found.status, vocabularies)
    if scanner_names() == [FALLBACK]:
        notes.insert(0, _NO_C)
    return Report._of(found, repair=summary, notes=(*notes, *found.notes))
