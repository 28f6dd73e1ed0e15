"""Accounts for every file: each is a shard of some dataset, unchecked, or passed over with a reason."""

import glob
import os
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Dict, FrozenSet, Hashable, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple, Union

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, file_names, unread_stores
from t2t_guard.auditor.formats.arrays.missing import lacking_arrays
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.formats.stated import INFO, listed_shards
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.other_files import judge
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed
from t2t_guard.manifest import OWN_FOLDER, manifest_name
from t2t_guard.storage import Entry, Kind

_SERVE_SHARDS = (Why.COMPANION, Why.METADATA, Why.CHECKSUM)


class Folder(NamedTuple):
    path: str
    label: str  # Its path below the directory that the user gave.
    other_names: FrozenSet[str]  # Of files that are not shards, such as vocabularies.
    is_whole: bool  # False if the user picked files from it.
    left_out: FrozenSet[str] = frozenset()  # Of files that --exclude or --problem leaves out.
    listed: Mapping[str, int] = {}  # The records of each shard, by name, according to TFDS.
    lost: Tuple[str, ...] = ()  # Those of them that are gone.


class Dataset(NamedTuple):
    label: str  # Unique in one audit.
    name: str
    folder: Folder
    shards: Tuple[Shard, ...]


class Discovery(NamedTuple):
    datasets: Tuple[Dataset, ...]
    unchecked: Tuple[Unchecked, ...]
    passed_over: Tuple[PassedOver, ...]
    folders: Tuple[Folder, ...]
    aliases: Tuple[Tuple[str, str], ...]  # A folder's second label, as through a link, and its first.


def discover(options: Options) -> Discovery:
    search = _Search(options)
    for argument in options.paths:
        for path, entry in _expand(argument):
            if entry.kind is Kind.FOLDER:
                search.add_tree(path)
            else:
                search.picked[storage.dirname(path)][entry.name] = entry
                search.named[storage.dirname(path)].update([entry.name] if path == argument else [])
    search.add_picked_files()
    may_hold_tokens = any(gap._why is not Why.UNREADABLE for gap in search.unchecked)
    if not search.datasets and (options.problem or not may_hold_tokens):
        raise AuditError(_nothing_found(options, search))
    search.unchecked += lacking_arrays(shard for dataset in search.datasets for shard in dataset.shards)
    stated = {shard.vocabulary.path for dataset in search.datasets for shard in dataset.shards if shard.vocabulary}
    passed_over = [replace(file, _why=Why.METADATA) if file.path in stated else file for file in search.passed_over]
    found = (search.unchecked, sorted(passed_over, key=lambda file: file.path), search.folders, search.aliases)
    return Discovery._make(map(tuple, (_with_unique_labels(search.datasets), *found)))


def _expand(argument: str) -> Iterator[Tuple[str, Entry]]:
    try:
        try:
            yield argument, storage.look_up(argument)
        except FileNotFoundError:
            matches = storage.expand_glob(argument) if glob.has_magic(argument) else []
            pair = (f"{argument}.bin", f"{argument}.idx")  # Megatron and fairseq take the prefix of their two files.
            matches = matches or [path for path in pair if storage.is_file(path)]
            if not matches:
                cause = "nothing matches" if glob.has_magic(argument) else "no such file or directory:"
                raise AuditError(f"{cause} {argument}") from None
            yield from ((path, storage.look_up(path)) for path in matches)
    except OSError as error:
        raise AuditError(f"cannot read {argument}: {storage.describe(error)}") from None


