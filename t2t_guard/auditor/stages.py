"""A whole audit: plan, scan, conclude, and then repair or write files if asked."""

from dataclasses import replace
from typing import Optional

from t2t_guard.auditor.options import make_options
from t2t_guard.auditor.output.files import as_json, check_destination, write_text
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.planner import ProblemLoader, make_plan
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.results.report import Report
from t2t_guard.auditor.run.threads import OnProgress, scan_locally
from t2t_guard.auditor.verdict.conclude import conclude


def run_audit(
    request: Request, load_problem: Optional[ProblemLoader] = None, on_progress: Optional[OnProgress] = None
) -> Report:
    options, vocabularies = make_options(request), Vocabularies()
    plan = make_plan(options, vocabularies, load_problem)
    check_destination(options.json, "json", plan)
    check_destination(options.html, "html", plan)

    # Each of these is imported only when asked for: a plain audit must start quickly.
    if options.repair:
        from t2t_guard.auditor.repair import write_repair

        summary, notes = write_repair(plan, options.repair, on_progress)
        copy = make_plan(options._replace(paths=(options.repair.folder,)), vocabularies, load_problem)
        report = conclude(copy, scan_locally(copy, on_progress), vocabularies)
        report = replace(report, repair=summary, notes=(*notes, *report.notes))
    elif request.runner:
        from t2t_guard.auditor.run.beam import scan_with_runner

        report = conclude(plan, scan_with_runner(plan, request.runner, request.runner_args), vocabularies)
    else:
        report = conclude(plan, scan_locally(plan, on_progress), vocabularies)
    if options.json:
        write_text(options.json, as_json(report))
    if options.html:
        from t2t_guard.auditor.output.page.render import render_page

        write_text(options.html, render_page(report))
    return report
