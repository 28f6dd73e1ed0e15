"""`--show FILE:RECORD`: one record, decoded, with its bad ids marked."""

import dataclasses
from contextlib import suppress
from typing import Any, Callable, Iterator, List, Optional, Sequence, TextIO, Tuple, cast

from t2t_guard import storage
from t2t_guard.auditor.checks.signs import signs_in
from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.formats.base import Record, Shard
from t2t_guard.auditor.formats.file_names import is_training_split
from t2t_guard.auditor.options import as_path, make_options
from t2t_guard.auditor.output.terminal import Printer, describe_unchecked
from t2t_guard.auditor.plan.planner import DatasetPlan, Plan, ProblemLoader, make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.results.tally import RawFinding
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.run.threads import scan_locally
from t2t_guard.auditor.verdict.features import check_features
from t2t_guard.auditor.verdict.unchecked import find_unchecked
from t2t_guard.auditor.verdict.wording import excerpt, message_of
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed, plural
from t2t_guard.schema.feature import Feature

_OTHER_VALUES_SHOWN, _BYTES_SHOWN = 32, 200
_SIGN_OF_KIND = {
    "nothing_to_learn": Sign.ONLY_FILLERS,
    "empty_sequence": Sign.ONLY_FILLERS,
    "too_long": Sign.TOO_LONG,
    "mixed_lengths": Sign.UNUSUAL_LENGTH,
}


def show_record(place: str, request: Request, loader: ProblemLoader) -> Tuple[str, Callable[[TextIO], None]]:
    """The status that the audit gives this record, and a function that prints it."""
    path, number = _parse_place(place, cast(List[str], request.data_dir))
    options, vocabularies = make_options(dataclasses.replace(request, data_dir=path, max_findings=1)), Vocabularies()
    plan = make_plan(options, vocabularies, loader)
    if not plan.datasets:
        raise AuditError(f"cannot show a record: {describe_unchecked(plan.found.unchecked[0])}")
    # What a feature is for, and so which ids are bad, can depend on the file's other records.
    (result,) = scan_locally(plan._replace(datasets=(_only_split(plan, path),)), None)
    rules, (shard, number) = result.plan, _shard_with(number, result, path)
    try:
        record = FORMATS[shard.format].read(shard, number, rules.scan_spec(shard.name.split)._replace(max_findings=100))
    except OSError as error:
        raise AuditError(f"cannot read {shard.path}: {storage.describe(error)}") from None
    findings = [*record.findings, *_signs_in(record, result)]
    findings = [found for found in findings if not found.fault.is_hidden_by(options.ignore)]
    unchecked = {gap.feature for gap in find_unchecked(result)} & set(record.features)
    if any(found.fault.is_error or options.strict for found in findings):
        status = "faulty"
    else:
        has_ids = any(bound.size for name, bound in rules.schema.ids.items() if record.features.get(name))
        status = "clean" if has_ids and not unchecked else "incomplete"

    def write(stream: TextIO) -> None:
        out = Printer(stream)
        out.line((f"{shard.path}:{number}", "bold"), f"  {record.remark}" if record.remark else "")
        for name, values in sorted(record.features.items()):
            out.line()
            _print_feature(out, name, values, rules.schema.ids.get(name), vocabularies)
        if findings:
            out.line()
        for found in findings:
            out.line((found.fault.kind, "red" if found.fault.is_error else "yellow"), "  ", message_of(found, rules))

    return status, write


def _only_split(plan: Plan, path: str) -> DatasetPlan:
    """In a folder of several, that for training."""
    splits = {(one.dataset.label, shard.name.split): one for one in plan.datasets for shard in one.dataset.shards}
    training = [key for key, one in splits.items() if is_training_split(key[1], one.dataset.folder.label)]
    chosen = training or list(splits)
    if len(chosen) != 1:
        files = [next(s.path for s in splits[key].dataset.shards if s.name.split == key[1]) for key in chosen]
        raise AuditError(
            f"{path} holds {plural(len(chosen), 'dataset')}. Name a file" + f": {listed(files)}" * bool(files)
        )
    dataset = splits[chosen[0]].dataset
    shards = tuple(shard for shard in dataset.shards if shard.name.split == chosen[0][1])
    return splits[chosen[0]]._replace(dataset=dataset._replace(shards=shards))


def _shard_with(number: int, result: DatasetResult, path: str) -> Tuple[Shard, int]:
    """Records count through the shards in turn. Also returns the number within the shard."""
    left = number
    for shard, scan in result.shards:
        if len(result.shards) == 1 or not scan or scan.unread or left < scan.records:
            return shard, left
        left -= scan.records
    raise AuditError(f"{path} has no record {number}: it holds {plural(result.records, 'record')}, counted from 0")


def _signs_in(record: Record, result: DatasetResult) -> Iterator[RawFinding]:
    """The findings about the whole file to which this record contributes."""
    for raw in (located.raw for located in check_features(result)):
        rule, ids = result.plan.rule_for(raw.feature), record.features.get(raw.feature or "")
        sign = _SIGN_OF_KIND.get(raw.fault.kind)
        if rule and ids is not None and (sign is None or sign in (found[0] for found in signs_in(ids, rule, None))):
            yield raw


def _parse_place(place: str, folders: Sequence[str]) -> Tuple[str, int]:
    name, _, number = place.rpartition(":")
    if not name or not (number.isascii() and number.isdigit()):
        raise AuditError(f"--show takes FILE:RECORD, such as p-train-00000-of-00001:27, not {place!r}")
    name = as_path(name, "show")
    for path in (*(storage.join(as_path(folder, "data_dir"), name) for folder in folders), name):
        with suppress(FileNotFoundError, NotADirectoryError):
            if storage.look_up(path).kind in (storage.Kind.FILE, storage.Kind.FOLDER):
                return path, int(number)
    raise AuditError(f"no such file: {name}")


def _print_feature(
    out: Printer, name: str, ids: List[Any], bound: Optional[Feature], vocabularies: Vocabularies
) -> None:
    if bound is None or not all(isinstance(value, int) for value in ids):
        out.line((name, "bold"), f"  {plural(len(ids), 'value')}")
        out.line("  ", " ".join(map(_shortened, ids[:_OTHER_VALUES_SHOWN])), " ..." * (len(ids) > _OTHER_VALUES_SHOWN))
        return
    limit = f"bound {bound.size} ({bound.source})" if bound.size else "no upper bound known"
    out.line((name, "bold"), f"  {plural(len(ids), 'id')}, {limit}")
    out.line("  ids:  ", str(excerpt(ids, bound, None)))
    vocabulary = vocabularies.for_decoding(bound)
    if vocabulary:
        out.line("  text: ", str(excerpt(ids, bound, vocabulary)))


def _shortened(value: Any) -> str:
    if isinstance(value, str):
        value = value.encode("utf-8", "backslashreplace")
    if not isinstance(value, bytes):
        return f"{value:g}" if isinstance(value, float) else str(value)
    text = f'"{value[:_BYTES_SHOWN].decode("utf-8", "surrogateescape")}"'
    return text if len(value) <= _BYTES_SHOWN else f"{text}... ({plural(len(value), 'byte')})"
