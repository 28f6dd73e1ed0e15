"""Finds the files to audit, and groups them into datasets."""

import glob
from collections import defaultdict
from typing import Dict, Hashable, Iterator, List, NamedTuple, Optional, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, file_names
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.errors import AuditError
from t2t_guard.manifest import manifest_name
from t2t_guard.storage import Entry, Kind


class Folder(NamedTuple):
    path: str
    label: str  # Its path below the directory that the user gave.
    other_names: Tuple[str, ...]  # Of files that are not shards, such as vocabularies.
    is_whole: bool  # False if the user picked files from it.


class Dataset(NamedTuple):
    label: str  # Unique in one audit.
    name: str
    folder: Folder
    shards: Tuple[Shard, ...]


class Discovery(NamedTuple):
    datasets: Tuple[Dataset, ...]
    unreadable: Tuple[Unchecked, ...]


def discover(paths: Tuple[str, ...], problem: Optional[str]) -> Discovery:
    """With `problem`, only the shards that have that prefix."""
    search = _Search(problem)
    for path, entry in (found for argument in paths for found in _expand(argument)):
        if entry.kind is Kind.FOLDER:
            search.add_tree(path)
        else:
            search.picked[storage.dirname(path)][entry.name] = entry
    search.add_picked_files()
    datasets = [d for d in search.datasets if problem is None or d.name == problem]
    if not datasets:
        raise AuditError(_nothing_found(paths, problem, search))
    return Discovery(tuple(_with_unique_labels(datasets)), tuple(search.unreadable))


def _expand(argument: str) -> Iterator[Tuple[str, Entry]]:
    try:
        try:
            yield argument, storage.look_up(argument)
        except FileNotFoundError:
            matches = storage.expand_glob(argument) if glob.has_magic(argument) else []
            if not matches:
                cause = "nothing matches" if glob.has_magic(argument) else "no such file or directory:"
                raise AuditError(f"{cause} {argument}") from None
            yield from ((path, storage.look_up(path)) for path in matches)
    except OSError as error:
        raise AuditError(f"cannot read {argument}: {storage.describe(error)}") from None


class _Search:
    def __init__(self, problem: Optional[str]) -> None:
        self.datasets: List[Dataset] = []
        self.unreadable: List[Unchecked] = []
        self.picked: Dict[str, Dict[str, Entry]] = defaultdict(dict)
        self.event_logs = 0
        self._problem = problem
        self._visited: Set[Hashable] = set()
        self._audited: Set[Tuple[Hashable, str]] = set()

    def add_tree(self, root: str) -> None:
        if file_names.is_passed_over(storage.basename(root.rstrip("/"))):
            return
        pending = [(root, "", storage.look_up(root))]
        for path, label, folder in pending:  # Breadth first, so a folder gets its shortest name.
            identity = folder.identity or path
            if identity in self._visited:
                continue
            self._visited.add(identity)
            try:
                entries = storage.list_folder(path)
            except OSError as error:
                if not label:
                    raise AuditError(f"cannot read {path}: {storage.describe(error)}") from None
                self._note_unreadable(path, error)
                continue
            problems = self._problems_among(entries)
            chosen = [entry for entry in entries if self._is_to_be_audited(path, entry, problems)]
            self._add_datasets(path, label, identity, entries, chosen, is_whole=True)
            pending += [
                (storage.join(path, entry.name), f"{label}{entry.name}/", entry)
                for entry in entries
                if entry.kind is Kind.FOLDER and not file_names.is_passed_over(entry.name)
            ]

    def add_picked_files(self) -> None:
        for path, picked in self.picked.items():
            try:
                identity, entries = storage.look_up(path or ".").identity or path, storage.list_folder(path)
            except OSError:
                identity, entries = path, self._manifests_for(path, list(picked.values()))
            chosen = [entry for name, entry in sorted(picked.items()) if not file_names.is_companion(name)]
            if not self.datasets and len(self.picked) == 1:
                chosen = chosen or list(picked.values())
            self._add_datasets(path, "", identity, entries, chosen, is_whole=False)

    def _manifests_for(self, folder: str, picked: List[Entry]) -> List[Entry]:
        """In a folder that cannot be listed, only a file with a known name can be found."""
        manifests = []
        for problem in sorted(self._problems_among(picked)):
            path = storage.join(folder, manifest_name(problem))
            try:
                manifests.append(storage.look_up(path))
            except (FileNotFoundError, PermissionError):  # Stores that refuse listings hide what is absent.
                pass
            except OSError as error:
                self._note_unreadable(path, error)
        return manifests

    def _problems_among(self, entries: List[Entry]) -> Set[str]:
        problems = {file_names.problem_of(entry.name) for entry in entries} | {self._problem}
        return {problem for problem in problems if problem}

    def _is_to_be_audited(self, folder: str, entry: Entry, problems: Set[str]) -> bool:
        shard = file_names.parse_name(entry.name, problems)
        if shard.is_t2t and shard.dataset in problems:
            return True  # Training reads it, whatever it is.
        if entry.kind is Kind.FOLDER or self._problem not in (None, shard.dataset):
            return False
        if ".tfevents." in entry.name:
            self.event_logs += 1
            return False
        try:
            return any(format_.claims(folder, entry, problems) for format_ in FORMATS.values())
        except OSError as error:
            self._note_unreadable(storage.join(folder, entry.name), error)
            return False

    def _add_datasets(
        self,
        path: str,
        label: str,
        identity: Hashable,
        entries: List[Entry],
        chosen: List[Entry],
        is_whole: bool,
    ) -> None:
        problems = self._problems_among([*entries, *chosen])
        shards: Dict[str, List[Shard]] = defaultdict(list)
        for entry in chosen:
            if (identity, entry.name) not in self._audited:
                self._audited.add((identity, entry.name))
                name = file_names.parse_name(entry.name, problems)
                shards[name.dataset].append(
                    Shard(storage.join(path, entry.name), entry.size, name, next(iter(FORMATS)))
                )
        others = tuple(
            entry.name
            for entry in entries
            if entry.kind is not Kind.FOLDER
            and (identity, entry.name) not in self._audited
            and not file_names.is_named_like_shard(entry.name)
        )
        folder = Folder(path, label, others, is_whole)
        self.datasets += [Dataset(label + name, name, folder, tuple(found)) for name, found in shards.items()]

    def _note_unreadable(self, path: str, error: OSError) -> None:
        self.unreadable.append(Unchecked(file=path, reason=f"cannot be read: {storage.describe(error)}"))


def _with_unique_labels(datasets: List[Dataset]) -> Iterator[Dataset]:
    seen: Dict[str, int] = defaultdict(int)
    for dataset in datasets:
        seen[dataset.label] += 1
    for dataset in datasets:
        is_unique = seen[dataset.label] == 1
        yield (dataset if is_unique else dataset._replace(label=storage.join(dataset.folder.path, dataset.name)))


def _nothing_found(paths: Tuple[str, ...], problem: Optional[str], search: _Search) -> str:
    where = paths[0] if len(paths) == 1 else "these paths"
    if problem is not None:
        others = sorted({dataset.name for dataset in search.datasets})
        found = f"; there are shards of {', '.join(others[:8])}" if others else ""
        return f"no shards of problem {problem} in {where}{found}"
    if search.unreadable:
        return f"no record files in {where}; {search.unreadable[0].file} {search.unreadable[0].reason}"
    if file_names.is_passed_over(storage.basename(where.rstrip("/"))):
        return f"{where} is not a data_dir: it is a repair's quarantine or unfinished work, or holds no data"
    return f"no record files in {where}" + (", only TensorBoard logs" if search.event_logs else "")
