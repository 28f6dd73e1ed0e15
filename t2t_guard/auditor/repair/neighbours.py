"""Finds files whose records may line up with a dataset's, as the two sides of a translation do."""

import gzip
import re
import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Dict, FrozenSet, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.results.files import Why
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.schema import roles

_SPLIT_WORDS = {"train", "training", "dev", "val", "valid", "validation", "eval", "test"}
_SHARD_NUMBER = re.compile(r"-of-[0-9]+-[0-9a-f]{16}|(?<=part)-[0-9]+-[-0-9a-f]+|[0-9]+")
# Two files that differ only in this are more likely two sides than two shards: `sentence1` and `sentence2`.
_SIDE_NUMBER = re.compile(r"(?<![a-z])(?!part|shard|chunk|train|data)[a-z]+[-_.]?[12](?![0-9])")
_TEXT = re.compile(r"(?<!readme)\.(jsonl?|ndjson|csv|tsv|txt|src|tgt|[a-z]{2})(?<!\.md|\.py|\.sh)(\.gz)?$", re.I)


def family_of(name: str) -> str:
    """What the paths of one split's shards have in common."""
    return _SHARD_NUMBER.sub("", name)


class _Family(NamedTuple):
    paths: Tuple[str, ...]
    records: int
    splits: FrozenSet[str]
    is_problem: bool  # Of tensor2tensor, with its own targets.

    def may_line_up_with(self, other: "_Family") -> bool:
        has_header = other.paths[0].endswith((".csv", ".tsv"))
        are_apart = (self.splits and other.splits and self.splits != other.splits) or (
            self.is_problem and other.is_problem
        )
        return self != other and self.records > 1 and other.records - self.records in (0, has_header) and not are_apart


class Neighbours:
    def __init__(self, plan: Plan, results: Sequence[DatasetResult]) -> None:
        self._plan, self._results = plan, results
        self._families: Optional[List[_Family]] = None

    def of(self, result: DatasetResult) -> Optional[str]:
        """Only where a repair has something to change."""
        is_strict, left_out = self._plan.options.strict, result.plan.dataset.folder.left_out
        changed = {shard.path: shard for shard, scan in result.scans if scan.tally.counts or scan.damage or is_strict}
        for shard in changed.values():
            partner: Optional[str] = getattr(shard.details, "partner", None)  # It need not be in this audit.
            if partner and partner not in left_out:
                return partner
        if changed and self._families is None:
            self._families = list(self._find_families())
        families = self._families or []
        own = [family for family in families if not changed.keys().isdisjoint(family.paths)]
        return next((other.paths[0] for one in own for other in families if one.may_line_up_with(other)), None)

    def _find_families(self) -> Iterator[_Family]:
        members: Dict[str, List[Tuple[str, str, int, bool]]] = defaultdict(list)
        for name, *rest in self._files():
            members[family_of(name)].append((name, *rest))  # type: ignore[arg-type]
        for files in members.values():
            are_sides = len(files) == 2 and all(_SIDE_NUMBER.search(name.lower()) for name, *_ in files)
            for group in [files[:1], files[1:]] if are_sides else [files]:
                names, paths, counts, are_problems = zip(*group)
                splits = frozenset(re.findall("[a-z]+", names[0].lower())) & _SPLIT_WORDS
                yield _Family(paths, sum(counts), splits, all(are_problems))

    def _files(self) -> Iterator[Tuple[str, str, int, bool]]:
        """The name in the copy, the path and the records of each, and whether it is of a problem."""
        for result in self._results:
            label, has_targets = result.plan.dataset.folder.label, any(map(roles.is_predicted, result.features))
            for shard, scan in (one for one in result.scans if one[0].unit != "stream"):
                yield label + storage.basename(shard.path), shard.path, scan.records, shard.name.is_t2t and has_targets
        found = self._plan.found
        label_of = {folder.path.rstrip("/"): folder.label for folder in found.folders}
        paths = [file.path for file in found.passed_over if file._why is Why.NO_IDS]
        most = 1 + sum(result.records for result in self._results)  # With a heading.
        for path in [*paths, *(gap.file for gap in found.unchecked if gap.file)]:
            with suppress(EOFError, ImportError, IndexError, OSError, ValueError, zlib.error):
                name = label_of.get(storage.dirname(path).rstrip("/"), "") + storage.basename(path)
                yield name, path, _rows_in(path, most), False


def _rows_in(path: str, most: int) -> int:
    """0 if it cannot be told. A text is read only until it has more than `most` lines."""
    with storage.open_file(path) as stream:
        head = stream.read(4096)
        stream.seek(0)
        if head.startswith(b"\x93NUMPY"):
            return int(re.findall(rb"'shape': \(([0-9]+)", head)[0])
        if head.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            return int(pq.read_metadata(stream).num_rows)
        if not _TEXT.search(path):
            return 0
        lines = gzip.GzipFile(fileobj=stream) if path.endswith(".gz") else stream
        count, last = 0, b"\n"
        for block in iter(lambda: lines.read(2**20), b""):
            count, last = count + block.count(b"\n"), block
            if count > most:
                break
        return count + (not last.endswith(b"\n"))