class _Search:
    def __init__(self, options: Options) -> None:
        self.datasets: List[Dataset] = []
        self.unchecked: List[Unchecked] = []
        self.passed_over: List[PassedOver] = []
        self.folders: List[Folder] = []
        self.aliases: List[Tuple[str, str]] = []
        self.picked: Dict[str, Dict[str, Entry]] = defaultdict(dict)
        self.named: Dict[str, Set[str]] = defaultdict(set)  # Those of them that no pattern chose.
        self.sizes: Dict[str, int] = {}  # Of the files that were passed over.
        self.other_problems: Set[str] = set()
        self._options = options
        self._label_of: Dict[Hashable, str] = {}  # Of each folder that was searched whole.
        self._picked_before: Set[Tuple[Hashable, str]] = set()

    def add_tree(self, root: str) -> None:
        if file_names.why_not_searched(storage.basename(root.rstrip("/"))):
            return
        level = [(root, "", storage.look_up(root))]
        while level:  # Breadth first, so that a folder gets its shortest name; and its own before a link's.
            level = [one for one in sorted(level, key=lambda one: os.path.islink(one[0])) if self._is_new(*one)]
            listed = storage.for_each(self._list, [path for path, _, _ in level])
            level = [sub for (path, label, _), one in zip(level, listed) for sub in self._add_folder(path, label, one)]

    def _list(self, path: str) -> Listing:
        listing = Listing(path, storage.list_folder(path), self._options, is_picked=False)
        if not (self._options.exclude or self._options.problem):
            listing.fetch_heads()
        return listing

    def _is_new(self, path: str, label: str, folder: Entry) -> bool:
        identity = folder.identity or path
        if identity not in self._label_of:
            self._label_of[identity] = label
            return True
        if label:
            self.aliases.append((label, self._label_of[identity]))
            reason = "a link to a folder that is audited under another name"
            self.passed_over.append(PassedOver(path, reason, Why.NOT_SEARCHED))
        return False

    def _add_folder(self, path: str, label: str, listing: Union[Listing, OSError]) -> Iterator[Tuple[str, str, Entry]]:
        """Yields its subfolders."""
        if isinstance(listing, OSError):
            if not label:
                raise AuditError(f"cannot read {path}: {storage.describe(listing)}")
            self._note_unreadable(path, listing)
            return
        whole = unread_stores.zarr_array(listing)
        if whole:
            self._set_aside(whole)
            return
        self._add_files(listing, label, list(listing.entries))
        for entry in (entry for entry in listing.entries.values() if entry.kind is Kind.FOLDER):
            own, excluded = _why_not_searched(listing, entry.name), self._exclusion(listing, label, entry.name)
            if own or excluded:
                self.passed_over.append(excluded or PassedOver(listing.path_of(entry.name), str(own), Why.NOT_SEARCHED))
            else:
                yield listing.path_of(entry.name), f"{label}{entry.name}/", entry

    def add_picked_files(self) -> None:
        for path, picked in self.picked.items():
            try:
                identity, entries = storage.look_up(path or ".").identity or path, storage.list_folder(path)
            except OSError:
                identity, entries = path, self._manifests_for(path, list(picked))
            names = [
                n for n in sorted(picked) if identity not in self._label_of and (identity, n) not in self._picked_before
            ]
            self._picked_before.update((identity, name) for name in names)
            if names:
                named = self.named[path]
                if len(named) > 1 and all(
                    e.name in named or e.name[0] == "." or e.kind is Kind.FOLDER for e in entries
                ):
                    named = set(filter(file_names.is_named_like_data, named))  # A shell's `*` gave the whole folder.
                self._add_files(Listing(path, [*entries, *picked.values()], self._options, True, named), "", names)

    def _manifests_for(self, folder: str, picked: List[str]) -> List[Entry]:
        """In a folder that cannot be listed, only a file with a known name can be found."""
        manifests = []
        datasets = sorted({file_names.parse_name(name, [self._options.problem or ""]).dataset for name in picked})
        for name in (home + manifest_name(dataset) for dataset in datasets for home in ("", f"{OWN_FOLDER}/")):
            path = storage.join(folder, name)
            try:
                manifests.append(storage.look_up(path)._replace(name=name))
            except (FileNotFoundError, PermissionError):  # Stores that refuse listings hide what is absent.
                pass
            except OSError as error:
                self._note_unreadable(path, error)
        return manifests

    def _exclusion(self, listing: Listing, label: str, name: str) -> Optional[PassedOver]:
        for pattern in self._options.exclude:
            bare, texts = pattern.rstrip("/"), (name, label + name, listing.path_of(name))
            if bare in texts or any(fnmatchcase(text, bare) for text in texts):
                return PassedOver(listing.path_of(name), f"matches --exclude {pattern}", Why.EXCLUDED, pattern)
        return None

    def _add_files(self, listing: Listing, label: str, names: Sequence[str]) -> None:
        excluded = {name: self._exclusion(listing, label, name) for name in names} if self._options.exclude else {}
        left_out = {name for name, reason in excluded.items() if reason}
        self.passed_over += [
            file for n, file in excluded.items() if file and listing.entries[n].kind is not Kind.FOLDER
        ]
        shards: Dict[str, List[Shard]] = defaultdict(list)
        problem = self._options.problem
        for claim in self._claims(listing, [name for name in names if name not in left_out]):
            if isinstance(claim, PassedOver):
                name = storage.basename(claim.path)
                self.sizes[claim.path] = listing.entries[name].size if name in listing.entries else 0
                if name in listing.named and claim._why not in _SERVE_SHARDS and problem is None:
                    self.unchecked.append(Unchecked(file=claim.path, reason=f"was named, but is {claim.reason}"))
                else:
                    self.passed_over.append(claim)
            elif problem is not None and problem != _dataset_of(claim, listing):
                self.other_problems.update([claim.name.dataset] if isinstance(claim, Shard) else [])
                left_out.add(storage.basename(_path_of(claim)))
                self.passed_over += [
                    PassedOver(one, f"not of --problem {problem}", Why.OTHER_PROBLEM) for one in _paths_of(claim)
                ]
            elif isinstance(claim, Unchecked):
                self.unchecked.append(claim)
            else:
                shards[claim.name.dataset].append(claim)
        self._add_datasets(listing, label, shards, frozenset(left_out))

    def _add_datasets(
        self, listing: Listing, label: str, shards: Dict[str, List[Shard]], left_out: FrozenSet[str]
    ) -> None:
        members = [shard for found in shards.values() for shard in found]
        audited = {shard.path for shard in members}
        sidecars = {path: shard for shard in members for path in shard.sidecars if path not in audited}
        self.passed_over += [
            PassedOver(path, f"read with {storage.basename(s.path)}", Why.METADATA) for path, s in sidecars.items()
        ]
        unaudited = (name for name in listing.entries if listing.path_of(name) not in audited)
        others = frozenset(name for name in unaudited if listing.entries[name].kind is not Kind.FOLDER)
        folder = Folder(listing.path, label, others | self._own_files(listing, label), not listing.is_picked, left_out)
        listed = listed_shards(listing.path) if shards and INFO in others - left_out else {}
        is_own = not listed.keys().isdisjoint(listing.entries)
        lost = tuple(name for name in listed if name not in listing.entries and is_own and folder.is_whole)
        folder = folder._replace(listed=listed, lost=lost)
        self.folders.append(folder)
        for name, found in sorted(shards.items(), key=lambda item: min(shard.path for shard in item[1])):
            self.datasets.append(Dataset(label + name, name, folder, tuple(sorted(found, key=attrgetter("path")))))
            folder = folder._replace(lost=())  # The first dataset reports them.

    def _own_files(self, listing: Listing, label: str) -> FrozenSet[str]:
        if OWN_FOLDER not in listing.entries or self._exclusion(listing, label, OWN_FOLDER):
            return frozenset()
        try:
            names = [entry.name for entry in storage.list_folder(listing.path_of(OWN_FOLDER))]
        except OSError as error:
            self._note_unreadable(listing.path_of(OWN_FOLDER), error)
            return frozenset()
        return frozenset(f"{OWN_FOLDER}/{name}" for name in names if not self._exclusion(listing, label, name))

    def _claims(self, listing: Listing, names: List[str]) -> Iterator[Claim]:
        """Every format chooses by content before any does by name."""
        steps = [format_.claim for format_ in FORMATS.values()] + [f.claim_by_name for f in FORMATS.values()]
        free = {listing.path_of(name): name for name in names}
        for step in steps:
            for claim in list(step(listing, list(free.values()))) if free else ():
                for path in _paths_of(claim):
                    free.pop(path, None)
                yield claim
        yield from (judge(listing, name) for name in free.values() if listing.entries[name].kind is not Kind.FOLDER)

    def _set_aside(self, claim: Union[PassedOver, Unchecked]) -> None:
        if isinstance(claim, PassedOver):
            self.passed_over.append(claim)
        else:
            self.unchecked.append(claim)

    def _note_unreadable(self, path: str, error: OSError) -> None:
        self.unchecked.append(Unchecked.unreadable(path, storage.describe(error)))


