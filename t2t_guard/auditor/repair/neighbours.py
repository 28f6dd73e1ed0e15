"""Finds files whose records may line up with a dataset's, as the two sides of a translation do."""

import gzip
import re
from collections import defaultdict
from contextlib import suppress
from typing import Dict, FrozenSet, List, Optional, Sequence, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import MAX_COMPANION_BYTES, Plan
from t2t_guard.auditor.results.files import Why
from t2t_guard.auditor.run.tasks import DatasetResult

_SPLIT_WORDS = {"train", "training", "dev", "val", "valid", "validation", "eval", "test"}
# The 1 of `sentence1` is no such number.
_SHARD_NUMBER = re.compile(
    r"(-[0-9]+)?-of-[0-9]+(-[0-9a-f]{16})?|(?<=part)-[0-9]+-[-0-9a-f]+|[0-9]{3,}"
    r"|(?:^|(?<=[-_./=])|(?<=part)|(?<=shard)|(?<=chunk)|(?<=train)|(?<=data))[0-9]+"
)
_TEXT = re.compile(r"(?<!readme)\.(jsonl?|ndjson|csv|tsv|txt|src|tgt|[a-z]{2})(?<!\.md|\.py|\.sh)(\.gz)?$", re.I)


def family_of(name: str) -> str:
    """What the paths of one split's shards have in common."""
    return _SHARD_NUMBER.sub("", name)


def splits_in(name: str) -> FrozenSet[str]:
    return frozenset(re.findall("[a-z]+", name.lower())) & _SPLIT_WORDS


class Neighbours:
    def __init__(self, plan: Plan, results: Sequence[DatasetResult]) -> None:
        self._plan, self._has_counted_others = plan, False
        self._records: Dict[str, int] = defaultdict(int)
        self._first: Dict[str, str] = {}  # A path of each family.
        self._with_header: Set[str] = set()
        for result in results:
            for family, path, records in _families(result):
                self._add(family, path, records)

    def of(self, result: DatasetResult) -> Optional[str]:
        """Only where a repair has something to change."""
        changed = [
            shard for shard, scan in result.scans if scan.tally.counts or scan.damage or self._plan.options.strict
        ]
        stated = (getattr(shard.details, "partner", None) for shard in changed)
        found: Optional[str] = next(filter(None, stated), None)
        paths = {shard.path for shard in changed}
        own = {family for family, path, _ in _families(result) if path in paths}
        if found or not own:
            return found
        self._count_other_files()
        for family in sorted(own):
            for other, records in self._records.items():
                has_as_many = records - self._records[family] in (0, other in self._with_header)
                are_apart = splits_in(other) and splits_in(family) and splits_in(other) != splits_in(family)
                if other != family and has_as_many and records > 1 and not are_apart:
                    return f"{self._first[other]} (if they do not, leave it out with --exclude)"
        return None

    def _add(self, family: str, path: str, records: int) -> None:
        self._records[family] += records
        self._first.setdefault(family, path)

    def _count_other_files(self) -> None:
        if self._has_counted_others:
            return
        self._has_counted_others, found = True, self._plan.found
        label_of = {folder.path.rstrip("/"): folder.label for folder in found.folders}
        paths = [file.path for file in found.passed_over if file._why is Why.NO_IDS]
        for path in [*paths, *(gap.file for gap in found.unchecked if gap.file)]:
            family = family_of(label_of.get(storage.dirname(path).rstrip("/"), "") + storage.basename(path))
            with suppress(ImportError, OSError, ValueError, EOFError, IndexError):
                self._add(family, path, _rows_in(path))
            self._with_header.update([family] * path.endswith((".csv", ".tsv")))


def _families(result: DatasetResult) -> List[Tuple[str, str, int]]:
    """A tensor2tensor problem holds all its features in each record, and a stream has no records."""
    label = result.plan.dataset.folder.label
    return [
        (family_of(label + storage.basename(shard.path)), shard.path, scan.records)
        for shard, scan in result.scans
        if shard.unit != "stream" and not (shard.name.is_t2t and shard.format == "tfrecord")
    ]


def _rows_in(path: str) -> int:
    with storage.open_file(path) as stream:
        head = stream.read(4096)
        stream.seek(0)
        if head.startswith(b"\x93NUMPY"):
            return int(re.findall(rb"'shape': \(([0-9]+)", head)[0])
        if head.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            return int(pq.read_metadata(stream).num_rows)
        if not _TEXT.search(path) or storage.look_up(path).size > MAX_COMPANION_BYTES:
            return 0
        lines = gzip.GzipFile(fileobj=stream) if path.endswith(".gz") else stream
        count, last = 0, b"\n"
        for block in iter(lambda: lines.read(2**20), b""):
            count, last = count + block.count(b"\n"), block
        return count + (not last.endswith(b"\n"))
