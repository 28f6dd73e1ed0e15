"""`--write_manifest`: records what clean data was checked against, so that later changes show."""

import os
from typing import Dict, Iterable, Iterator, List, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.plan.discovery import Dataset
from t2t_guard.auditor.plan.planner import hash_of
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed
from t2t_guard.manifest import OWN_FOLDER, Manifest, ManifestFeature, manifest_among, manifest_name
from t2t_guard.redaction import without_secrets
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.storage.writing import replace_file

_GATHERED = ("arrow", "parquet", "jsonl")
_PART_OF_VOCABULARY = ("added_tokens.json", "merges.txt", "vocab.bpe")


def write_manifests(results: Sequence[DatasetResult], status: str, vocabularies: Vocabularies) -> Iterator[str]:
    """Yields a note on what it did."""
    if status != "clean":
        yield f"No manifest was written, since the data is {status}."
        return
    manifests = {_place_for(result.plan.dataset): manifest_for(result, vocabularies) for result in results}
    for path, manifest in manifests.items():
        try:
            if not storage.is_url(path):
                os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
            replace_file(path, manifest.to_bytes())
        except OSError as error:
            raise AuditError(f"cannot write {path}: {storage.describe(error)}") from None
    yield f"Wrote {listed(list(manifests), 3)}."


def home_among(shards: Iterable[Shard]) -> str:
    """What comes before the names of our own files. Loaders gather some formats by pattern, and would take ours."""
    return f"{OWN_FOLDER}/" if any(shard.format in _GATHERED for shard in shards) else ""


def _place_for(dataset: Dataset) -> str:
    """One that exists is updated where it lies."""
    new = home_among(dataset.shards) + manifest_name(dataset.name)
    return storage.join(dataset.folder.path, manifest_among(dataset.folder.other_names, dataset.name) or new)


def manifest_for(result: DatasetResult, vocabularies: Vocabularies, with_flags: bool = True) -> Manifest:
    """It keeps what an earlier manifest says of shards and vocabularies that this audit did not see."""
    plan, dataset = result.plan, result.plan.dataset
    old = plan.manifest or Manifest(
        dataset.name, {}, {}, {}, is_t2t=plan.is_t2t_problem and any(s.name.is_t2t for s in dataset.shards)
    )
    flagged = set() if with_flags else {*plan.options.vocab_sizes, *plan.options.vocab_files}
    features, hashes, allow = dict(old.features), dict(old.vocabularies), dict(old.allow)
    for name, bound in plan.schema.ids.items():
        if name not in result.features or not result.features[name].ids or flagged & {name, None}:
            continue
        if bound.size is None:
            allow.update({name: bound.allow} if bound.allow else {})
            continue
        named = {location_from(dataset.folder.path, path): str(hash_of(path)) for path in _files(bound, vocabularies)}
        hashes.update(named)
        vocab_file = next(iter(named), features[name].vocab_file if name in features else None)
        max_length = bound.max_length if bound.length_is_error and plan.unit == "examples" else None
        details = (vocab_file, _known_ids(bound), max_length, bound.is_word_table)
        proven = tuple(id_ for id_ in bound.allow if id_ not in bound.unproven)
        features[name] = ManifestFeature(bound.size, proven, *details)
    allow.update(
        {name: values for name, values in plan.known.allow.items() if with_flags and name not in plan.schema.ids}
    )
    strays = find_strays(dataset.shards)
    counts = {storage.basename(shard.path): scan.records for shard, scan in result.scans if shard.path not in strays}
    unchecked = (
        name for name in result.features if name not in plan.schema.ids and roles.role_of(name) in roles.OF_IDS
    )
    exempt = tuple(sorted({*old.exempt, *unchecked} - set(features)))
    return Manifest(dataset.name, features, hashes, {**old.shards, **counts}, exempt, allow, old.is_t2t)


def location_from(folder: str, path: str) -> str:
    """How a manifest in `folder` names a file: relatively where it can, so that both can move together."""
    if not storage.is_url(folder) and not storage.is_url(path):
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return os.path.relpath(real, os.path.realpath(folder)).replace(os.sep, "/")
    inside = storage.join(folder, "")
    if path.startswith(inside):
        return path[len(inside) :]
    return without_secrets(path) if storage.is_url(path) else os.path.abspath(path)


def _files(bound: Feature, vocabularies: Vocabularies) -> List[str]:
    """Those that say what its ids mean. A configuration beside them may change without harm."""
    vocabulary = vocabularies.try_to_read(bound.vocabulary)
    if not vocabulary or not vocabulary.can_decode:
        return []
    return [*vocabulary.files[:1], *(path for path in vocabulary.files[1:] if path.endswith(_PART_OF_VOCABULARY))]


def _known_ids(bound: Feature) -> Optional[Dict[str, Optional[int]]]:
    """A pad or EOS of None says that the tokenizer has none."""
    ids = bound.special._asdict()
    names = [name for name in ("pad", "eos") if name not in bound.assumed]
    names += [name for name in ("bos", "unknown") if ids[name] is not None]
    return {name: ids[name] for name in names} or None
