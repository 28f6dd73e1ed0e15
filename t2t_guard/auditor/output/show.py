"""`--show FILE:RECORD`: one record, decoded, with its bad ids marked."""

import dataclasses
from typing import Any, List, Sequence, TextIO, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.options import as_path, make_options
from t2t_guard.auditor.output.terminal import Printer
from t2t_guard.auditor.plan.bounds import Bound, Vocabularies
from t2t_guard.auditor.plan.planner import ProblemLoader, make_plan
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.verdict.wording import excerpt, message_of
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural

_OTHER_VALUES_SHOWN, _BYTES_SHOWN = 32, 200


def show_record(place: str, folders: Sequence[str], request: Request, loader: ProblemLoader, stream: TextIO) -> str:
    """Returns the status that an audit of this record alone would give."""
    path, number = _parse_place(place, folders)
    options, vocabularies = make_options(dataclasses.replace(request, data_dir=path)), Vocabularies()
    plan = make_plan(options, vocabularies, loader).datasets[0]
    shard = plan.dataset.shards[0]
    try:
        record = FORMATS[shard.format].read(shard, number, plan.scan_spec(options))
    except OSError as error:
        raise AuditError(f"cannot read {path}: {storage.describe(error)}") from None

    out, checked = Printer(stream), []
    out.line((f"{path}:{number}", "bold"))
    for name, values in sorted(record.features.items()):
        bound, are_integers = plan.bounds.get(name), all(isinstance(value, int) for value in values)
        out.line()
        if bound and are_integers:
            _print_ids(out, name, values, bound, vocabularies)
        else:
            more = " ..." if len(values) > _OTHER_VALUES_SHOWN else ""
            out.line((name, "bold"), f"  {plural(len(values), 'value')}")
            out.line("  ", " ".join(map(_shortened, values[:_OTHER_VALUES_SHOWN])), more)
        if bound:
            checked.append(are_integers and bound.size is not None)
    if record.findings:
        out.line()
    for found in record.findings:
        out.line((found.fault.kind, "red" if found.fault.is_error else "yellow"), "  ", message_of(found, plan))
    if any(found.fault.is_error for found in record.findings):
        return "faulty"
    return "clean" if checked and all(checked) else "incomplete"


def _parse_place(place: str, folders: Sequence[str]) -> Tuple[str, int]:
    name, _, number = place.rpartition(":")
    if not name or not (number.isascii() and number.isdigit()):
        raise AuditError(f"--show takes FILE:RECORD, such as p-train-00000-of-00001:27, not {place!r}")
    name = as_path(name, "show")
    for path in (*(storage.join(as_path(folder, "data_dir"), name) for folder in folders), name):
        if storage.is_file(path):
            return path, int(number)
    raise AuditError(f"no such file: {name}")


def _print_ids(out: Printer, name: str, ids: List[int], bound: Bound, vocabularies: Vocabularies) -> None:
    limit = f"bound {bound.size} ({bound.source})" if bound.size else "no upper bound known"
    out.line((name, "bold"), f"  {plural(len(ids), 'id')}, {limit}")
    out.line("  ids:  ", str(excerpt(ids, bound, None)))
    vocabulary = vocabularies.for_decoding(bound)
    if vocabulary:
        out.line("  text: ", str(excerpt(ids, bound, vocabulary)))


def _shortened(value: Any) -> str:
    if not isinstance(value, bytes):
        return f"{value:g}" if isinstance(value, float) else str(value)
    text = f'"{value[:_BYTES_SHOWN].decode("utf-8", "surrogateescape")}"'
    return text if len(value) <= _BYTES_SHOWN else f"{text}... ({plural(len(value), 'byte')})"
