"""What an audit could not check, and what else the reader should know."""

from typing import TYPE_CHECKING, Iterator, Tuple

from t2t_guard import storage
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.results.tally import MAX_NAME_BYTES, MAX_OTHER_FEATURES, FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.features import has_parsed_records
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.unruled import notes_on_unruled, unchecked_negatives
from t2t_guard.formatting import flag, listed, plural
from t2t_guard.manifest import manifest_name
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, NoSize, Source

if TYPE_CHECKING:
    from t2t_guard.schema.tables import Checkpoint


def find_unchecked(result: DatasetResult) -> Iterator[Unchecked]:
    label, bounds = result.plan.dataset.label, result.plan.schema.ids
    id_features = {name: stats for name, stats in result.features.items() if name in bounds}
    has_ids = any(stats.ids and bounds[name].needs_size for name, stats in id_features.items())
    has_ids |= any(stats.ids and bounds[name].size is not None for name, stats in id_features.items())
    splits_with_ids = {
        split for split, scans in result.scans_by_split.items() if any(_holds_ids(scan, result) for _, scan in scans)
    }
    for shard, scan, failure in result.shards:
        if not scan:
            yield Unchecked.unreadable(shard.path, failure or "its scan gave no result")
        elif scan.unread:
            yield Unchecked(file=shard.path, reason=scan.unread)
        elif has_ids and shard.name.split not in splits_with_ids and has_parsed_records(scan):
            yield Unchecked(file=shard.path, reason=f"holds no ids, unlike other shards of {label}")
    for name, stats in sorted(id_features.items()):
        bound = bounds[name]
        if stats.bytes_records and not stats.records:
            others = ",".join(other for other in sorted(id_features) if id_features[other].ids)
            reason = f"{name} in {label} is stored as bytes, so any ids in it were not read"
            remedy, looks = flag("features", others) if others else None, result.plan.preview.looks.get(name)
            if others:
                reason += ". If it holds none, leave it out"
            elif looks and not looks.is_text and result.shards[0][0].format in ("tfrecord", "array_record"):
                reason, remedy = f"{reason}. If they are bare integers, give their type", flag("dtype", "NAME")
            yield Unchecked(feature=name, reason=reason, flag=remedy)
        elif stats.ids and bound.size is None and bounds[name].needs_size:
            why, remedy = _why_no_size(bound, result)
            yield Unchecked(feature=name, reason=f"{name} in {label}: {why}", flag=remedy)
        elif stats.ids and bound.doubt and stats.high >= bound.doubt.start:
            reason = f"{name} in {label} has ids of {bound.doubt.start:,} or more, and {bound.doubt.reason}"
            yield Unchecked(feature=name, reason=reason, flag=flag("vocab_size", "N"))
        elif stats.ids and bound.unproven and stats.high >= bound.unproven[0]:
            reason = (
                f"{name} in {label} reaches the placeholder {bound.unproven[0]}, past the model's table. Most models "
                "fail on it until the table is resized. Allow it only if yours swaps it before the lookup"
            )
            flags = " ".join(flag("allow", f"{name}={id_}") for id_ in bound.unproven)
            yield Unchecked(feature=name, reason=reason, flag=flags)
    yield from unchecked_negatives(result)
    if any(scan.tally.features_overflowed for _, scan in result.scans) and not result.plan.known.listed:
        limits = f"{MAX_OTHER_FEATURES:,} names of up to {MAX_NAME_BYTES:,} bytes"
        reason = f"{label} has features past the limit of {limits}. Name those that hold ids"
        yield Unchecked(
            file=result.scans[0][0].path, reason=reason, flag=flag("features", ",".join(sorted(id_features)) or "A,B")
        )
    is_explained = any(stats.bytes_records or stats.float_records for stats in id_features.values())
    if not has_ids and not is_explained and any(has_parsed_records(scan) for _, scan in result.scans):
        integers = sorted(name for name, stats in result.features.items() if stats.ids)
        is_empty = id_features and not any(stats.ids for stats in id_features.values())
        yield Unchecked(
            file=result.scans[0][0].path,
            reason=f"{label} has no {'token' if id_features and not is_empty else 'id'} feature"
            + (" that holds any ids" if is_empty else ""),
            flag=flag("vocab_size", f"{integers[0] if len(integers) == 1 else 'FEATURE'}=N") if integers else None,
        )


