"""The report on a terminal: verdict first, then features, findings and the diagnosis, on one screen."""

import os
import re
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import groupby
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set, TextIO, Tuple, TypeVar

from t2t_guard import storage
from t2t_guard.auditor.results.files import Why
from t2t_guard.auditor.results.report import (
    DatasetSummary,
    DecodedText,
    FeatureSummary,
    Finding,
    RepairSummary,
    ReportData,
    SampleSummary,
    Unchecked,
)
from t2t_guard.auditor.run.threads import OnProgress
from t2t_guard.formatting import listed, plural, printable, share
from t2t_guard.schema import roles

_T = TypeVar("_T")
_STYLE_OF_BADGE = {"clean": "bold green", "faulty": "bold red", "incomplete": "bold yellow", "warnings": "bold yellow"}
_MAX_FEATURES, _MAX_FINDINGS, _MAX_GAPS, _MAX_DIAGNOSES, _MAX_NOTES, _MAX_DATASETS = 12, 3, 4, 3, 4, 4
_KEYWORDS = {
    **{name: name + '={"NAME": N}' for name in ("vocab_size", "allow", "max_length")},
    **{name: name + '=["NAME"]' for name in ("features", "ignore")},
    "table": 'table={"FEATURE": "NAME"}',
    "max_findings": "max_findings=0",
    "task": 'task="NAME"',
    "vocab_file": "vocab_file=PATH or tokenizer=tokenizer",
    "checkpoint": "checkpoint=PATH or model=model",
}
_ONLY_FOR_FILES = ("repair_dir", "show")
_ANSI = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Printer:
    """Every string passes through `printable`. No line is wrapped or cut, so that paths and numbers stay whole."""

    def __init__(self, stream: TextIO, whole: str = "--json") -> None:
        """`whole` is what gives all of a list."""
        self._stream, self._whole = stream, whole
        is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb" if os.name == "nt" else "") == "dumb"
        self._has_colour = stream.isatty() and not is_plain

    def line(self, *parts: Any) -> None:
        """Each part is a string, or a string and its style."""
        styled = ((part, "") if isinstance(part, str) else part for part in parts)
        self._stream.write("".join(self._styled(printable(text), style) for text, style in styled).rstrip(" ") + "\n")

    def table(self, headings: Sequence[Tuple[str, str]], rows: Sequence[Tuple[Sequence[str], str]]) -> None:
        """A heading comes with `<` or `>` for its alignment, and a row with its style."""
        table = [
            ([heading for heading, _ in headings], "bold"),
            *((list(map(printable, r)), style) for r, style in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in table))]
        for cells, style in table:
            padded = (f"{cell:{side}{width}}" for cell, (_, side), width in zip(cells, headings, widths))
            self.line(("  ".join(padded).rstrip(" "), style))

    def first(self, items: Sequence[_T], limit: int, noun: str) -> Iterator[_T]:
        """Yields those that there is room for, and then says how many are left."""
        yield from items[:limit]
        self.more(len(items) - limit, noun)

    def more(self, count: int, noun: str) -> None:
        if count > 0:
            self.line((f"... and {plural(count, 'more ' + noun)}; {self._whole} lists them.", "dim"))

    def _styled(self, text: str, style: str) -> str:
        codes = ";".join(_ANSI[word] for word in style.split())
        return f"\x1b[{codes}m{text}\x1b[0m" if codes and self._has_colour else text


def print_report(report: ReportData, stream: TextIO, max_listed: Optional[int] = None) -> None:
    """`max_listed` overrides how many findings are shown."""
    out = Printer(stream, "--json" if unit_of(report) == "file" else "to_dict()")
    if report.repair:
        _print_repair(out, report.repair)
    out.line((badge(report).upper(), _STYLE_OF_BADGE[badge(report)]), f": {verdict(report)}")
    if report.features:
        out.line()
        _print_features(out, report.features)
    if report.findings:
        out.line()
        _print_findings(out, report, max_listed or _MAX_FINDINGS)
    others = [storage.basename(file.path) for file in report.passed_over if file._why is not Why.COMPANION]
    described = list(filter(describe_dataset, report.datasets))
    if report.unchecked or report.notes or others or report.samples or described:
        out.line()
    for dataset in out.first(described, _MAX_DATASETS, "dataset"):
        out.line((f"{dataset.name}: ", "bold"), describe_dataset(dataset), ".")
    if report.samples:
        _print_sample(out, report.samples)
    for gap in out.first(report.unchecked, _MAX_GAPS, "gap"):
        out.line(("Not checked: ", "yellow"), describe_unchecked(gap))
    for note in out.first(report.notes, _MAX_NOTES, "note"):
        out.line(("Note: ", "bold"), note)
    if others:
        out.line((f"Passed over: {listed(others, 4)}; --json says why.", "dim"))
    alike: Dict[Tuple[str, str], List[str]] = {}  # Splits often share a cause and its fix.
    for diagnosis in report.diagnoses:
        alike.setdefault((diagnosis.cause, diagnosis.fix), []).append(diagnosis.evidence)
    fixes: Set[str] = set()
    for (cause, fix), evidence in out.first(list(alike.items()), _MAX_DIAGNOSES, "cause"):
        out.line()
        more = f" Likewise in {plural(len(evidence) - 1, 'other dataset')}." if len(evidence) > 1 else ""
        out.line(("Cause unknown. " if cause == "unknown" else f"Likely cause: {cause}. ", "bold"), evidence[0], more)
        out.line(("Fix: ", "bold"), "As above." if fix in fixes else fix)
        fixes.add(fix)
    keywords = keyword_help(report)
    if keywords:
        out.line((keywords, "dim"))


