"""Hashes records by their ids alone, so that copies match in any store. native/fingerprints.c must agree with this.

Each id is mixed with its feature and position, and a record's hash is two 64-bit sums of those, one of them weighted.
A record's content is how many ids differ from the one before, so padding adds none. A sieve is a Bloom filter of some
records' hashes. It lets through all their copies, and a few others in a million.
"""

from typing import Any, Iterator, Sequence, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.results.spec import Search

_U = np.uint64
_GOLDEN, _MIXER_1, _MIXER_2 = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)
_STEP = _U(0xD6E8FEB86659FD93)
_FIRST_FEATURE, _HASH, _HASH_2, _RECORD, _CONTENT = range(1, 6)  # The words of a fingerprint. Only the C makes keys.


def search_columns(search: Search, first: int, rows: int, columns: Sequence[Column]) -> bytes:
    """The fingerprints of the rows that it finds. There is a column for each of its features."""
    found = np.zeros((6, rows), _U)
    found[_RECORD] = first + np.arange(rows)
    for index, column in enumerate(columns):
        ids = column.values.astype(np.int64).view(_U)
        places = np.arange(len(ids)) - np.repeat(column.offsets[:-1], np.diff(column.offsets))
        mixed = _mixed(ids * _GOLDEN + (places + 1 + (index << 40)).astype(_U) * _STEP, _MIXER_1)
        to_end = (np.repeat(column.offsets[1:], np.diff(column.offsets)) - np.arange(len(ids))).astype(_U)
        found[_HASH] += column.sums(mixed.view(np.int64)).view(_U)
        found[_HASH_2] += column.sums((mixed * to_end).view(np.int64)).view(_U)
        if not index:
            found[_FIRST_FEATURE] = found[_HASH]
        if index < search.with_content:
            found[_CONTENT] += column.sums(ids != np.where(places > 0, np.roll(ids, 1), _U(0))).view(_U)
    found[_HASH], found[_HASH_2] = _mixed(found[_HASH], _MIXER_2), _mixed(found[_HASH_2], _MIXER_1)
    is_kept = found[_CONTENT] >= search.least_content
    if search.sieve:
        words = np.frombuffer(search.sieve, "<u8")
        for where, bits in _probes(found, len(words) // 3):
            is_kept &= words[where] & bits == bits
    return found.T[is_kept].astype("<u8").tobytes()


def make_sieve(fingerprints: Any) -> bytes:
    found = np.frombuffer(fingerprints, "<u8").reshape(-1, 6).T
    key_words = 1 << max(12, (found.shape[1] - 1).bit_length() - 1)
    words = np.zeros(1 + 3 * key_words, "<u8")
    for where, bits in _probes(found, key_words):
        np.bitwise_or.at(words, where, bits)
    return words.tobytes()


def _mixed(values: Any, mixer: Any) -> Any:
    values = (values ^ values >> _U(32)) * mixer
    return values ^ values >> _U(29)


def _probes(found: Any, key_words: int) -> Iterator[Tuple[Any, Any]]:
    """Words of the sieve, and the bits that each record sets in them."""
    for one in (found[_FIRST_FEATURE], found[_FIRST_FEATURE] * _GOLDEN, found[_HASH], found[_HASH] * _GOLDEN):
        first, second, third = (_U(1) << (one >> _U(shift) & _U(63)) for shift in (34, 28, 22))
        yield 1 + key_words + (one >> _U(40) & _U(2 * key_words - 1)).astype(np.intp), first | second | third
