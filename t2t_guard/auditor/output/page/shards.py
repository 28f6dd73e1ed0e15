"""Shows where among the files the bad records lie."""

import math
from collections import defaultdict
from typing import Dict, List, NamedTuple, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.output.page.chart import Bar, Chart, Tick
from t2t_guard.auditor.results.report import FileSummary, ReportData
from t2t_guard.formatting import plural, share

MAX_BARS = 100
_MIN_SLOTS = 16  # So that two files do not make two walls.
_MAX_LINEAR_RATIO = 15  # Past it, the least bad shard would look like a good one.


class ShardChart(NamedTuple):
    chart: Chart
    files_per_bar: int


class TroubledShard(NamedTuple):
    file: FileSummary
    kinds: List[str]  # Of the errors that are listed.


def shard_chart(files: Sequence[FileSummary]) -> Optional[ShardChart]:
    """None if there is nothing to compare."""
    if len(files) < 2 or not any(file.bad_records for file in files):
        return None
    per_bar = math.ceil(len(files) / MAX_BARS)
    starts = range(0, len(files), per_bar)
    slot = 100 / max(len(starts), _MIN_SLOTS)
    bars = [_bar(files[start : start + per_bar], index * slot, slot) for index, start in enumerate(starts)]
    ticks = [Tick(slot / 2, "0"), Tick((len(starts) - 0.5) * slot, f"{len(files) - 1:,}")]
    counts = [bar.value for bar in bars if bar.value]
    is_logarithmic = max(counts) > _MAX_LINEAR_RATIO * min(counts)
    return ShardChart(Chart(bars, ticks, is_logarithmic), per_bar)


def _bar(files: Sequence[FileSummary], left: float, slot: float) -> Bar:
    """Stands for the worst of its files: a mean would hide one bad shard among a hundred."""
    worst = max(files, key=lambda file: (file.bad_records or 0, file.records is None))
    name = storage.basename(worst.path)
    if worst.bad_records:
        style, title = "bad", f"{name}: {share(worst.bad_records, worst.records or 0)}"
    elif worst.records is None:
        style, title = "unread", f"{name}: not read"
    else:
        style, title = "empty", f"{name}: no bad record"
    if len(files) > 1:
        title += f"; none worse in this run of {plural(len(files), 'file')}"
    return Bar(left + slot * 0.1, slot * 0.8, worst.bad_records or 0, style, title)


def troubled_shards(report: ReportData) -> List[TroubledShard]:
    """Worst first. A file that is cut short, or was not read, has no bad record but belongs here."""
    kinds: Dict[str, Dict[str, None]] = defaultdict(dict)
    for finding in report.findings:
        if finding.severity == "error":
            kinds[finding.file][finding.kind] = None
    files = [file for file in report.files if file.bad_records != 0 or file.path in kinds]
    files.sort(key=lambda file: -(file.bad_records or 0))
    return [TroubledShard(file, list(kinds.get(file.path, ()))) for file in files]