def keyword_help(report: ReportData) -> str:
    """Hints name flags, but data in memory is audited from Python. Empty for files, or if no hint names one."""
    if unit_of(report) == "file":
        return ""
    hints = [*report.notes, *map(describe_unchecked, report.unchecked)]
    hints += [*(finding.message for finding in report.findings), *(diagnosis.fix for diagnosis in report.diagnoses)]
    flags = dict.fromkeys(re.findall(r"(?<!\S)--([a-z_]+)", " ".join(hints)))
    keywords = [_KEYWORDS[name] for name in flags if name in _KEYWORDS]
    of_files = [f"--{name}" for name in flags if name in _ONLY_FOR_FILES]
    sentences = [f"In Python, flags are keywords: {', '.join(keywords)}."] * bool(keywords)
    return " ".join(sentences + [f"Only files have {listed(of_files)}."] * bool(of_files))


def badge(report: ReportData) -> str:
    """A report with warnings has the status `clean`, but is not called so."""
    return "warnings" if report.status == "clean" and report.counts else report.status


def amount_read(report: ReportData) -> str:
    rows = report._collated_rows
    return plural(report.records - rows, "record") + f" and {plural(rows, 'collated row')}" * bool(rows)


def verdict(report: ReportData) -> str:
    scope = f"{amount_read(report)} in {plural(len(report.files), unit_of(report))}"
    counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items())
    if report.status == "faulty":
        return f"{report.bad_records:,} bad of {scope} ({counts})." if report.bad_records else f"{counts}; {scope}."
    checked = listed(checked_features(report))
    left_out = listed(list(dict.fromkeys(feature.name for feature in report.features if feature._is_left_out)))
    remarks = f" --features left out {left_out}." if left_out else ""
    if report.status == "clean":
        lead = f"{counts}. No error in " if counts else ""
        return f"{lead}{scope}; every id{f' of {checked}' if checked else ''} is in range.{remarks}"
    remarks += f" Warnings: {counts}." if counts else ""
    return f"no error in {scope}, but not all was checked.{f' In range: {checked}.' if checked else ''}{remarks}"


def unit_of(report: ReportData) -> str:
    return "split" if any(file.format == "memory" for file in report.files) else "file"


def checked_features(report: ReportData) -> List[str]:
    return list(dict.fromkeys(feature.name for feature in report.features if feature.checked))


def place_of(finding: Finding) -> str:
    return finding.file if finding.record is None else f"{finding.file}:{finding.record}"


def describe_unchecked(gap: Unchecked) -> str:
    return (f"{gap.file}: " if gap.file else "") + f"{gap.reason}." + (f" Pass {gap.flag}" if gap.flag else "")


def describe_dataset(dataset: DatasetSummary) -> str:
    """`causal_lm (from the data); 41% learned, 0% padding; typical length 87`. Empty if nothing is known."""
    named = {"learned": dataset.learned, "padding": dataset.padding, "truncated": dataset.truncated}
    shares = ", ".join(f"{_percent(part)} {name}" for name, part in named.items() if part is not None)
    lengths = [f"{length:,}" + f" in {name}" * (len(dataset._lengths) > 1) for name, length in dataset._lengths]
    task = dataset.task and f"{dataset.task} (from {dataset.task_source})"
    return "; ".join(filter(None, [task, shares, f"typical length {listed(lengths, 4)}" * bool(lengths)]))


def _percent(part: float) -> str:
    return "under 1%" if 0 < part < 0.01 else "over 99%" if 0.99 < part < 1 else f"{part:.0%}"


def describe_losses(repair: RepairSummary) -> List[str]:
    return [
        f"{loss.split} lost {share(loss.records_lost, loss.records_in)}"
        + (f" and {loss.bytes_lost:,} of {plural(loss.bytes_in, 'byte')}." if loss.bytes_lost else ".")
        for loss in sorted(repair.splits, key=lambda loss: -loss.records_lost / max(1, loss.records_in))
        if loss.records_lost or loss.bytes_lost
    ]


def _print_repair(out: Printer, done: RepairSummary) -> None:
    out.line(
        (f"Repaired into {done.repair_dir}: ", "bold"),
        f"{plural(done.records_in, 'record')} in, {done.records_out:,} out, of which {done.mended:,} mended; "
        f"{done.quarantined:,} quarantined. Log: {done.log}",
    )
    for loss in out.first(describe_losses(done), _MAX_GAPS, "split"):
        out.line("  ", (loss, "yellow"))


