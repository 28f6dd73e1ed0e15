"""Reads lines as rows."""

from array import array
from contextlib import suppress
from typing import Any, Dict, Generator, Iterator, List, Mapping, Optional, Sequence, Set, Union

import numpy as np

from t2t_guard import storage
from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats import masks
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, cut
from t2t_guard.auditor.formats.columnar.reader import Batch, IsWanted, Reader, Writer, WrongGuess, even_parts
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.columnar.skimming import SKIM_BYTES
from t2t_guard.auditor.formats.jsonl import lines, parsing
from t2t_guard.auditor.formats.jsonl.lookalikes import layout_of
from t2t_guard.auditor.formats.jsonl.parsing import HAS_BOOLEAN, HAS_FLOAT, HAS_INTEGER, HAS_OTHER, Cells, Parsed
from t2t_guard.auditor.formats.jsonl.writer import JsonlWriter
from t2t_guard.formatting import plural

_BLOCK_BYTES = 2**20
_PIECES_PER_LANDMARK = 8
_END = 2**62
_NOT_INTEGERS = HAS_FLOAT | HAS_BOOLEAN | HAS_OTHER


class JsonlReader(Reader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.text = lines.Text(self.stream, self.shard.path)
        self.compression, self.places_vary = self.text.compression, self.text.can_seek

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self.size, count) if self.text.can_seek else ()

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Union[Batch, Damage]]:
        """A line without a feature that the file has elsewhere is loaded with a null in its place."""
        expected, (start, stop) = self._ruled_features(lines.HEAD_BYTES if self.may_guess else _END), part or (0, _END)
        position: Optional[int] = start
        while position is not None:
            position = yield from self._batches_from(position, stop, expected)

    def _batches_from(self, position: int, stop: int, expected: Set[str]) -> Generator[Batch, None, Optional[int]]:
        """Returns where to go on, if the C has counted some lines."""
        for offset, block in self.text.blocks(position, stop, self.batch_bytes(_BLOCK_BYTES)):
            before, position = position, offset + len(block) if self.text.can_seek else self.stream.tell()
            self.on_read(max(0, position - before))
            if block.isspace():
                continue
            parsed = self._parse(block)
            if parsed.faults and not block.endswith(b"\n"):
                raise cut(f"The file ends {plural(len(block), 'byte')} into a line.", offset)
            if self.ruled.intersection(parsed.features) - expected:
                raise WrongGuess if self.may_guess else OSError("it changed while it was being read")
            edges = offset + np.frombuffer(b"".join([parsed.starts, array("q", [len(block)])]), np.int64)
            place = offset if self.places_vary else None
            batch = Batch(len(edges) - 1, {}, edges, parsed.faults, (offset, block), place)
            names = () if self.is_sampled else dict.fromkeys([*parsed.features, *sorted(expected)])
            columns = {name: self._column(name, parsed, batch) for name in names}
            yield batch._replace(columns=columns)
            end = yield from self._lookalikes(parsed, columns, position, stop)
            if end > position:
                return end
        return None

    def _lookalikes(
        self, parsed: Parsed, columns: Mapping[str, Column], start: int, stop: int
    ) -> Generator[Batch, None, int]:
        """The lines like these that follow, without the columns that the C has counted. Returns where they end."""
        skimmer, stop = self.skimmer, min(stop, self.size)
        if not (skimmer and start < stop and self.text.can_seek and storage.descriptor_of(self.stream) is not None):
            return start
        layout = layout_of(parsed, columns, self.text.is_bare) if skimmer.admits(columns) else None
        while layout:
            first, until = skimmer.ledger.records, min(stop, start + SKIM_BYTES)
            counted = skimmer.scanner.count_json(first, layout, self.stream, start, until, self.size)
            if not counted.rows:
                break
            skimmer.mark(counted, start, _PIECES_PER_LANDMARK)
            self.on_read(counted.ends[-1] - start)
            rows, start = sum(counted.rows), counted.ends[-1]
            yield Batch(rows, {name: Column.of_other(rows, one.other) for name, one in columns.items() if one.other})
        return start

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        line = lines.lines_of(batch, row, row + 1)
        if row in batch.faults:
            return {"(not an object)": [line]}
        features, _ = parsing.features_of(parsing.parse_exactly(line))
        return {name: [None] if values is None else values[:limit] for name, values in features.items()}

    def writer(self, destination: Destination) -> Writer:
        return JsonlWriter(self.text, destination)

    def _parse(self, block: bytes) -> Parsed:
        return parsing.parse_block(block, self.text.is_bare, self.ruled.__contains__)

    def _ruled_features(self, stop: int) -> Set[str]:
        """Those of the lines that start before `stop`."""
        found: Set[str] = set()
        with suppress(Damage, Unread):
            for _, block in self.text.blocks(0, stop, min(stop, _BLOCK_BYTES)) if self.ruled else ():
                found |= self.ruled.intersection(self._parse(block).features)
                self.on_read(0)
        return found

    def _column(self, name: str, parsed: Parsed, batch: Batch) -> Column:
        cells = parsed.features.get(name) or Cells(b"", bytes(24 * batch.rows), 0, 0)
        is_ruled = name in self.ruled
        foreign = _NOT_INTEGERS & ~(HAS_FLOAT * masks.takes_floats(name) | HAS_BOOLEAN * masks.takes_booleans(name))
        if not is_ruled and not cells.ever_held & (HAS_INTEGER | HAS_FLOAT | HAS_BOOLEAN) & ~foreign:
            return Column.of_other(batch.rows, _other(cells.ever_held & foreign) or Other.ABSENT)
        ends, longest, held = np.frombuffer(cells.rows, np.int64).reshape(-1, 3).T
        values, offsets = np.frombuffer(cells.values, np.int64), np.concatenate(([0], ends))
        lengths = offsets[1:] - offsets[:-1]
        column = Column(values, offsets, longest=None if (longest == lengths).all() else longest)
        if (held == HAS_INTEGER).all():
            return column
        beside_integers = foreign if masks.takes_floats(name) else foreign | HAS_BOOLEAN  # A mask may be [true, 0].
        foreign = held & np.where(held & HAS_INTEGER, beside_integers, foreign)
        needs_line = parsing.HAS_NULL | parsing.HAS_HUGE if is_ruled else 0
        rows = np.flatnonzero(foreign | held & (parsing.IS_NULL | needs_line) | (held == 0))
        if not len(rows):
            return column
        is_empty, odd = _lies_in_empty_list(name, parsed, batch.rows), {}
        for row, own, wrong in zip(rows.tolist(), held[rows].tolist(), foreign[rows].tolist()):
            if wrong or own & needs_line:
                odd[row] = _other(wrong) or self.record(batch, row)[name]
            elif own or not is_empty[row]:
                odd[row] = Other.NULL if is_ruled and row not in parsed.faults else Other.ABSENT
        offsets = np.append(0, np.cumsum(np.where(foreign, 0, lengths)))
        return column._replace(values=values[np.repeat(foreign == 0, lengths)], offsets=offsets, odd=odd)


def _other(foreign: int) -> Optional[Other]:
    return None if not foreign else Other.FLOATS if foreign == HAS_FLOAT else Other.BYTES


def _lies_in_empty_list(name: str, parsed: Parsed, rows: int) -> Any:
    """A row with `"chat": []` has no values of `chat.input_ids`, which is not a null."""
    is_empty = np.zeros(rows, bool)
    for outer, cells in parsed.features.items():
        if name.startswith(f"{outer}."):
            is_empty |= np.frombuffer(cells.rows, np.int64)[2::3] == parsing.HAS_EMPTY_LIST
    return is_empty


VERBS = Columns(JsonlReader)
