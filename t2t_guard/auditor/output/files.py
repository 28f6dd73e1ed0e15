"""Writes a report to the files that the user named."""

import json
import os
from typing import Optional

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, file_names
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.results.report import Report
from t2t_guard.errors import AuditError


def as_json(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=1) + "\n"


def check_destination(path: Optional[str], flag: str, plan: Plan) -> None:
    """Fails before the audit, not after an hour of it, and never lets a report replace the data."""
    if path is None:
        return
    if storage.is_url(path):
        raise AuditError(f"--{flag} takes a local path, not {path}")
    folder = os.path.dirname(path) or os.curdir
    is_in_repair = plan.options.repair and os.path.realpath(folder) == os.path.realpath(plan.options.repair.folder)
    if os.path.isdir(path) or not (os.path.isdir(folder) or is_in_repair):
        raise AuditError(f"cannot write {path}: {'it is a' if os.path.isdir(path) else 'no such'} directory")
    if not os.path.isfile(path):
        return
    inputs = [*plan.options.vocab_files.values(), *(s.path for d in plan.datasets for s in d.dataset.shards)]
    name = os.path.basename(os.path.realpath(path))
    is_input = any(os.path.isfile(other) and os.path.samefile(path, other) for other in inputs)
    if is_input or file_names.is_companion(name) or file_names.problem_of(name) or _holds_records(path):
        raise AuditError(f"--{flag} would overwrite {path}, which is part of the data")


def _holds_records(path: str) -> bool:
    folder, entry = os.path.dirname(path), storage.look_up(path)
    return os.access(path, os.R_OK) and any(format_.claims(folder, entry, ()) for format_ in FORMATS.values())


def write_text(path: str, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {storage.describe(error)}") from None
