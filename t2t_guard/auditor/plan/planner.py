"""All that is settled before the scan. A plan pickles, so it can travel to a cluster."""

import re
from typing import Any, Callable, Dict, FrozenSet, Iterator, Mapping, NamedTuple, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.checks.rows import row_checks
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.discovery import Dataset, Discovery, discover
from t2t_guard.auditor.plan.preview import Preview, previews_of
from t2t_guard.auditor.plan.scan_rules import Stats, scan_rules, seen_in
from t2t_guard.auditor.plan.sources import Vocabularies, beside, known_of
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec
from t2t_guard.errors import AuditError
from t2t_guard.manifest import Manifest, dataset_of_manifest, manifest_among, parse_manifest, vocabulary_hash
from t2t_guard.schema import roles
from t2t_guard.schema.known import Known
from t2t_guard.schema.resolve import Schema, resolve

MAX_COMPANION_BYTES = 256 * 2**20
SAMPLE_BYTES = 4 * 2**20  # The histograms of a dataset draw at least this much of it.
_MAX_SAMPLE_STEP = 64
ProblemLoader = Callable[[str, str, Optional[str]], Any]  # Gives a t2t.load.LoadedProblem.


class DatasetPlan(NamedTuple):
    dataset: Dataset
    options: Options
    known: Known
    preview: Preview
    manifest: Optional[Manifest]
    vocabulary_hashes: Dict[str, Optional[str]]  # Today's, for the manifest's files; None if missing.
    # `revised` decides these.
    schema: Schema = Schema()
    rules: Tuple[ScanRule, ...] = ()
    unlabelled: FrozenSet[Tuple[str, str]] = frozenset()  # A split, and a label that is always -1 in it.
    signed_labels: FrozenSet[str] = frozenset()  # Labels that hold only -1 and 1.

    @property
    def is_t2t_problem(self) -> bool:
        return self.known.is_t2t_problem

    @property
    def unit(self) -> str:
        return self.dataset.shards[0].unit if self.dataset.shards else "examples"

    @property
    def is_collated(self) -> bool:
        """Whether its records are rows of batches as the model gets them, so that nothing can yet pad or mask them."""
        return self.unit == "batches"

    @property
    def sample_step(self) -> int:
        size = sum(shard.size for shard in self.dataset.shards) if self.options.html else 0
        return min(1 << (size // (2 * SAMPLE_BYTES)).bit_length(), _MAX_SAMPLE_STEP)

    def rule_for(self, name: Optional[str]) -> Optional[ScanRule]:
        return next((rule for rule in self.rules if rule.name == name), None)

    def scan_spec(self, split: str) -> ScanSpec:
        tolerant = self.signed_labels | {name for where, name in self.unlabelled if where == split}
        rules = tuple(r._replace(allowed=(*r.allowed, -1)) if r.name in tolerant else r for r in self.rules)
        wanted = self.options.max_findings, self.options.html is not None
        checks = tuple(one for one in row_checks(self.schema) if not one.is_hidden_by(self.options.ignore))
        return ScanSpec(rules, *wanted, sample_step=self.sample_step, checks=checks)

    def revised(self, stats: Stats, by_split: Mapping[str, Stats], is_partial: bool = False) -> "DatasetPlan":
        """With the rules that fit these records."""
        schema = resolve(self.known, seen_in(stats, self.preview), is_partial)
        labels = [name for name, one in schema.ids.items() if one.role == roles.LABEL and -1 not in one.allow]
        unlabelled = {
            (split, name)
            for split, features in by_split.items()
            for name in labels
            if name in features and features[name].low == features[name].high == -1
            if not file_names.is_training_split(split, self.dataset.folder.label)
        }
        signed = {
            n
            for n in labels
            if roles.is_one_class(n)
            and n in stats
            and (stats[n].low, stats[n].low_non_negative, stats[n].high) == (-1, 1, 1)
        }
        rules = tuple(scan_rules(schema, self.preview, stats, self.unit))
        return self._replace(
            schema=schema, rules=rules, unlabelled=frozenset(unlabelled), signed_labels=frozenset(signed)
        )


class Plan(NamedTuple):
    options: Options
    datasets: Tuple[DatasetPlan, ...]
    found: Discovery

    @property
    def total_bytes(self) -> int:
        return sum(shard.size for dataset in self.datasets for shard in dataset.dataset.shards)


def make_plan(options: Options, vocabularies: Vocabularies, load_problem: Optional[ProblemLoader] = None) -> Plan:
    vocabularies.read_given(options)
    loaded = _loaded(options, load_problem) if options.load_problem and load_problem else None
    problem = loaded.dataset if loaded else options.problem
    try:
        found = discover(options._replace(problem=problem))
    except AuditError:
        stored_as = re.sub(r"(_rev|_copy)+$", "", problem) if problem else problem
        if stored_as == problem:
            raise
        found = discover(options._replace(problem=stored_as))
    datasets = (*found.datasets, *(() if problem else _lost_datasets(found)))
    previewed = zip(datasets, previews_of(datasets))
    return Plan(options, tuple(plan_dataset(*pair, options, loaded, vocabularies) for pair in previewed), found)


def _loaded(options: Options, load_problem: ProblemLoader) -> Any:
    path = options.paths[0]
    try:
        is_folder = storage.look_up(path).kind is storage.Kind.FOLDER
    except OSError:
        discover(options._replace(problem=None))  # A glob; or else this names the cause before TensorFlow is imported.
        is_folder = False
    return load_problem(str(options.problem), path if is_folder else storage.dirname(path), options.t2t_usr_dir)


def _lost_datasets(found: Discovery) -> Iterator[Dataset]:
    """Those of which only the manifest is left. A tensor2tensor problem may simply have been deleted."""
    present = {(dataset.folder.path, dataset.name) for dataset in found.datasets}
    for folder in (folder for folder in found.folders if folder.is_whole):
        for name in sorted({*filter(None, map(dataset_of_manifest, folder.other_names - folder.left_out))}):
            if (folder.path, name) not in present:
                dataset = Dataset(folder.label + name, name, folder, ())
                try:
                    manifest = _read_manifest(dataset)
                except AuditError:
                    continue  # Another program's file may have such a name.
                if manifest and not manifest.is_t2t and set(manifest.shards) - folder.other_names:
                    yield dataset


def plan_dataset(
    dataset: Dataset, preview: Preview, options: Options, loaded: Any, vocabularies: Vocabularies
) -> DatasetPlan:
    manifest = _read_manifest(dataset)
    if manifest and manifest.is_t2t and not any(shard.name.is_t2t for shard in dataset.shards):
        manifest = None
    hashes = {name: hash_of(beside(dataset.folder.path, name)) for name in (manifest.vocabularies if manifest else ())}
    known = known_of(dataset, options, loaded, manifest, vocabularies)
    return DatasetPlan(dataset, options, known, preview, manifest, hashes).revised(preview.features, {})


def _read_manifest(dataset: Dataset) -> Optional[Manifest]:
    name = manifest_among(dataset.folder.other_names, dataset.name)
    if not name or name in dataset.folder.left_out:
        return None
    path = storage.join(dataset.folder.path, name)
    try:
        return parse_manifest(storage.read_bytes(path, MAX_COMPANION_BYTES))
    except (OSError, ValueError) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else error
        raise AuditError(f"cannot read the manifest {path}: {cause}") from None


def hash_of(path: str) -> Optional[str]:
    """None if the vocabulary is missing."""
    try:
        return vocabulary_hash(storage.read_bytes(path, MAX_COMPANION_BYTES))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise AuditError(f"cannot read the vocabulary {path}: {storage.describe(error)}") from None
