"""Writes repaired lines, and keeps the bytes of every line that does not change."""

from __future__ import annotations

import json
import zlib
from typing import Any, Dict, Iterator, List

from t2t_guard.auditor.checks.mend import STRIPPED
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import Batch, Changes, Writer
from t2t_guard.auditor.formats.jsonl import lines
from t2t_guard.auditor.formats.tfrecord.inflate import WINDOW_BITS


class JsonlWriter(Writer):
    def __init__(self, destination: Destination) -> None:
        self._destination, self._copy = destination, destination.create()
        self._deflater = zlib.compressobj(wbits=WINDOW_BITS["gzip"]) if destination.compression == "gzip" else None

    def write(self, batch: Batch, first: int, changes: Changes, dropped: List[int]) -> None:
        pieces, copied = [], 0
        for row in sorted([*changes, *dropped]):
            pieces.append(lines.lines_of(batch, copied, row))
            line, copied = lines.lines_of(batch, row, row + 1), row + 1
            if row in changes:
                new = {name: iter(values) for name, values in changes[row].items()}
                record = refilled("", lines.parse_exactly(line), new, STRIPPED)
                pieces.append(json.dumps(record, separators=(",", ":")).encode() + line[len(line.rstrip()) :])
            else:
                self._destination.quarantine("records").write(line if line.endswith(b"\n") else line + b"\n")
        kept = b"".join([*pieces, lines.lines_of(batch, copied, batch.rows)])
        self._copy.write(self._deflater.compress(kept) if self._deflater else kept)

    def finish(self) -> None:
        if self._deflater:
            self._copy.write(self._deflater.flush())


def refilled(name: str, value: Any, new: Dict[str, Iterator[Any]], stripped: Any) -> Any:
    """`value` in its own shape, with the features in `new` replaced."""
    if type(value) is dict:
        return {key: refilled(f"{name}.{key}" if name else key, item, new, stripped) for key, item in value.items()}
    if type(value) is list:
        items = (refilled(name, item, new, stripped) for item in value)
        return [item for item in items if item is not stripped]
    return next(new[name]) if name in new else value
