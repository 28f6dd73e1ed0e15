"""Reads lines as rows. A repair keeps the bytes of every line that it does not change."""

from contextlib import suppress
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple, Union

import numpy as np

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread, cut
from t2t_guard.auditor.formats.columnar.reader import Batch, IsWanted, Reader, Writer, even_parts
from t2t_guard.auditor.formats.columnar.rows import column_of_rows
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner
from t2t_guard.auditor.formats.jsonl import lines
from t2t_guard.auditor.formats.jsonl.lifting import MARK_DIGITS, lift
from t2t_guard.auditor.formats.jsonl.lookalikes import Lookalikes
from t2t_guard.auditor.formats.jsonl.writer import JsonlWriter
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.formatting import plural

NOT_AN_OBJECT = Fault("unparsable_record", "The line is not one JSON object in UTF-8.")
_BLOCK_BYTES = 2**19
_MAX_LIFTED_BYTES = 2**23  # Lifting takes many times the memory of its block.
_MAX_OTHER_FEATURES = 256


class JsonlReader(Reader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.stream.seek(0)
        self.compression = "gzip" if self.stream.read(2) == lines.GZIP_MAGIC else "none"
        self.places_vary = self.compression == "none"
        self._parse = lines.parser()
        self._lookalikes = None if chosen_scanner() == FALLBACK else Lookalikes(self._parse)
        self._expected: Optional[List[str]] = None

    def split(self, count: int) -> Sequence[Part]:
        return even_parts(self.size, count) if self.compression == "none" else ()

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Union[Batch, Damage]]:
        if self._expected is None:
            self._expected = self._keys_at_the_start()
        expected, (start, stop) = self._expected, part or (0, 2**62)
        position = start
        for offset, block in lines.blocks(self.stream, start, stop, self.batch_bytes(_BLOCK_BYTES)):
            self.on_read(max(0, self.stream.tell() - position))
            position = self.stream.tell()
            if block.isspace():
                continue
            batch = self._of_lookalikes(offset, block, expected, is_wanted)
            batch = batch or self._batch(offset, block, expected, is_wanted, len(block) <= _MAX_LIFTED_BYTES)
            if batch.faults and not block.endswith(b"\n"):
                raise cut(f"The file ends {plural(len(block), 'byte')} into a line.", offset)
            yield batch

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        if row in batch.faults:
            return {"(not an object)": [lines.lines_of(batch, row, row + 1)]}
        features = lines.features_of(lines.parse_exactly(lines.lines_of(batch, row, row + 1)))
        return {name: [None] if values is None else values[:limit] for name, values in features.items()}

    def writer(self, destination: Destination) -> Writer:
        return JsonlWriter(destination)

    def _keys_at_the_start(self) -> List[str]:
        """A line without one of these is loaded with a null in its place."""
        with suppress(Damage, Unread):
            return list(
                dict.fromkeys(name for one in lines.first_records(self.stream) for name in one if "." not in name)
            )
        return []

    def _of_lookalikes(self, offset: int, block: bytes, expected: List[str], is_wanted: IsWanted) -> Optional[Batch]:
        """What `_batch` would give, or None."""
        found = self._lookalikes.split(block) if self._lookalikes else None
        if not found or not found[0].keys() >= set(expected):
            return None
        columns, rows = {}, len(found[1]) - 1
        for name in dict.fromkeys([*expected, *found[0]]):
            column, is_needed = found[0][name], bool(is_wanted and is_wanted(name))
            if is_needed and column.other:
                return None
            is_absent = not (is_needed or column.other or len(column.values))
            columns[name] = Column.of_other(rows, Other.ABSENT) if is_absent else column
        return Batch(rows, columns, offset + found[1], {}, (offset, block), offset if self.places_vary else None)

    def _batch(self, offset: int, block: bytes, expected: List[str], is_wanted: IsWanted, may_lift: bool) -> Batch:
        lifted = lift(block) if may_lift else None
        text = lifted.rest if lifted else block
        records, faults, numbers = self._records(text)
        names = dict.fromkeys([*expected, *(name for record in records for name in record)])
        if lifted and any(MARK_DIGITS in name for name in names):
            return self._batch(offset, block, expected, is_wanted, may_lift=False)
        columns, others = {}, 0
        for name in names:
            is_needed = bool(is_wanted and is_wanted(name))
            if not is_needed and others >= _MAX_OTHER_FEATURES:
                continue
            others += not is_needed
            missing = Other.NULL if name in expected else Other.ABSENT
            rows = [record.get(name, missing) for record in records]
            types = () if is_needed else {type(row[0]) for row in rows if type(row) is list and row}
            if not is_needed and int not in types:
                other = Other.FLOATS if float in types else Other.BYTES if types else Other.ABSENT
                columns[name] = Column.of_other(len(rows), other)
                continue
            column = _column(
                [Other.ABSENT if i in faults else row for i, row in enumerate(rows)] if faults else rows, text
            )
            may_be_reported = is_needed or not is_wanted
            if lifted and may_be_reported and any(type(row) is list for row in column.odd.values()):
                return self._batch(offset, block, expected, is_wanted, may_lift=False)
            columns[name] = lifted.restored(column) if lifted else column
        starts = np.append(0, np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1)
        edges = offset + np.append(starts[numbers], len(block))
        return Batch(len(records), columns, edges, faults, (offset, block), offset if self.places_vary else None)

    def _records(self, text: bytes) -> Tuple[List[lines.Features], Dict[int, Fault], List[int]]:
        """Also the number of each record's line, since blank ones are no records."""
        records, faults, numbers = [], {}, []
        for number, line in enumerate(text.split(b"\n")):
            if not line.strip():
                continue
            numbers.append(number)
            try:
                records.append(lines.features_of(self._parse(line)))
            except (ValueError, RecursionError):
                faults[len(records)] = NOT_AN_OBJECT
                records.append({})
        return records, faults, numbers


def _column(rows: List[Any], text: bytes) -> Column:
    if b"true" in text or b"false" in text:  # Python would take them for 1 and 0.
        rows = [Other.BYTES if type(row) is list and bool in map(type, row) else row for row in rows]
    return column_of_rows(rows)


VERBS = Columns(JsonlReader)
