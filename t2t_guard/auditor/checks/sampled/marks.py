"""A mark for each token of a record: padding, only read, or learned. Marks are bytes, which Python searches quickly."""

import re
from collections import defaultdict
from enum import Enum, auto
from itertools import compress
from operator import eq
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.checks.sampled.sample import Ids, Sample, SampledRecord
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.rules import PAD_ID
from t2t_guard.schema import loss
from t2t_guard.schema.feature import Feature

_RUN_OF = {mark: re.compile(bytes([mark]) + b"+") for mark in (PADDING, LEARNED)}
_SHORTEST_GUESSED_PADDING = 3
_IS_NOT_ZERO = b"\0" + b"\1" * 255


class ShownBy(Enum):
    """How padding is told from text."""

    MASK = auto()
    PAD_ID = auto()
    GUESS = auto()  # A run of one id at the end.


class Marked(NamedTuple):
    record: SampledRecord
    ids: Ids
    marks: bytes
    start: int  # Of the text between the padding,
    stop: int  # and its end.
    shown_by: ShownBy
    labels: Ids = ()  # As stored, if it has one for each id.
    counted: bytes = b""  # 1 at each place that the loss counts, be it padding or not.

    @property
    def length(self) -> int:
        return self.stop - self.start

    def spans_of(self, mark: int) -> List[Tuple[int, int]]:
        return [run.span() for run in _RUN_OF[mark].finditer(self.marks)]

    def learning(self, counted: bytes, labels: Ids = ()) -> "Marked":
        """Marks the counted tokens as learned, unless they are padding."""
        real = _number(self.marks)
        marks = (real + (real & _number(counted))).to_bytes(len(self.marks), "little")
        return Marked(self.record, self.ids, marks, self.start, self.stop, self.shown_by, labels, counted)

    def matches(self, shift: int) -> Tuple[int, int]:
        """How many labels equal the id that lies `shift` places on, and of how many."""
        start, stop = self.start + max(-shift, 0), max(self.stop - max(shift, 0), 0)
        counted = self.counted[start:stop]
        start, counted = start + len(counted) - len(counted.lstrip(b"\0")), counted.strip(b"\0")
        labels, ids = self.labels[start : start + len(counted)], self.ids[start + shift : start + shift + len(counted)]
        if 0 in counted:
            labels, ids = list(compress(labels, counted)), list(compress(ids, counted))
        return len(labels) if labels == ids else sum(map(eq, labels, ids)), len(labels)


def by_shard(rows: Sequence[Marked]) -> Dict[int, List[Marked]]:
    shards = defaultdict(list)
    for row in rows:
        shards[row.record.shard].append(row)
    return shards


def flags(values: Sequence[float]) -> bytes:
    """1 for each value that is not 0."""
    try:
        return bytes(values).translate(_IS_NOT_ZERO)  # type: ignore[arg-type]
    except (TypeError, ValueError):  # Floats, or numbers that no byte holds.
        return bytes(map(bool, values))


def both(first: bytes, second: bytes) -> bytes:
    return (_number(first) & _number(second)).to_bytes(len(first), "little")


def only_first(first: bytes, second: bytes) -> bytes:
    return (_number(first) & ~_number(second)).to_bytes(len(first), "little")


def mark_padding(sample: Sample, feature: Feature, seen_pad: Optional[int] = None) -> List[Marked]:
    """Nothing is marked as learned yet. `seen_pad` lies under another feature's mask."""
    special, mask_name = sample.special.get(feature.name), sample.masks.get(feature.name, "")
    eos, bos = (special.eos, special.bos) if special else (None, None)
    usual = PAD_ID if loss.is_padded_with_zero(feature.name) and not special else None
    pad = next((id_ for id_ in (special and special.pad, seen_pad, usual, eos) if id_ is not None), None)
    rows, pad_also_ends = [], sample.pad_also_ends(feature.name)
    shown_by = ShownBy.GUESS if pad is None else ShownBy.PAD_ID
    for record, ids in sample.rows(feature):
        mask = record.features.get(mask_name, ())
        if len(mask) == len(ids):
            marks = flags(mask)
            start, stop = max(marks.find(1), 0), marks.rfind(1) + 1
            rows.append(Marked(record, ids, marks, start, stop, ShownBy.MASK))
            continue
        end = pad if pad_also_ends and eos not in ids else eos
        start, stop = (0, len(ids)) if sample.is_stream else _span(ids, pad, end, bos)
        marks = (bytes(start) + b"\1" * (stop - start)).ljust(len(ids), b"\0")
        rows.append(Marked(record, ids, marks, start, stop, shown_by))
    return rows


def _span(ids: Ids, pad: Optional[int], eos: Optional[int], bos: Optional[int]) -> Tuple[int, int]:
    """A pad id that is also the EOS or the BOS is text once."""
    start, stop = 0, len(ids)
    if pad is None and list(ids[-_SHORTEST_GUESSED_PADDING:]) == [ids[-1]] * _SHORTEST_GUESSED_PADDING:
        pad = ids[-1]
    while start < stop and (ids[stop - 1] == pad or ids[stop - 1] < 0):
        stop -= 1
    while start < stop and (ids[start] == pad or ids[start] < 0):
        start += 1
    stop += stop < len(ids) and ids[stop] == pad == eos
    start -= start > 0 and ids[start - 1] == pad == bos
    return start, stop


def _number(bits: bytes) -> int:
    return int.from_bytes(bits, "little")
