"""One folder, as the formats see it when they choose their files."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Collection, Dict, Iterable, List, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.results.files import Unchecked
from t2t_guard.formatting import flag
from t2t_guard.schema import roles

HEAD_BYTES = 4096
_NUMBERS = re.compile(r"[0-9]+(-[0-9a-f]{4,}(?![g-z]))*")  # With any hash that follows.
# A lone digit at the end of a word tells the sides of a pair apart, as in `sentence1`.
_SHARD_NUMBER = re.compile(r"[0-9]{2,}|(?<![A-Za-z])[0-9]|(?:(?<=shard)|(?<=chunk)|(?<=train)|(?<=part))[0-9]")


class Listing:
    """`entries` holds all that is in the folder, so that sidecars are found even for a file that the user picked."""

    def __init__(
        self,
        path: str,
        entries: Sequence[storage.Entry],
        options: Options,
        is_picked: bool,
        named: Collection[str] = (),
    ) -> None:
        self.path, self.options = path, options
        self.is_picked = is_picked  # The user chose files, not their folder.
        self.named = frozenset(named)  # Those that no pattern chose.
        self.picks_one = len(options.paths) == 1 and len(self.named) == 1
        self.entries = {entry.name: entry for entry in entries}
        self.problems = set(filter(None, [options.problem, *map(file_names.problem_of, self.entries)]))
        self.unreadable: Dict[str, str] = {}  # Why, by name.
        self._prefix = None if storage.is_url(path) else storage.join(path, "")
        self._asked_for = {*(options.features or ()), *options.features_with_bounds}
        self._heads: Dict[str, bytes] = {}

    def path_of(self, name: str) -> str:
        return storage.join(self.path, name) if self._prefix is None else self._prefix + name

    def head(self, name: str) -> bytes:
        """A file's first bytes. Empty if unreadable."""
        if name not in self._heads:
            self._heads[name] = b""
            try:
                if self.entries[name].kind in (storage.Kind.FILE, storage.Kind.UNKNOWN):
                    self._heads[name] = storage.read_head(self.path_of(name), HEAD_BYTES)
            except OSError as error:
                self.unreadable[name] = storage.describe(error)
        return self._heads[name]

    def fetch_heads(self) -> None:
        """On an object store, asks at once for those that the formats would ask for one by one."""
        if self._prefix is None:
            names = (name for name, entry in self.entries.items() if entry.kind is storage.Kind.FILE)
            firsts = [family[0] for family in families(names)]
            heads = storage.for_each(lambda path: storage.read_head(path, HEAD_BYTES), list(map(self.path_of, firsts)))
            self._heads.update((name, head) for name, head in zip(firsts, heads) if isinstance(head, bytes))

    def start(self, name: str, size: int) -> bytes:
        """More than the head. Empty if it cannot be read."""
        with suppress(OSError):
            return storage.read_head(self.path_of(name), size)
        return b""

    def tail(self, name: str) -> bytes:
        with suppress(OSError), storage.open_file(self.path_of(name)) as stream:
            stream.seek(max(0, stream.seek(0, 2) - HEAD_BYTES))
            return stream.read()
        return b""

    def is_asked_for(self, feature: str) -> bool:
        """Whether a flag names it."""
        return feature in self._asked_for

    def may_hold_ids(self, feature: str) -> bool:
        """Whether integers under this name would be checked."""
        is_usual = roles.role_of(feature) in roles.OF_IDS or roles.is_last_resort(feature)
        return feature in self._asked_for or (is_usual and not self.options.features)

    def may_hold_tokens(self, name: str, reason: str) -> Unchecked:
        return left_unchecked(self.path_of(name), reason)


class Partners:
    """Finds a file whose records may line up with another's: it has as many, and is no shard of the same set."""

    def __init__(self, counts: Iterable[Tuple[str, int]]) -> None:
        self._by_count: Dict[int, Dict[str, str]] = defaultdict(dict)
        for name, count in counts:
            self._by_count[count].setdefault(_SHARD_NUMBER.sub("0", name), name)

    def of(self, name: str, count: int, apart_from: Collection[str] = ()) -> Optional[str]:
        own = {_SHARD_NUMBER.sub("0", one) for one in (name, *apart_from)}
        return next((other for pattern, other in self._by_count[count].items() if pattern not in own), None)


def left_unchecked(path: str, reason: str) -> Unchecked:
    literal = re.sub(r"([*?[])", r"[\1]", storage.basename(path))
    return Unchecked(file=path, reason=f"{reason}. If it holds no tokens, leave it out", flag=flag("exclude", literal))


def families(names: Iterable[str]) -> List[List[str]]:
    """Groups the names that differ only in their numbers. A sibling of shards is a shard, however damaged."""
    by_pattern: Dict[str, List[str]] = defaultdict(list)
    listed = list(names)
    for pattern, name in zip(_NUMBERS.sub("0", "/".join(listed)).split("/"), listed):  # No name holds a slash.
        by_pattern[pattern].append(name)
    return list(by_pattern.values())
