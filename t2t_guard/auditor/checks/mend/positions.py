"""Decides, position by position, how features of the same lengths are mended. What stays bad gets its row dropped."""

from functools import reduce
from typing import Any, Dict, Mapping, Sequence

import numpy as np

from t2t_guard.auditor.checks.columns import Column, find_bad_ids
from t2t_guard.auditor.checks.mend.edits import NOWHERE, Edit
from t2t_guard.auditor.results.spec import Parallel, ScanSpec, Text
from t2t_guard.auditor.results.tally import Group
from t2t_guard.rules import IGNORE_INDEX


class Positions:
    """`old` has those features of `parallel` that these rows hold. No row is empty."""

    def __init__(self, spec: ScanSpec, parallel: Parallel, old: Mapping[str, Any], rows: Any, pieces: Any) -> None:
        self._spec, self._parallel, self._old, self._rows, self._pieces = spec, parallel, old, rows, pieces
        self._rules = {rule.name: rule for rule in spec.rules}
        self._texts = [text for text in parallel.texts if text.name in old]
        self._nowhere = np.zeros(rows[-1], bool)
        self._fills: Dict[str, Dict[int, Any]] = {name: {} for name in old}  # Where each value is written.
        self.padding: Dict[str, Any] = {}
        self.mapped: Dict[str, Any] = {}
        self.is_refused = np.zeros(len(rows) - 1, bool)

    def edits(self, is_pinned: Any, kept_still: Any) -> Dict[str, Edit]:
        """Nothing moves in a row that `is_pinned` marks, or that has padding among its first `kept_still` ids."""
        self._read_masks_and_labels()
        for text in self._texts:
            self._sort_bad_ids(text)
        # Only where every text has padding may anything be moved or removed.
        shared = self._any(self.padding.values())
        for text in self._texts if len(self._texts) > 1 else ():
            shared = shared & (self.padding[text.name] | (self._old[text.name] == text.pad))
        if kept_still.any():
            position = np.arange(len(shared)) - np.repeat(self._pieces[:-1], np.diff(self._pieces))
            is_pinned = is_pinned | self._in_rows(shared & (position < self._spread(kept_still)))
        is_stripped = self._spec.repair_mode == "strip"
        self._fill_others(shared)
        for text in self._texts:
            self._fill_text(text, shared, is_stripped)
        moves = self._stripping(shared, is_pinned) if is_stripped else self._eos_moves(shared, is_pinned)
        return {name: self._edit(name, moves) for name in self._old}

    def _read_masks_and_labels(self) -> None:
        self._is_hidden = self._is_word = self._nowhere
        for mask in self._present(self._parallel.masks):
            hides = mask == 0
            if mask.dtype.kind == "f":  # An additive mask has 0 for a word.
                hides = (hides & self._spread(self._in_rows(mask > 0))) | (mask < -1)
            # A mask that hides something is trusted: 1 means a real token.
            self._is_word = self._is_word | ((mask > 0) & self._spread(self._in_rows(hides)))
            self._is_hidden = self._is_hidden | hides
        self._is_taught = self._any(labels > 0 for labels in self._present(self._parallel.labels))
        for pad in {text.pad for text in self._texts if text.pad}:
            self._is_taught = self._is_taught & ~self._any(one == pad for one in self._present(self._parallel.labels))
        self._is_word = self._is_word | (self._is_taught & ~self._is_hidden)

    def _sort_bad_ids(self, text: Text) -> None:
        ids, rule = self._old[text.name], self._rules[text.name]
        padding, is_bad = self._nowhere.copy(), self._nowhere.copy()
        self.padding[text.name], self.mapped[text.name] = padding, self._nowhere
        bad = find_bad_ids(Column(ids, self._pieces), rule) if ids.dtype.kind in "iu" else None
        if not bad:
            return
        is_bad[bad.places], padding[bad.places] = True, bad.groups <= Group.END_MINUS_100
        lengths, ends_with_eos = np.diff(self._rows), self._is_eos(ids[self._rows[1:] - 1], text)
        has_no_word = (lengths < 2) | (lengths - self._count_in_rows(padding) <= ends_with_eos)
        self.is_refused |= has_no_word & self._in_rows(is_bad)
        if (bad.values == IGNORE_INDEX).any():
            is_ignored = is_bad & (ids == IGNORE_INDEX)
            is_bad &= ~is_ignored
            if not text.keeps_ignore_index:  # Before a word, -100 is more often a masked prompt than padding.
                is_text = (ids >= 0) & ~self._is_eos(ids, text)
                is_ignored &= ~self._is_hidden & self._precedes(is_text, self._pieces)
            padding &= ~is_ignored
        padding &= ~self._is_word if text.ends_are_padding and self._spec.repair_mode != "unknown" else False
        if self._spec.repair_mode == "pad":  # Under a mask of 0 it is padding wherever it lies.
            padding |= is_bad & (ids == -1) & self._is_hidden
        if self._spec.unknown_id is not None:
            self.mapped[text.name] = is_bad & ~padding
            self._put(text.name, self._spec.unknown_id, self.mapped[text.name])

    def _fill_others(self, shared: Any) -> None:
        parallel, old, is_blank = self._parallel, self._old, shared | self._is_hidden
        for name in filter(old.__contains__, parallel.masks):
            self._put(name, 0, shared & ((old[name] > 0) | (old[name] == -1)))
        unlearned = self._any([shared, *(self.padding[text.name] for text in self._texts if text.keeps_ignore_index)])
        for name in filter(old.__contains__, parallel.weights):
            self._put(name, 0, (unlearned & (old[name] != 0)) | (is_blank & (old[name] == -1)))
        for name in filter(old.__contains__, parallel.indexes):
            self._put(name, 0, is_blank & (old[name] < 0))
        is_ignored = self._any([is_blank, *(weights == 0 for weights in self._present(parallel.weights))])
        for name in (name for name in parallel.labels if name in old and -1 not in self._rules[name].allowed):
            self._put(name, IGNORE_INDEX, (old[name] == -1) & (is_ignored | (self._spec.repair_mode == "unknown")))

    def _fill_text(self, text: Text, shared: Any, is_stripped: bool) -> None:
        padding = self.padding[text.name] & ~shared if is_stripped else self.padding[text.name]
        if text.needs_cover:
            covers = [shared for _ in self._present((*self._parallel.masks, *self._parallel.weights))]
            ignored = [labels < 0 for labels in self._present(self._parallel.labels)]
            padding = padding & self._any([self._is_hidden, *covers, *ignored])
        self._put(text.name, text.pad, padding)

    def _stripping(self, shared: Any, is_pinned: Any) -> Edit:
        self.is_refused |= (is_pinned & self._in_rows(shared)) | self._in_rows(shared & self._is_taught)
        emptied = np.logical_and.reduceat(shared, self._pieces[:-1])
        self.is_refused[self._rows.searchsorted(self._pieces[:-1][emptied], "right") - 1] = True
        if not self._parallel.may_shift_words:
            self.is_refused |= self._in_rows(shared & self._precedes(~shared, self._rows))
        return Edit(removed=np.flatnonzero(shared))

    def _eos_moves(self, shared: Any, is_pinned: Any) -> Edit:
        """A final EOS goes before the padding that precedes it."""
        starts, lasts = self._pieces[:-1], self._pieces[1:] - 1
        moves = shared[lasts - 1] & ~shared[lasts] & (lasts > starts) & self._parallel.may_move_eos
        for text in self._texts:
            moves &= self._is_eos(self._old[text.name][lasts], text)
        if not moves.any():
            return Edit()
        starts, lasts = starts[moves], lasts[moves]
        runs = np.flatnonzero(shared & ~np.append(False, shared[:-1]))
        fronts = runs[runs.searchsorted(lasts) - 1]
        moves = (fronts > starts) & ~self._is_taught[fronts] & ~is_pinned[self._rows.searchsorted(lasts, "right") - 1]
        return Edit(swapped=fronts[moves], counterparts=lasts[moves])

    def _edit(self, name: str, moves: Edit) -> Edit:
        places = {value: np.flatnonzero(where) for value, where in self._fills[name].items()}
        fills = np.repeat(np.array(list(places), np.int64), [len(one) for one in places.values()] or 0)
        return moves._replace(places=np.concatenate([NOWHERE, *places.values()]), fills=fills)

    def _put(self, name: str, value: int, where: Any) -> None:
        self._fills[name][value] = self._fills[name].get(value, False) | where

    def _present(self, names: Sequence[str]) -> Any:
        return [self._old[name] for name in names if name in self._old]

    def _is_eos(self, ids: Any, text: Text) -> Any:
        eos = self._rules[text.name].eos
        return np.zeros(len(ids), bool) if eos is None else ids == eos

    def _any(self, marks: Any) -> Any:
        return reduce(np.logical_or, marks, self._nowhere)

    def _precedes(self, marks: Any, offsets: Any) -> Any:
        """Whether a later position of the same sequence is marked."""
        seen = np.cumsum(marks)
        return seen < np.repeat(seen[offsets[1:] - 1], np.diff(offsets))

    def _in_rows(self, marks: Any) -> Any:
        return np.logical_or.reduceat(marks, self._rows[:-1])

    def _count_in_rows(self, marks: Any) -> Any:
        return np.add.reduceat(marks, self._rows[:-1], dtype=np.int32)

    def _spread(self, of_rows: Any) -> Any:
        return np.repeat(of_rows, np.diff(self._rows))
