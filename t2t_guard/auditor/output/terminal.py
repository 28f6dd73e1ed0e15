"""The report on a terminal: verdict first, then features, findings and the diagnosis, on one screen."""

import os
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Iterator, List, Optional, Sequence, TextIO, Tuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from t2t_guard.auditor.formats import FALLBACK, scanner_names
from t2t_guard.auditor.results.report import FeatureSummary, Finding, Report
from t2t_guard.auditor.run.threads import OnProgress
from t2t_guard.formatting import plural, printable

_STYLE_OF_STATUS = {"clean": "bold green", "faulty": "bold red", "incomplete": "bold yellow"}
_MAX_FEATURES, _MAX_FINDINGS, _MAX_GAPS, _MAX_DIAGNOSES, _MAX_NOTES = 8, 4, 4, 3, 3
_PIPE_WIDTH = 10_000  # So that no path is broken across lines.


class Printer:
    """Every string passes through `printable`, and none is read as markup."""

    def __init__(self, stream: TextIO) -> None:
        is_terminal = stream.isatty()
        self._stream = stream
        self._console = Console(file=stream, force_terminal=is_terminal, width=None if is_terminal else _PIPE_WIDTH)

    def line(self, *parts: Any) -> None:
        """Each part is a string, or a string and its style."""
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        self._write(Text.assemble(*((printable(text), style) for text, style in styled)), soft_wrap=True)

    def table(self, headings: Sequence[Tuple[str, Any]], rows: Sequence[Tuple[Sequence[str], str]]) -> None:
        table = Table(box=None, pad_edge=False, header_style="bold")
        for heading, justify in headings:
            table.add_column(heading, justify=justify, overflow="fold", no_wrap=justify == "right")
        for cells, style in rows:
            table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
        self._write(table)

    def _write(self, renderable: Any, soft_wrap: bool = False) -> None:
        # On a closed pipe rich would exit with 1, which means "faulty".
        with self._console.capture() as captured:
            self._console.print(renderable, soft_wrap=soft_wrap)
        self._stream.writelines(line.rstrip(" ") + "\n" for line in captured.get().split("\n")[:-1])


def print_report(report: Report, stream: TextIO, max_listed: Optional[int] = None) -> None:
    """`max_listed` overrides how many findings are shown."""
    out = Printer(stream)
    if report.repair:
        done = report.repair
        out.line(
            (f"Repaired into {done.repair_dir}: ", "bold"),
            f"{plural(done.records_in, 'record')} in, {done.records_out:,} out, of which {done.mended:,} mended; "
            f"{done.quarantined:,} quarantined. Log: {done.log}",
        )
    out.line((report.status.upper(), _STYLE_OF_STATUS[report.status]), f": {verdict(report)}")
    if report.features:
        out.line()
        _print_features(out, report.features)
    if report.findings:
        out.line()
        _print_findings(out, report, max_listed or _MAX_FINDINGS)
    notes = list(report.notes[:_MAX_NOTES])
    if report.scanner == FALLBACK and scanner_names() == [FALLBACK]:
        notes.append("The C scanner was not built, so the slower Python one ran. Reinstall with a C compiler.")
    if report.unchecked or notes:
        out.line()
    for gap in report.unchecked[:_MAX_GAPS]:
        where = f"{gap.file}: " if gap.file else ""
        out.line(("Not checked: ", "yellow"), f"{where}{gap.reason}.", f" Pass {gap.flag}" if gap.flag else "")
    _print_more(out, len(report.unchecked) - _MAX_GAPS, "gap")
    for note in notes:
        out.line(("Note: ", "bold"), note)
    for diagnosis in report.diagnoses[:_MAX_DIAGNOSES]:
        out.line()
        heading = "Cause unknown. " if diagnosis.cause == "unknown" else f"Likely cause: {diagnosis.cause}. "
        out.line((heading, "bold"), diagnosis.evidence)
        out.line(("Fix: ", "bold"), diagnosis.fix)
    _print_more(out, len(report.diagnoses) - _MAX_DIAGNOSES, "cause")


def verdict(report: Report) -> str:
    scope = f"{plural(report.records, 'record')} in {plural(len(report.files), 'file')}"
    counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items())
    if report.status == "faulty":
        return f"{report.bad_records:,} bad of {scope} ({counts})." if report.bad_records else f"{counts}; {scope}."
    warnings = f" Warnings: {counts}." if counts else ""
    if report.status == "clean":
        return f"{scope}, every id in range.{warnings}"
    return f"no error in {scope}, but not all was checked.{warnings}"


def _print_more(out: Printer, count: int, noun: str) -> None:
    if count > 0:
        out.line((f"... and {plural(count, 'more ' + noun)}; --json lists them.", "dim"))


def _is_out_of_range(feature: FeatureSummary) -> bool:
    too_large = feature.vocab_size is not None and (feature.max or 0) >= feature.vocab_size
    return feature._is_id and ((feature.min or 0) < 0 or too_large)


def _row(f: FeatureSummary) -> Tuple[Sequence[str], str]:
    numbers = [f"{f.ids:,}", *("-" if n is None else str(n) for n in (f.min, f.max, f.vocab_size))]
    source = f.vocab_source if f.checked else "not checked" if f._is_id else "not an id feature"
    return [f.name, *numbers, str(source)], "" if f._is_id else "dim"


def _print_features(out: Printer, features: Sequence[FeatureSummary]) -> None:
    by_interest = sorted(features, key=lambda f: (not _is_out_of_range(f), not f._is_id))
    shown = [feature for feature in features if feature in by_interest[:_MAX_FEATURES]]
    has_several_datasets = len({feature.dataset for feature in features}) > 1
    numeric = [(heading, "right") for heading in ("ids", "min", "max", "bound")]
    for dataset, members in groupby(shown, lambda feature: feature.dataset):
        if has_several_datasets:  # As a column, these long names would make every row wrap.
            out.line((f"{dataset}:", "bold cyan"))
        out.table([("feature", "left"), *numeric, ("bound from", "left")], [_row(member) for member in members])
    _print_more(out, len(features) - len(shown), "feature")


def _print_findings(out: Printer, report: Report, limit: int) -> None:
    shown: List[Finding] = sorted(report.findings, key=lambda finding: finding.severity != "error")[:limit]
    for finding in shown:
        place = finding.file if finding.record is None else f"{finding.file}:{finding.record}"
        out.line(place, "  ", (finding.kind, "red" if finding.severity == "error" else "yellow"))
        out.line("  ", finding.message)
        if finding.context:
            out.line("  ", (finding.context, "dim"))
    if len(shown) < max(len(report.findings), sum(report.counts.values())):
        out.line(("... and more: see --max_findings, --json and --html, or --show FILE:RECORD for one.", "dim"))


@contextmanager
def progress_bar(stream: TextIO) -> Iterator[Optional[OnProgress]]:
    """The bar appears only on a terminal, and only once there is something to wait for."""
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    bars: List[Any] = []

    def show(stage: str, done: int, total: int) -> None:
        if not bars:
            from rich import progress

            columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
            bar = progress.Progress(
                "{task.description}",
                *columns,
                progress.TimeRemainingColumn(),
                console=Console(file=stream),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )
            bars.append(bar)
            bar.add_task(stage, total=total)
            bar.start()
        bar = bars[0]
        if done < bar.tasks[0].completed:
            bar.reset(bar.task_ids[0])
        bar.update(bar.task_ids[0], description=stage, completed=done, total=total, refresh=True)

    try:
        yield show
    finally:
        for bar in bars:
            bar.stop()
