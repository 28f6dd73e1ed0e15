"""Mends or drops the bad rows of a batch, and hands it to its store's writer."""

import json
from typing import Dict, List, Mapping

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.checks.mend.batch import mend, with_drops, worth_mending
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import Batch, Writer
from t2t_guard.auditor.results.spec import ScanSpec


def repair_batch(
    writer: Writer, batch: Batch, first: int, errors: Dict[int, int], spec: ScanSpec, destination: Destination
) -> None:
    if not errors:
        writer.write(batch, first, {}, [])
        return
    rows = worth_mending(errors, spec)
    mended = mend(writer.sequences(batch, rows, [rule.name for rule in spec.rules]) if rows else {}, errors, spec)
    edges = batch.edges
    places = [(-1, -1) if edges is None else (edges[row], edges[row + 1] - edges[row]) for row in mended.dropped]
    changes = with_drops(mended, errors, places)
    changes[:, 1] += first
    destination.log_changes(changes)
    writer.write(batch, first, mended.edits, mended.dropped)


def quarantine_rows(destination: Destination, columns: Mapping[str, Column], first: int, dropped: List[int]) -> None:
    """As JSON lines, since bare ids would lose their ends."""
    for row in dropped:
        record = {"record": first + row, **{name: column.row(row) for name, column in columns.items()}}
        destination.quarantine("records").write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
