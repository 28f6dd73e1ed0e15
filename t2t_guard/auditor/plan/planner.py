"""All that is settled before a record is read. A plan pickles, so it can travel to a cluster."""

import re
from typing import Any, Callable, Dict, FrozenSet, NamedTuple, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.bounds import Bound, BoundFinder, Vocabularies
from t2t_guard.auditor.plan.discovery import Dataset, discover
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, ScanSpec
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.errors import AuditError
from t2t_guard.formatting import flag
from t2t_guard.manifest import Manifest, manifest_name, parse_manifest, vocabulary_hash

MAX_COMPANION_BYTES = 256 * 2**20
ProblemLoader = Callable[[str, str, Optional[str]], Any]  # Gives a t2t.load.LoadedProblem.


class DatasetPlan(NamedTuple):
    dataset: Dataset
    bounds: Dict[str, Bound]  # By id feature.
    is_t2t_problem: bool
    manifest: Optional[Manifest]
    vocabulary_hashes: Dict[str, Optional[str]]  # Today's, for the manifest's files; None if missing.
    mixed_kinds: FrozenSet[str] = frozenset()  # Id features stored both as integers and as bytes.

    def scan_spec(self, options: Options) -> ScanSpec:
        rules = tuple(
            ScanRule(
                name=feature,
                bound=bound.size or NO_BOUND,
                allowed=bound.allow,
                bytes_are_wrong=feature in self.mixed_kinds,
                may_mend=feature.rpartition("/")[2] not in ("label", "labels"),
            )
            for feature, bound in self.bounds.items()
        )
        return ScanSpec(rules, options.max_findings, options.html is not None)

    def revised(self, stats: Dict[str, FeatureStats]) -> "DatasetPlan":
        """With what only the whole dataset shows."""
        bounds, mixed = dict(self.bounds), set()
        for name, feature in stats.items():
            if name in bounds and feature.records and feature.bytes_records:
                mixed.add(name)
            if name == "targets" and name in bounds and bounds[name].by_name and feature.max_length == 1:
                gap = "it always holds one id, like a class label, so the vocabulary is probably not its bound"
                bounds[name] = Bound(allow=bounds[name].allow, gap=gap, remedy=flag("vocab_size", "targets=N"))
        return self._replace(bounds=bounds, mixed_kinds=frozenset(mixed))


class Plan(NamedTuple):
    options: Options
    datasets: Tuple[DatasetPlan, ...]
    unreadable: Tuple[Unchecked, ...]

    @property
    def total_bytes(self) -> int:
        return sum(shard.size for dataset in self.datasets for shard in dataset.dataset.shards)


def make_plan(options: Options, vocabularies: Vocabularies, load_problem: Optional[ProblemLoader] = None) -> Plan:
    for path in options.vocab_files.values():
        vocabularies.read(path)
    loaded = _loaded(options, load_problem) if options.load_problem and load_problem else None
    problem = loaded.dataset if loaded else options.problem
    try:
        discovery = discover(options.paths, problem)
    except AuditError:
        stored_as = re.sub(r"(_rev|_copy)+$", "", problem) if problem else problem
        if stored_as == problem:
            raise
        discovery = discover(options.paths, stored_as)
    datasets = tuple(_plan_dataset(dataset, options, loaded, vocabularies) for dataset in discovery.datasets)
    return Plan(options, datasets, discovery.unreadable)


def _loaded(options: Options, load_problem: ProblemLoader) -> Any:
    path = options.paths[0]
    try:
        is_folder = storage.look_up(path).kind is storage.Kind.FOLDER
    except OSError:
        discover(options.paths, None)  # A glob; or else this names the cause before TensorFlow is imported.
        is_folder = False
    return load_problem(str(options.problem), path if is_folder else storage.dirname(path), options.t2t_usr_dir)


def _plan_dataset(dataset: Dataset, options: Options, loaded: Any, vocabularies: Vocabularies) -> DatasetPlan:
    manifest = _read_manifest(dataset)
    finder = BoundFinder(dataset, options, loaded, manifest, vocabularies)
    hashes = (
        {name: _hash(storage.join(dataset.folder.path, name)) for name in manifest.vocabularies} if manifest else {}
    )
    is_t2t_problem = bool(options.problem or manifest) or finder.has_own_vocabulary()
    return DatasetPlan(dataset, finder.bounds(), is_t2t_problem, manifest, hashes)


def _read_manifest(dataset: Dataset) -> Optional[Manifest]:
    name = manifest_name(dataset.name)
    if name not in dataset.folder.other_names or not any(shard.name.is_t2t for shard in dataset.shards):
        return None
    path = storage.join(dataset.folder.path, name)
    try:
        return parse_manifest(storage.read_bytes(path, MAX_COMPANION_BYTES))
    except (OSError, ValueError) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else error
        raise AuditError(f"cannot read the manifest {path}: {cause}") from None


def _hash(path: str) -> Optional[str]:
    try:
        return vocabulary_hash(storage.read_bytes(path, MAX_COMPANION_BYTES))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise AuditError(f"cannot read the vocabulary {path}: {storage.describe(error)}") from None
