"""`audit()`: plan, scan, conclude, and then repair or write files if asked."""

from typing import Any, Optional, Sequence

from t2t_guard.auditor.options import as_path, make_options, make_repair_options
from t2t_guard.auditor.output.files import as_json, check_destination, write_text
from t2t_guard.auditor.plan.bounds import Vocabularies
from t2t_guard.auditor.plan.planner import make_plan
from t2t_guard.auditor.results.report import Report
from t2t_guard.auditor.run.threads import OnProgress, scan_locally
from t2t_guard.auditor.verdict.conclude import conclude
from t2t_guard.errors import AuditError


def audit(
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
    workers: Optional[int] = None,
    strict: bool = False,
    json: Any = None,
    html: Any = None,
    repair_dir: Any = None,
    repair_mode: Optional[str] = None,
    unknown_id: Optional[int] = None,
    force: bool = False,
    runner: Optional[str] = None,
    runner_args: Sequence[str] = (),
    _on_progress: Optional[OnProgress] = None,
) -> Report:
    """Reads every record, and reports bad ids and damage. The keywords are the flags of `t2t-audit`.

        audit("~/t2t_data")
        audit(["a.tfrecord", "b-*"], vocab_size={"inputs": 31488}, allow={"inputs": -1})

    Args:
        data_dir: A directory, file, glob or URL, or a list of them.
        vocab_size, vocab_file: One value for all id features, a dict by feature, or a list of both.
        features: The id features, in place of the usual names.
        allow: A deliberate value, or several, by feature.
        runner_args: Beam's own options, as on a command line.

    Returns:
        The report; after a repair, that of the repaired copy. Bad data is a status, not an exception.

    Raises:
        AuditError: The audit could not run.
    """
    json, html = (None if path is None else as_path(path, name) for path, name in ((json, "json"), (html, "html")))
    options = make_options(
        data_dir,
        problem=problem,
        t2t_usr_dir=t2t_usr_dir,
        load_problem=load_problem,
        vocab_size=vocab_size,
        vocab_file=vocab_file,
        features=features,
        allow=allow,
        max_findings=max_findings,
        workers=workers,
        strict=strict,
        histograms=html is not None,
    )
    repair = make_repair_options(repair_dir, repair_mode, unknown_id, force)
    if runner and repair:
        raise AuditError("a repair runs on this machine: pass --repair_dir or --runner, not both")
    if runner_args and not runner:
        raise AuditError(f"unknown flag {runner_args[0]}; see t2t-audit --help")
    vocabularies = Vocabularies()
    plan = make_plan(options, vocabularies)
    check_destination(json, "json", plan, repair.folder if repair else None)
    check_destination(html, "html", plan, repair.folder if repair else None)

    # Each of these is imported only when asked for: a plain audit must start quickly.
    if repair:
        from t2t_guard.auditor.repair import repair_and_audit

        report = repair_and_audit(plan, repair, vocabularies, _on_progress)
    elif runner:
        from t2t_guard.auditor.run.beam import scan_with_runner

        report = conclude(plan, scan_with_runner(plan, runner, runner_args), vocabularies)
    else:
        report = conclude(plan, scan_locally(plan, _on_progress), vocabularies)
    if json:
        write_text(json, as_json(report))
    if html:
        from t2t_guard.auditor.output.page import render_page

        write_text(html, render_page(report))
    return report
