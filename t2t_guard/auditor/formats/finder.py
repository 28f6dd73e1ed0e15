"""Collects the fingerprints that a Search finds in one scan. With the C extension, TFRecords need no NumPy."""

import struct
from itertools import chain
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Sequence, Tuple

from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, native
from t2t_guard.auditor.results.spec import Purpose, Search
from t2t_guard.formatting import stored_name

_FINGERPRINT = struct.Struct("<16x16sQQ")  # Its hash, record and content. See native/fingerprints.h.
_CONTENT_FROM = 64  # Of a shard's first distinct records.


class Found(NamedTuple):
    search: Search  # Without its sieve.
    fingerprints: Tuple[bytes, ...] = ()  # In pieces, none empty. Joining them would copy many megabytes.
    records: int = 0  # That were searched.
    sums: Tuple[int, int] = (0, 0)  # In place of the fingerprints, for a whole shard.
    content: int = 0

    def hashes(self) -> Iterator[Tuple[bytes, int, int]]:
        """Each with its record and its content."""
        return chain.from_iterable(map(_FINGERPRINT.iter_unpack, self.fingerprints))

    def followed_by(self, later: "Found") -> "Found":
        renumbered = b"".join(
            _FINGERPRINT.pack(hash_, self.records + record, content) for hash_, record, content in later.hashes()
        )
        pieces = (*self.fingerprints, renumbered) if renumbered else self.fingerprints
        return self._replace(fingerprints=pieces, records=self.records + later.records)


class Enough(Exception):
    """Ends a scan that has shown as many records as were asked for."""


def make_sieve(pieces: Sequence[bytes]) -> bytes:
    if chosen_scanner() != FALLBACK:
        return native().make_sieve(tuple(pieces))
    from t2t_guard.auditor.checks import fingerprints as reference

    return reference.make_sieve(b"".join(pieces))


class Finder:
    def __init__(self, search: Search) -> None:
        kernel = chosen_scanner()
        self.search, self._has_c = search, kernel != FALLBACK
        names = tuple(map(stored_name, search.features))
        self.for_c = kernel, names, search.with_content, search.least_content, search.sieve
        self.clear()

    def clear(self) -> None:
        """For a scan that starts again."""
        self._kept: List[bytes] = []
        self._contents: Dict[bytes, int] = {}  # By hash.
        self.records, self._sums = 0, (0, 0)

    def found(self) -> Found:
        search, content = self.search._replace(sieve=None), sum(self._contents.values())
        return Found(search, tuple(filter(None, self._kept)), self.records, self._sums, content)

    def add_columns(self, first: int, rows: int, columns: Mapping[str, Any], found: bytes = b"") -> None:
        """A batch that the C has read by itself comes without its columns, and with what the C `found` in it."""
        if not any(name in columns for name in self.search.features):
            return self.keep(first + rows, found)
        import numpy as np

        from t2t_guard.auditor.checks import fingerprints
        from t2t_guard.auditor.checks.columns import Column, Other

        own = [columns.get(name) or Column.of_other(rows, Other.ABSENT) for name in self.search.features]
        if not self._has_c:
            return self.keep(first + rows, fingerprints.search_columns(self.search, first, rows, own))
        arrays = [(np.ascontiguousarray(one.values, one.values.dtype.newbyteorder("=")), one.offsets) for one in own]
        typed = ((ids.itemsize, ids.dtype.kind == "i", ids, np.ascontiguousarray(at, np.int64)) for ids, at in arrays)
        return self.keep(first + rows, native().search_columns(self.for_c, first, rows, tuple(typed)))

    def keep(self, records: int, fingerprints: bytes) -> None:
        """Takes what was found since the last call. `records` counts all that have been searched."""
        self.records, most = records, self.search.most_records
        if most is not None and records > most:
            self.records, count = most, sum(record < most for _, record, _ in _FINGERPRINT.iter_unpack(fingerprints))
            self._kept.append(fingerprints[: count * _FINGERPRINT.size])
            raise Enough
        if self.search.purpose is Purpose.WHOLE_SHARD:
            words = memoryview(fingerprints).cast("Q")
            self._sums = self._sums[0] + sum(words[2::6]), self._sums[1] + sum(words[3::6])
            for hash_, _, content in _FINGERPRINT.iter_unpack(fingerprints):
                if len(self._contents) == _CONTENT_FROM:
                    break
                self._contents[hash_] = content
        elif self.search.sieve:  # Each hash once, however often training repeats a record.
            for index, (hash_, _, content) in enumerate(_FINGERPRINT.iter_unpack(fingerprints)):
                if hash_ not in self._contents:
                    self._contents[hash_] = content
                    self._kept.append(fingerprints[index * _FINGERPRINT.size : (index + 1) * _FINGERPRINT.size])
        else:
            self._kept.append(fingerprints)
