"""Writes a repaired `.bin` and its `.idx`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, List

import numpy as np

from t2t_guard.auditor.checks.mend.edits import Edits, kept_rows
from t2t_guard.auditor.formats.base import Destination
from t2t_guard.auditor.formats.columnar.reader import (
    BATCH_ROWS,
    Batch,
    Writer,
)
from t2t_guard.auditor.formats.columnar.rewrite import quarantine_rows

if TYPE_CHECKING:
    from t2t_guard.auditor.formats.megatron.reader import MegatronReader


class MegatronWriter(Writer):
    def __init__(self, reader: MegatronReader, destination: Destination) -> None:
        self._reader, self._destination, self._copy = reader, destination, destination.create()
        self._lengths: List[Any] = []
        self._dropped: List[int] = []

    def write(self, batch: Batch, first: int, edits: Edits, dropped: List[int]) -> None:
        ((name, column),) = batch.columns.items()
        quarantine_rows(self._destination, batch.columns, first, dropped)
        kept = kept_rows(column, edits.get(name), dropped)
        self._copy.write(kept.values.data)
        self._lengths.append(np.diff(kept.offsets).astype("<i4"))
        self._dropped += [first + row for row in dropped]

    def finish(self) -> None:
        reader, old, dropped = self._reader, self._reader.index, np.array(self._dropped, np.int64)
        new = old._replace(sequences=old.sequences - len(dropped))
        out = self._destination.create(reader.shard.details.index_file)
        out.write(new.header())
        out.writelines(lengths.tobytes() for lengths in self._lengths)
        end = 0
        for lengths in self._lengths:
            edges = end + np.append(0, np.cumsum(lengths, dtype=np.int64)) * reader.dtype.itemsize
            out.write(edges[:-1].astype("<i8").tobytes())
            end = int(edges[-1])
        if old.boundaries:
            new = new._replace(boundaries=self._write_boundaries(out, dropped))
        if old.has_modes:
            for number, modes in enumerate(reader.numbers(old.modes_at, "i1", old.sequences)):
                out.write(modes[~np.isin(number * BATCH_ROWS + np.arange(len(modes)), dropped)].tobytes())
        out.seek(0)
        out.write(new.header())

    def _write_boundaries(self, out: Any, dropped: Any) -> int:
        """A document that has lost all its sequences goes too."""
        old, count, last = self._reader.index, 0, -1
        for piece in self._reader.numbers(old.boundaries_at, "<i8", old.boundaries or 0):
            before = np.append(last, piece)
            after = before - dropped.searchsorted(before)
            kept = after[1:][(np.diff(after) > 0) | (np.diff(before) == 0)]
            out.write(kept.astype("<i8").tobytes())
            count, last = count + len(kept), int(piece[-1])
        return count
