"""One folder, as the formats see it when they choose their files."""

import re
from collections import defaultdict
from typing import Dict, Iterable, List, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.options import Options
from t2t_guard.schema import roles

HEAD_BYTES = 4096
_NUMBERS = re.compile(r"[0-9]+")


class Listing:
    """`entries` holds all that is in the folder, so that sidecars are found even for a file that the user picked."""

    def __init__(self, path: str, entries: Sequence[storage.Entry], options: Options, is_picked: bool) -> None:
        self.path, self.options = path, options
        self.is_picked = is_picked  # The user named files, not their folder.
        self.picks_one = (
            is_picked and len(options.paths) == 1 and storage.basename(options.paths[0]) in {e.name for e in entries}
        )
        self.entries = {entry.name: entry for entry in entries}
        self.problems = set(filter(None, [options.problem, *map(file_names.problem_of, self.entries)]))
        self.unreadable: Dict[str, str] = {}  # Why, by name.
        self._prefix = None if storage.is_url(path) else storage.join(path, "")
        self._heads: Dict[str, bytes] = {}

    def path_of(self, name: str) -> str:
        return storage.join(self.path, name) if self._prefix is None else self._prefix + name

    def head(self, name: str) -> bytes:
        """A file's first bytes. None at all if it cannot be read."""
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
            firsts = [family[0] for family in families(names) if not file_names.is_companion(family[0])]
            heads = storage.for_each(lambda path: storage.read_head(path, HEAD_BYTES), list(map(self.path_of, firsts)))
            self._heads.update((name, head) for name, head in zip(firsts, heads) if isinstance(head, bytes))

    def may_hold_ids(self, feature: str) -> bool:
        """Whether integers under this name would be checked."""
        if self.options.features:
            return feature in self.options.features
        is_usual = roles.role_of(feature) in roles.OF_IDS or feature in roles.LAST_RESORT_TOKENS
        return is_usual or feature in self.options.features_with_bounds


def families(names: Iterable[str]) -> List[List[str]]:
    """Groups the names that differ only in their numbers. A sibling of shards is a shard, however damaged."""
    by_pattern: Dict[str, List[str]] = defaultdict(list)
    listed = list(names)
    for pattern, name in zip(_NUMBERS.sub("0", "/".join(listed)).split("/"), listed):  # No name holds a slash.
        by_pattern[pattern].append(name)
    return list(by_pattern.values())