def _why_not_searched(listing: Listing, name: str) -> Optional[str]:
    if "manifest.ocdbt" in listing.entries and (name == "d" or name.startswith("ocdbt.process_")):
        return "the weights of an Orbax checkpoint"
    return file_names.why_not_searched(name)


def _path_of(claim: Claim) -> str:
    return str(claim.file) if isinstance(claim, Unchecked) else claim.path


def _dataset_of(claim: Claim, listing: Listing) -> str:
    if isinstance(claim, Shard):
        return claim.name.dataset
    return file_names.parse_name(storage.basename(_path_of(claim)), listing.problems).dataset


def _paths_of(claim: Claim) -> Tuple[str, ...]:
    return (claim.path, *claim.sidecars) if isinstance(claim, Shard) else (_path_of(claim),)


def _with_unique_labels(datasets: List[Dataset]) -> Iterator[Dataset]:
    seen = Counter(dataset.label for dataset in datasets)
    for dataset in datasets:
        is_unique = seen[dataset.label] == 1
        yield (dataset if is_unique else dataset._replace(label=storage.join(dataset.folder.path, dataset.name)))


def _nothing_found(options: Options, search: _Search) -> str:
    where = options.paths[0] if len(options.paths) == 1 else "these paths"
    if options.problem is not None:
        missing = f"no shards of problem {options.problem} in {where}"
        if not search.other_problems:
            return missing
        # A subclass is usually named after its parent.
        others = sorted(search.other_problems, key=lambda name: (not str(options.problem).startswith(name), name))
        hint = (
            ""
            if options.load_problem
            else (
                ". A subclass may read its parent's shards: name the parent, or add --t2t_usr_dir DIR or --load_problem"
            )
        )
        return f"{missing}; there are shards of {listed(others)}{hint}"
    if search.unchecked:
        return f"no record files in {where}; {search.unchecked[0].file} {search.unchecked[0].reason}"
    reason = file_names.why_not_searched(storage.basename(where.rstrip("/")))
    if reason:
        return f"{where} is not a data_dir: it is {reason}"
    if not search.passed_over:
        return f"no record files in {where}"
    if all(file._why is Why.TRAINING_LOG for file in search.passed_over):
        return f"no record files in {where}, only TensorBoard logs"
    largest = max(
        search.passed_over, key=lambda file: (file._why in (Why.NO_IDS, Why.CACHE), search.sizes.get(file.path, 0))
    )
    return f"no record files in {where}; passed over, among others: {storage.basename(largest.path)} ({largest.reason})"
