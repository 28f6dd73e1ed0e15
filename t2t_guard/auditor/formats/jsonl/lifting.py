"""Parses the long lists of integers in a block of JSON all at once, and leaves a mark in the place of each.

A JSON parser then reads what little is left. Making a Python integer of every id would take three times as long,
and hold the GIL throughout. A list that is not plainly written stays where it is, for the parser to judge.
"""

from typing import Any, NamedTuple, Optional, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, native

MARK_DIGITS = "7310586429"
_FIRST_MARK = int(MARK_DIGITS) * 10**8
_MIN_LIST_BYTES = 40
_WORD = 8  # The most digits in a number.
_COMMA, _SPACE, _MINUS, _ZERO = b", -0"
# For each number of digits: the bytes of a word that hold them, and the least value without a leading zero.
_KEPT = np.array([0, *(2**64 - 256 ** (_WORD - digits) for digits in range(1, _WORD + 1)), 0], np.uint64)
_LEAST = np.array([2**63, 0, *(10 ** (digits - 1) for digits in range(2, _WORD + 1)), 2**63], np.uint64)


class Lifted(NamedTuple):
    rest: bytes
    lists: Column  # Row i is what the mark `_FIRST_MARK + i` stands for.

    def restored(self, column: Column) -> Column:
        """`column` was parsed from the rest."""
        index = column.values - _FIRST_MARK
        is_mark = (index >= 0) & (index < len(self.lists.offsets) - 1)
        if not is_mark.any():
            return column
        source, index = self.lists.values, np.where(is_mark, index, 0)
        starts, stops = self.lists.offsets[index], self.lists.offsets[index + 1]
        if not is_mark.all():
            starts = np.where(is_mark, starts, len(source) + np.arange(len(index)))
            source, stops = np.append(source, column.values), np.where(is_mark, stops, starts + 1)
        ends = np.append(0, np.cumsum(stops - starts))
        if (starts[1:] == stops[:-1]).all():
            values = source[starts[0] : stops[-1]]
        else:
            values = np.concatenate([source[a:b] for a, b in zip(starts.tolist(), stops.tolist())])
        return column._replace(values=values, offsets=ends[column.offsets])


def lift(block: bytes) -> Optional[Lifted]:
    """None if there is nothing to gain, or the block holds something like a mark."""
    lifted, marks = _lift_with_numpy(block) if chosen_scanner() == FALLBACK else _lift_in_c(block)
    return lifted if lifted and marks and lifted.rest.count(MARK_DIGITS.encode()) == marks else None


def _lift_in_c(block: bytes) -> Tuple[Optional[Lifted], int]:
    rest, values = np.empty(len(block), np.uint8), np.empty(len(block) // 2, np.int32)
    offsets = np.empty(len(block) // _MIN_LIST_BYTES + 2, np.int64)
    size, lists = native().lift_lists(block, _FIRST_MARK, rest, values, offsets)
    return Lifted(rest[:size].tobytes(), Column(values[: offsets[lists]], offsets[: lists + 1])), lists


def _lift_with_numpy(block: bytes) -> Tuple[Optional[Lifted], int]:
    text = np.frombuffer(block, np.uint8)
    brackets = np.flatnonzero((text == ord("[")) | (text == ord("]")))
    starts, stops = brackets[:-1] + 1, brackets[1:]
    is_list = (text[starts - 1] == ord("[")) & (text[stops] == ord("]")) & (stops - starts >= _MIN_LIST_BYTES)
    is_list &= (text[starts] - np.uint8(_ZERO) < 10) | (text[starts] == _MINUS)
    starts, stops, view = starts[is_list], stops[is_list], memoryview(block)
    if not len(starts):
        return None, 0
    joined = b",".join([bytes(_WORD - 1), *(view[a:b] for a, b in zip(starts.tolist(), stops.tolist())), b"\0"])
    commas, values, is_wrong = _numbers(joined)
    offsets = commas.searchsorted(_WORD - 1 + np.append(0, np.cumsum(stops - starts + 1)))
    chosen = np.flatnonzero(~np.logical_or.reduceat(is_wrong, offsets[:-1]))
    pieces = [b""] * (2 * len(chosen) + 1)
    pieces[::2] = [block[a:b] for a, b in zip([0, *stops[chosen].tolist()], [*starts[chosen].tolist(), len(block)])]
    pieces[1::2] = [b"%d" % mark for mark in (_FIRST_MARK + chosen.astype(np.int64)).tolist()]
    return Lifted(b"".join(pieces), Column(values, offsets)), len(chosen)


def _numbers(joined: bytes) -> Tuple[Any, Any, Any]:
    """The commas, the number between each two, and whether it is anything but ` ?-?[0-9]{1,8}`."""
    text = np.frombuffer(joined, np.uint8)
    commas = np.flatnonzero(text == _COMMA)
    starts, is_negative = commas[:-1] + 1, None
    if b" " in joined:
        starts += text.take(starts) == _SPACE
    if b"-" in joined:
        is_negative = text.take(starts) == _MINUS
        starts += is_negative
    digits = np.subtract(commas[1:], starts, out=starts)
    words = np.ndarray(len(text) - _WORD, "<u8", joined, strides=(1,))[commas[1:] - _WORD]
    words ^= np.uint64(0x3030303030303030)
    spare = _KEPT.take(digits, mode="clip")
    words &= spare
    np.add(words, np.uint64(0x7676767676767676), out=spare)  # A byte above 9 gets its high bit set.
    spare |= words
    spare &= np.uint64(0x8080808080808080)
    is_wrong = spare != 0
    # Neighbouring digits are joined, then pairs, then fours.
    for bits, kept in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, None)):
        words *= np.uint64(10 ** (bits // 8) * 2**bits + 1)
        words >>= np.uint64(bits)
        if kept:
            words &= np.uint64(kept)
    is_wrong |= words < _LEAST.take(digits, mode="clip", out=spare)
    values = words.astype(np.int32)
    if is_negative is not None:
        values *= 1 - 2 * is_negative.view(np.int8)
    return commas, values, is_wrong
