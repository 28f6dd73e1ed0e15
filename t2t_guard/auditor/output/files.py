"""Writes a report to the files that the user named, and never over anything of theirs."""

import json
import os
import re
from contextlib import suppress
from typing import Any, Iterator, Set

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.report import ReportData
from t2t_guard.errors import AuditError
from t2t_guard.vocab import find_vocabulary

_EARLIER_REPORT = re.compile(
    rb'\s*\{\s*"format_version": [0-9]+,\s*"status": "|<!DOCTYPE html>.* t2t-audit</title>', re.S
)


def as_json(report: ReportData) -> str:
    return json.dumps(report.to_dict(), indent=1) + "\n"


def remove_earlier_report(path: Any) -> None:
    """So that a run that fails leaves no old "clean" behind."""
    with suppress(OSError, TypeError, ValueError):
        path = os.path.realpath(os.path.expanduser(os.fsdecode(path)))
        if _is_earlier_report(path):
            with open(path, "wb"):  # In case its folder is read-only.
                pass
            os.remove(path)


def check_destinations(plan: Plan, vocabularies: Vocabularies) -> None:
    """Fails before the audit, not after an hour of it."""
    options = plan.options
    if options.json and options.html and os.path.realpath(options.json) == os.path.realpath(options.html):
        raise AuditError(f"--json and --html both name {options.json}")
    for flag, path in (("json", options.json), ("html", options.html)):
        if path is None:
            continue
        if storage.is_url(path):
            raise AuditError(f"--{flag} takes a local path, not {path}")
        folder = os.path.dirname(os.path.realpath(path))
        is_in_repair = options.repair and folder == os.path.realpath(options.repair.folder)
        is_repair = options.repair and os.path.realpath(path) == os.path.realpath(options.repair.folder)
        if os.path.isdir(path) or is_repair or not (os.path.isdir(folder) or is_in_repair):
            raise AuditError(
                f"cannot write {path}: {'it is a' if os.path.isdir(path) or is_repair else 'no such'} directory"
            )
        if _would_join_or_replace_data(os.path.realpath(path), plan, vocabularies):
            raise AuditError(f"--{flag} would write over {path}, or make it part of the data; give another name")


def _would_join_or_replace_data(path: str, plan: Plan, vocabularies: Vocabularies) -> bool:
    folder, name = os.path.split(path)
    data_folders = {
        os.path.realpath(one.path or os.curdir) for one in plan.found.folders if not storage.is_url(one.path)
    }
    if plan.options.repair:
        data_folders.add(os.path.realpath(plan.options.repair.folder))
    problems = {dataset.dataset.name for dataset in plan.datasets if any(s.name.is_t2t for s in dataset.dataset.shards)}
    is_named_like_data = file_names.is_companion(name) or file_names.has_tfrecord_extension(name)
    if folder in data_folders and (is_named_like_data or file_names.parse_name(name, problems).is_t2t):
        return True
    if not os.path.isfile(path) or not os.path.getsize(path) or _is_earlier_report(path):
        return False
    if folder in data_folders or is_named_like_data or not signatures.is_text(storage.read_head(path, 4096)):
        return True
    is_input = any(os.path.isfile(one) and os.path.samefile(path, one) for one in _input_files(plan, vocabularies))
    return is_input or _holds_data_or_vocabularies(set(os.listdir(folder)))


def _input_files(plan: Plan, vocabularies: Vocabularies) -> Iterator[str]:
    for path in plan.options.vocab_files.values():
        yield from vocabularies.read(path).files
    yield from (
        shard.path for dataset in plan.datasets for shard in dataset.dataset.shards if shard.format != "tfrecord"
    )


def _holds_data_or_vocabularies(names: Set[str]) -> bool:
    has_shards = any(file_names.problem_of(name) or file_names.has_tfrecord_extension(name) for name in names)
    return has_shards or bool(find_vocabulary("", "", names).offers)


def _is_earlier_report(path: str) -> bool:
    return os.path.isfile(path) and _EARLIER_REPORT.match(storage.read_head(path, 4096)) is not None


def write_text(path: str, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {storage.describe(error)}") from None
