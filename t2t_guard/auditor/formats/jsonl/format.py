"""Chooses the files of JSON rows that hold ids, wherever among their lines those are."""

import re
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Set

from t2t_guard import storage
from t2t_guard.auditor.formats import compression, file_names, signatures
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.format import FLOATS, INTEGERS, TEXT, Field, StoreFormat, may_hold_tokens
from t2t_guard.auditor.formats.jsonl import lines, parsing
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.results.files import PassedOver, Unchecked
from t2t_guard.schema import roles

SEARCHED_BYTES = 128 * 2**20  # Of the text of sibling files. Past it, only the start of each is searched.
_BLOCK_BYTES = 2**19
_BEGINS_AS_ROWS = re.compile(rb'\{[ \t]*["}]|\[\s*[{\[]|\[ *-?[0-9]+ *[,\]]')
_KEY_OF_INTEGERS = re.compile(rb'"([^"]{1,100})"\s*:\s*\[[\[\s]*-?[0-9]')
_SMALL_NEGATIVE = b"\xff" * 7  # In an int64, as in -1 and -100.
_SHORTEST_TEXT = 16  # In ids. A shorter list under an unusual name is more likely a shape or a log's detail.


class Jsonl(StoreFormat):
    name = "jsonl"
    causes: Mapping[str, str] = {"wrong_kind": "not_integers", "unparsable_record": "not_json"}

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for family in families(name for name in names if name != file_names.REPAIR_LOG):
            search = _Search(listing)
            if any(search.finds_ids(name) for name in family):
                yield from (self.shard(listing, name) for name in family)
            else:
                yield from search.results

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.jsonl.reader import VERBS

        return VERBS


class _Search:
    """Through files that are siblings."""

    def __init__(self, listing: Listing) -> None:
        self.results: List[Claim] = []  # Of the files without ids that it can speak for.
        self._listing, self._left = listing, SEARCHED_BYTES

    def finds_ids(self, name: str) -> bool:
        listing, is_named_so = self._listing, lines.is_named_so(name)
        head, path = listing.head(name), listing.path_of(name)
        if not head:
            return is_named_so and name not in listing.unreadable and file_names.is_named_like_data(name)
        start, rows = signatures.inflated_start(head) or head, _Rows(listing, name)
        try:
            if compression.codec_of(head) == "zstd":  # Its first block may be longer than the head.
                with storage.open_file(path) as stream:
                    start = compression.content_start(stream, len(head))
            is_json = is_named_so or _BEGINS_AS_ROWS.match(start.lstrip(lines.LEADING_BYTES))
            return bool(is_json) and self._search(path, rows)
        except (Unread, MemoryError) as error:
            if is_named_so or rows.are_many or rows.are_bare:
                self.results.append(Unchecked(file=path, reason=str(error) or "needs more memory than there is"))
        except Damage:
            return rows.were_ids(start)
        except OSError as error:
            self.results.append(Unchecked.unreadable(path, storage.describe(error)))
        return False

    def _search(self, path: str, rows: "_Rows") -> bool:
        where = ""
        with storage.open_file(path) as stream:
            text = lines.Text(stream, path)
            rows.are_bare, rows.is_array = text.is_bare, text.is_array
            for offset, block in text.blocks(0, 2**62, _BLOCK_BYTES if self._left > 0 else lines.HEAD_BYTES):
                if offset >= lines.HEAD_BYTES and self._left <= 0:
                    where = f" in its first {offset >> 10:,} KiB"
                    break
                self._left -= len(block)
                parsed = parsing.parse_block(block, text.is_bare, self._listing.may_hold_ids)
                rows.add(parsed)
                if rows.hold_ids() or (parsed.faults and rows.were_ids(block)):
                    return True
                if rows.faults > rows.count and not rows.are_many:
                    return False
        if rows.are_many and not rows.faults:
            self.results.append(PassedOver(path, f"JSON rows with no ids{where}"))
        return False


class _Rows:
    """What the rows of one file have held so far. Their order does not matter."""

    def __init__(self, listing: Listing, name: str) -> None:
        self.count = self.faults = 0
        self.are_bare = self.is_array = self._has_repeats = False
        self._listing, self._is_named_so = listing, lines.is_named_so(name)
        self._is_named_as_data = file_names.is_named_like_data(name) or listing.picks_one
        self._held: Dict[str, int] = {}
        self._most_values: Dict[str, int] = {}
        self._negative: Set[str] = set()

    @property
    def are_many(self) -> bool:
        """One object alone may be a configuration, or a vocabulary."""
        return self.count > 1 or self.is_array or self._is_named_so

    def add(self, parsed: parsing.Parsed) -> None:
        self.count += memoryview(parsed.starts).nbytes // 8 - len(parsed.faults)
        self.faults += len(parsed.faults)
        for name, cells in parsed.features.items():
            self._held[name] = self._held.get(name, 0) | cells.ever_held
            self._most_values[name] = max(self._most_values.get(name, 0), cells.most_values)
            if _SMALL_NEGATIVE in bytes(cells.values):
                self._negative.add(name)
            if self.are_bare and name == parsing.BARE_FEATURE and cells.most_values:
                values = memoryview(cells.values).cast("B").cast("q")[:4096]
                self._has_repeats |= len(set(values)) < len(values)

    def hold_ids(self) -> bool:
        return may_hold_tokens(self._listing, list(filter(None, map(self._field, self._held))))

    def were_ids(self, damaged: bytes) -> bool:
        keys = {key.decode("utf-8", "replace") for key in _KEY_OF_INTEGERS.findall(damaged)}
        return self.are_many and any(roles.role_of(key) == roles.TOKEN for key in keys)

    def _field(self, name: str) -> Optional[Field]:
        held, length = self._held[name], self._most_values[name]
        is_bare, has_floats = self.are_bare and name == parsing.BARE_FEATURE, held & parsing.HAS_FLOAT
        is_usual = roles.role_of(name) == roles.TOKEN or roles.is_last_resort(name)
        if not self.are_many and roles.parse(name).prefix:  # Such as a configuration's `suppress_tokens`.
            is_usual &= roles.parse(name).usual in roles.COMMONEST_NAMES
        if not held & parsing.HAS_INTEGER or (has_floats and not is_usual):
            return Field(name, FLOATS if has_floats else TEXT, length > 1) if self.are_many and not is_bare else None
        if is_bare:  # A list of row numbers repeats none.
            is_list = (self._is_named_so and length > 1) or (self._has_repeats and length >= _SHORTEST_TEXT)
            is_list |= self._is_named_as_data and self.are_many
        else:
            is_list = (
                length > 1
                if is_usual
                else self.are_many and length >= (2 if name in self._negative else _SHORTEST_TEXT)
            )
        return Field(name, INTEGERS, is_list) if is_list or self.are_many else None