def _why_no_size(feature: Feature, result: DatasetResult) -> Tuple[str, str]:
    """The reason, and the flag that gives one."""
    checkpoint, why = result.plan.known.checkpoint, "no upper bound is known"
    if feature.no_size is NoSize.NO_TABLE and checkpoint:
        return why_no_table(checkpoint, feature)
    if feature.no_size is NoSize.LIKE_CLASSES:
        why = "it always holds one id, like a class label, so the vocabulary is probably not its bound"
    elif feature.no_size is NoSize.TIED_VOCABULARIES:
        why += f": {' and '.join(map(storage.basename, feature.offers))} match equally"
    dataset = result.plan.dataset
    if not feature.offers and feature.name in roles.T2T_NAMES and any(shard.name.is_t2t for shard in dataset.shards):
        why += (
            f". If tensor2tensor wrote it, {flag('problem', dataset.name)} --load_problem asks the problem's own code"
        )
    if feature.offers and feature.role == roles.TOKEN:
        return why, flag("vocab_file", f"{feature.name}={feature.offers[0]}")
    return why, flag("vocab_size", f"{feature.name}=N")


def why_no_table(checkpoint: "Checkpoint", feature: Feature) -> Tuple[str, str]:
    from t2t_guard.checkpoints import describe_tables

    model = checkpoint.model
    if feature.role == roles.LABEL and model.labels_index_nothing:
        why = f"the head of {model.source} gives one score, so it does not bound labels"
        return why, flag("vocab_size", f"{feature.name}=N")
    offered = describe_tables(checkpoint.candidates(feature.name, feature.role) or model.likely_tables())
    return f"cannot tell which table of {model.source} it indexes; there are {offered}", flag(
        "table", f"{feature.name}=NAME"
    )


def _holds_ids(scan: FileScan, result: DatasetResult) -> bool:
    return any(stats.ids and name in result.plan.schema.ids for name, stats in scan.tally.features.items())


def find_notes(result: DatasetResult, vocabularies: Vocabularies) -> Iterator[str]:
    plan, dataset = result.plan, result.plan.dataset
    bounds = {
        name: plan.schema.ids[name]
        for name, stats in sorted(result.features.items())
        if name in plan.schema.ids and stats.ids
    }
    sized = (
        one for one in bounds.values() if one.size_is_from(Source.VOCABULARY) or one.size_is_from(Source.FILE_NAME)
    )
    read = (vocabularies.try_to_read(one.vocabulary) for one in sized)
    yield from (vocabulary.note for vocabulary in read if vocabulary and vocabulary.note)
    yield from notes_on_unruled(result)
    half_checked = [
        name
        for name, bound in bounds.items()
        if not bound.has_own_size and (bound.size or not bounds[name].needs_size)
        if not bound.is_held_to_partner
    ]
    if half_checked:
        flags = " ".join(_why_no_size(bounds[name], result)[1] for name in half_checked)
        flags = flags if plan.options.checkpoint else f"--checkpoint or {flags}"
        yield f"Only the lower bound of {listed(half_checked)} was checked. For the upper, pass {flags}"
    if plan.unit == "stream" and any(bound.length_is_from(Source.FLAG) for bound in bounds.values()):
        yield f"--max_length does not apply to {dataset.label}, which is a stream without records."
    if not plan.manifest:
        return
    manifest = manifest_name(dataset.name)
    for name, digest in plan.vocabulary_hashes.items():
        if digest is None:
            yield f"{name} is missing, so it was not compared with {manifest}."
    strays = find_strays(dataset.shards)
    others = [
        s for s in dataset.shards if storage.basename(s.path) not in plan.manifest.shards and s.path not in strays
    ]
    if others:
        example = storage.basename(others[0].path)
        yield f"{manifest} does not list {plural(len(others), 'shard')}, such as {example}."
