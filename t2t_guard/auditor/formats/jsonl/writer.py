"""Writes repaired lines, and keeps the bytes of every line that does not change."""

from __future__ import annotations

import json
from typing import Any, Dict, Iterator, List, Sequence, Set

from t2t_guard.auditor.checks.mend.edits import STRIPPED, Edits, Sequences, changes_by_row
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import Batch, Writer
from t2t_guard.auditor.formats.jsonl import lines, parsing


class JsonlWriter(Writer):
    def __init__(self, text: lines.Text, destination: Destination) -> None:
        self._destination, self._copy = destination, lines.Sink(text, destination.create())
        self._root = parsing.BARE_FEATURE if text.is_bare else ""
        # Of the last call to `sequences`.
        self._records: Dict[int, Any] = {}
        self._lists: Dict[str, List[Any]] = {}
        self._features: Dict[str, Sequences] = {}

    def sequences(self, batch: Batch, rows: List[int], names: Sequence[str]) -> Dict[str, Sequences]:
        self._records = {row: parsing.parse_exactly(lines.lines_of(batch, row, row + 1)) for row in rows}
        self._lists = {name: [[] for _ in range(batch.rows)] for name in names}
        pinned: Set[str] = set()
        for row, record in self._records.items():
            _collect(self._root, record, {name: lists[row] for name, lists in self._lists.items()}, pinned)
        self._features = {
            name: Sequences.of_lists(lists)._replace(is_pinned=name in pinned) for name, lists in self._lists.items()
        }
        return self._features

    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        changes = changes_by_row(edits, self._lists, self._features, dropped)
        pieces, copied = [], 0
        for row in sorted([*changes, *dropped]):
            pieces.append(lines.lines_of(batch, copied, row))
            line, copied = lines.lines_of(batch, row, row + 1), row + 1
            if row in changes:
                new = {name: iter(values) for name, values in changes[row].items()}
                record = _refilled(self._root, self._records[row], new)
                pieces.append(json.dumps(record, separators=(",", ":")).encode() + line[len(line.rstrip()) :])
            else:
                self._destination.quarantine("records").write(line if line.endswith(b"\n") else line + b"\n")
        self._copy.write(b"".join([*pieces, lines.lines_of(batch, copied, batch.rows)]))

    def finish(self) -> None:
        self._copy.finish()


def _is_innermost(value: Any) -> bool:
    return type(value) is list and {list, dict}.isdisjoint(map(type, value))


def _collect(name: str, value: Any, found: Dict[str, List[Any]], pinned: Set[str]) -> None:
    """Adds each innermost list of the features in `found`."""
    if type(value) is dict:
        for key, item in value.items():
            _collect(f"{name}.{key}" if name else key, item, found, pinned)
    elif type(value) is list and not _is_innermost(value):
        for item in value:
            _collect(name, item, found, pinned)
    elif name in found and value is not None:
        found[name].append(value if type(value) is list else [value])
        pinned.update([name] * (type(value) is not list))


def _refilled(name: str, value: Any, new: Dict[str, Iterator[Any]]) -> Any:
    """`value` in its own shape, with the features in `new` replaced."""
    if type(value) is dict:
        return {key: _refilled(f"{name}.{key}" if name else key, item, new) for key, item in value.items()}
    if type(value) is list and not _is_innermost(value):
        return [_refilled(name, item, new) for item in value]
    if name not in new or value is None:
        return value
    return (
        [item for _, item in zip(value, new[name]) if item is not STRIPPED] if type(value) is list else next(new[name])
    )
