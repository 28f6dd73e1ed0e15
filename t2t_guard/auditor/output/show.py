"""`--show FILE:RECORD`: one record, decoded, with its bad ids marked."""

import struct
from typing import Any, Dict, List, Optional, Sequence, TextIO, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.tfrecord.damage import Damage
from t2t_guard.auditor.formats.tfrecord.engine import chosen_scanner, new_scanner
from t2t_guard.auditor.formats.tfrecord.fallback import example
from t2t_guard.auditor.formats.tfrecord.fallback.wire import TAG_1
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from t2t_guard.auditor.formats.tfrecord.messages import event_message
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.options import as_path, make_options
from t2t_guard.auditor.output.terminal import Printer
from t2t_guard.auditor.plan.bounds import Bound, Vocabularies
from t2t_guard.auditor.plan.planner import DatasetPlan, make_plan
from t2t_guard.auditor.results.report import EXIT_CODES
from t2t_guard.auditor.results.tally import ScanSpec, Tally
from t2t_guard.auditor.verdict.excerpts import marked
from t2t_guard.errors import AuditError
from t2t_guard.formatting import feature_name, plural

_OTHER_VALUES_SHOWN, _BYTES_SHOWN = 32, 200


class _Found(Exception):
    def __init__(self, record: bytes = b"", damage: Optional[Damage] = None) -> None:
        self.record, self.damage = record, damage


class _Finder(Listener):
    def __init__(self, wanted: int) -> None:
        self._wanted = wanted

    def on_records(self, first_record: int, count: int, records: memoryview) -> None:
        if not first_record <= self._wanted < first_record + count:
            return
        start = end = 0
        for _ in range(self._wanted - first_record + 1):
            start, end = end, end + struct.unpack_from("<Q", records, end)[0] + FRAME_BYTES
        raise _Found(bytes(records[start:end]))

    def on_damage(self, damage: Damage) -> None:
        if damage.record == self._wanted:
            raise _Found(damage=damage)


def show_record(place: str, folders: Sequence[str], rules: Dict[str, Any], stream: TextIO) -> int:
    """Returns the exit code that an audit of this record alone would give."""
    path, number = _parse_place(place, folders)
    options, vocabularies = make_options(path, **rules), Vocabularies()
    plan = make_plan(options, vocabularies).datasets[0]
    found, out = _find(path, number), Printer(stream)
    out.line((f"{path}:{number}", "bold"))
    if found.damage:
        where = f"{plural(found.damage.size, 'byte')} at offset {found.damage.offset:,}"
        out.line((found.damage.harm.kind, "red"), f"  The record cannot be decoded: {where} are damaged.")
        return EXIT_CODES["faulty"]

    all_checked = _print_features(out, found.record[HEADER_BYTES:-4], plan, vocabularies)
    scanner = new_scanner(chosen_scanner(), plan.scan_spec(options))
    scanner.scan(memoryview(found.record), 1, number, 0)
    tally = Tally.from_plain(scanner.result())
    if tally.events:
        out.line()
    for event in tally.events:
        bound = plan.bounds.get(feature_name(event.feature or b""))
        out.line((event.fault.kind, "red" if event.fault.is_error else "yellow"), "  ", event_message(event, bound))
    return EXIT_CODES["faulty" if tally.bad_records else "clean" if all_checked else "incomplete"]


def _parse_place(place: str, folders: Sequence[str]) -> Tuple[str, int]:
    name, _, number = place.rpartition(":")
    if not name or not (number.isascii() and number.isdigit()):
        raise AuditError(f"--show takes FILE:RECORD, such as p-train-00000-of-00001:27, not {place!r}")
    name = as_path(name, "show")
    for path in (*(storage.join(as_path(folder, "data_dir"), name) for folder in folders), name):
        if storage.is_file(path):
            return path, int(number)
    raise AuditError(f"no such file: {name}")


def _find(path: str, number: int) -> _Found:
    try:
        with storage.open_file(path) as raw:
            scan = Walk(raw, new_scanner(chosen_scanner(), ScanSpec((), 0)), _Finder(number), 0).whole()
    except _Found as found:
        return found
    except OSError as error:
        raise AuditError(f"cannot read {path}: {storage.describe(error)}") from None
    if scan.content:
        raise AuditError(f"{path} is not a TFRecord file: it is {scan.content}")
    if number < scan.records:
        raise AuditError(f"record {number} of {path} is over the limit on size")
    raise AuditError(f"{path} has no record {number}: it holds {plural(scan.records, 'record')}, counted from 0")


def _print_features(out: Printer, payload: bytes, plan: DatasetPlan, vocabularies: Vocabularies) -> bool:
    """Returns whether the record has ids, all of them with a bound."""
    try:
        entries = example.parse_example(payload, set())
    except example.Unparsable:
        out.line(_shortened(payload))
        return False
    checked = []
    for (stored, in_lists), entry in sorted(entries.items(), key=lambda item: item[0]):
        name, values = feature_name(stored), example.open_values(entry.value, in_lists)
        bound = plan.bounds.get(name)
        try:
            items = _items(values)
        except example.Unparsable:
            values, items = example.Values(example.NO_KIND), []
        out.line()
        if bound and values.kind == example.INTEGERS:
            _print_ids(out, name, items, bound, vocabularies)
        else:
            more = " ..." if len(items) > _OTHER_VALUES_SHOWN else ""
            out.line((name, "bold"), f"  {plural(len(items), 'value')}")
            out.line("  ", " ".join(map(str, items[:_OTHER_VALUES_SHOWN])), more)
        if bound:
            checked.append(values.kind == example.INTEGERS and bound.size is not None)
    return bool(checked) and all(checked)


def _print_ids(out: Printer, name: str, ids: List[int], bound: Bound, vocabularies: Vocabularies) -> None:
    limit = f"bound {bound.size} ({bound.source})" if bound.size else "no upper bound known"
    out.line((name, "bold"), f"  {plural(len(ids), 'id')}, {limit}")
    out.line("  ids:  ", marked(ids, bound, None))
    vocabulary = vocabularies.for_decoding(bound)
    if vocabulary:
        out.line("  text: ", marked(ids, bound, vocabulary))


def _items(values: example.Values) -> List[Any]:
    if values.kind == example.INTEGERS:
        return example.decode_integers(values.runs)
    items: List[Any] = []
    for reader, tagged in values.runs:
        if values.kind == example.FLOATS:
            layout = "<xf" if tagged else "<f"
            whole = len(reader) - len(reader) % struct.calcsize(layout)
            items += [f"{value:g}" for (value,) in struct.iter_unpack(layout, reader.rest()[:whole])]
        while values.kind == example.BYTES and reader:
            items.append(_shortened(reader.field(TAG_1).rest()))
    return items


def _shortened(content: bytes) -> str:
    text = f'"{content[:_BYTES_SHOWN].decode("utf-8", "surrogateescape")}"'
    return text if len(content) <= _BYTES_SHOWN else f"{text}... ({plural(len(content), 'byte')})"
