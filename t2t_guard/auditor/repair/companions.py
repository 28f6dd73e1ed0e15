"""What a repaired data_dir needs beside its shards: vocabularies and manifests."""

from typing import Dict, Sequence

from t2t_guard import storage
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.planner import MAX_COMPANION_BYTES
from t2t_guard.auditor.repair.destination import Rewritten
from t2t_guard.auditor.repair.log import RepairLog
from t2t_guard.auditor.repair.staging import Staging
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.manifest import Manifest, ManifestFeature, manifest_name, vocabulary_hash
from t2t_guard.vocab import find_vocabulary

# They say which tokens a Hugging Face vocabulary beside them lacks.
_TOKENIZER_FILES = ("added_tokens.json", "merges.txt", "special_tokens_map.json", "tokenizer_config.json")


def copy_vocabularies(results: Sequence[DatasetResult], staging: Staging) -> None:
    """All that lie beside the shards, since only a problem's code knows which it opens, and those given by flag."""
    for result in results:
        dataset, manifest = result.plan.dataset, result.plan.manifest
        folder = dataset.folder
        match = find_vocabulary("", "", folder.other_names)
        wanted = {*match.offers, *_TOKENIZER_FILES, *(manifest.vocabularies if manifest else ())}
        paths = [storage.join(folder.path, name) for name in folder.other_names if name in wanted]
        paths += sorted({bound.vocabulary for bound in result.plan.bounds.values() if bound.vocabulary})
        for path in paths:
            name = folder.label + storage.basename(path)
            if not staging.exists(name) and storage.is_file(path):
                staging.copy(path, name)


def write_manifest(
    result: DatasetResult, options: Options, written: Sequence[Rewritten], staging: Staging, log: RepairLog
) -> None:
    """Old vocabulary hashes stay, so that a repair cannot make stale data look fresh."""
    dataset, old = result.plan.dataset, result.plan.manifest
    if not (result.plan.is_t2t_problem and any(shard.job.shard.name.is_t2t for shard in written)):
        return
    by_name = {storage.basename(shard.job.shard.path): shard for shard in written}
    counts = {name: shard.records_in - shard.quarantined for name, shard in by_name.items()}
    if old:
        manifest = old._replace(shards={name: counts[name] for name in old.shards if name in counts})
        for name, listed in old.shards.items():
            found = by_name[name].records_in if name in by_name else 0
            if found != listed and (name in by_name or dataset.folder.is_whole):
                log.add("recount", dataset.folder.label + name, listed=listed, found=found)
    else:
        manifest = _new_manifest(result, options, counts)
    with staging.create(dataset.folder.label + manifest_name(dataset.name)) as stream:
        stream.write(manifest.to_bytes())


def _new_manifest(result: DatasetResult, options: Options, counts: Dict[str, int]) -> Manifest:
    """A bound from a flag is the user's word for one run, and is not recorded."""
    flagged = {*options.vocab_sizes, *options.vocab_files}
    features, hashes = {}, {}
    for name in result.features:
        bound = result.plan.bounds.get(name)
        if not bound or bound.size is None or flagged & {name, None}:
            continue
        file_name = storage.basename(bound.vocabulary) if bound.vocabulary else None
        features[name] = ManifestFeature(bound.size, bound.allow, file_name)
        if bound.vocabulary and file_name:
            hashes[file_name] = vocabulary_hash(storage.read_bytes(bound.vocabulary, MAX_COMPANION_BYTES))
    return Manifest(result.plan.dataset.name, features, hashes, counts)