def _is_out_of_range(feature: FeatureSummary) -> bool:
    too_large = feature.vocab_size is not None and (feature.max or 0) >= feature.vocab_size
    return feature._is_id and ((feature.min or 0) < 0 or too_large)


def _row(f: FeatureSummary) -> Tuple[Sequence[str], str]:
    bound = f.vocab_size if f.checked or _is_out_of_range(f) else None
    numbers = [f"{f.ids:,}", *("-" if n is None else str(n) for n in (f.min, f.max, bound))]
    if f.checked:
        source = f.vocab_source or f"the length of {f._partner}"
    elif f._is_id:
        source = "no ids" if not f.ids else "not checked" if f.role == roles.TOKEN else "lower bound only"
    else:
        source = f"beside {f._partner}" if f._partner else "left out" if f._is_left_out else "not an id feature"
    return [f.name, *numbers, str(source)], "" if f._is_id else "dim"


def _print_features(out: Printer, features: Sequence[FeatureSummary]) -> None:
    by_interest = sorted(features, key=lambda f: (not _is_out_of_range(f), f.role != roles.TOKEN, not f._is_id))
    chosen = set(map(id, by_interest[:_MAX_FEATURES]))
    shown = [feature for feature in features if id(feature) in chosen]
    has_several_datasets = len({feature.dataset for feature in features}) > 1
    numeric = [(heading, ">") for heading in ("ids", "min", "max", "bound")]
    for dataset, members in groupby(shown, lambda feature: feature.dataset):
        if has_several_datasets:  # As a column, these long names would make every row wrap.
            out.line((f"{dataset}:", "bold cyan"))
        out.table([("feature", "<"), *numeric, ("bound from", "<")], [_row(member) for member in members])
    out.more(len(features) - len(shown), "feature")


def by_record(texts: Sequence[DecodedText]) -> List[List[DecodedText]]:
    """A stream's windows all have one number, so a feature that comes again starts another."""
    records: List[List[DecodedText]] = []
    for _, run in groupby(texts, lambda text: (text.file, text.record)):
        records.append([])
        for text in run:
            if any(one.feature == text.feature for one in records[-1]):
                records.append([])
            records[-1].append(text)
    return records


def _print_sample(out: Printer, samples: Sequence[SampleSummary]) -> None:
    left_out = sum(sample._files_left_out for sample in samples)
    size = f"Sampled {plural(sum(sample.records for sample in samples), 'record')}"
    size += f", from all but {plural(left_out, 'file')}." if left_out else "."
    texts = next((by_record(sample.decoded)[0] for sample in samples if sample.decoded), [])
    if not texts:
        out.line(size)
        return
    first = texts[0]
    what = "what is learned in [[ ]]" if any(text.learned for text in texts) else "nothing learned"
    out.line(f"{size} {first.file}:{first.record} reads{'' if first.learned is None else f', with {what}'}:")
    for text in texts:
        parts, done = [], 0
        for start, stop in text.learned or ():
            parts += [(text.text[done:start], "dim"), (f"[[{text.text[start:stop]}]]", "green")]
            done = stop
        out.line(f"  {text.feature}: ", *parts, (text.text[done:], "dim"))


def _print_findings(out: Printer, report: ReportData, limit: int) -> None:
    firsts = {finding.kind: finding for finding in reversed(report.findings)}
    shown = sorted(report.findings, key=lambda one: (one.severity != "error", one is not firsts[one.kind]))[:limit]
    for finding in shown:
        out.line(place_of(finding), "  ", (finding.kind, "red" if finding.severity == "error" else "yellow"))
        out.line("  ", finding.message)
        if finding.context:
            out.line("  ", (finding.context, "dim"))
    more = max(len(report.findings), sum(report.counts.values())) - len(shown)
    where = "--max_findings, --json and --html, or --show FILE:RECORD for one"
    if unit_of(report) == "split":
        where = "`findings` in the report, and the keyword max_findings"
    if more > 0:
        out.line((f"... and {more:,} more: see {where}.", "dim"))


@contextmanager
def progress_bar(stream: TextIO) -> Iterator[Optional[OnProgress]]:
    """The bar appears only on a terminal, and only once there is something to wait for."""
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return

    @lru_cache(maxsize=None)
    def started() -> Any:
        from rich import console, progress  # It is slow to import.

        columns = (
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
        )
        bar = progress.Progress(
            "{task.description}",
            *columns,
            console=console.Console(file=stream),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        bar.add_task("")
        return stack.enter_context(bar)

    def show(stage: str, done: int, total: int) -> None:
        bar = started()
        if done < bar.tasks[0].completed:
            bar.reset(bar.task_ids[0])
        bar.update(bar.task_ids[0], description=stage, completed=done, total=total, refresh=True)

    with ExitStack() as stack:
        yield show
