"""What an audit could not check, and what else the reader should know."""

from typing import Iterator

from t2t_guard import storage
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.results.tally import MAX_NAME_BYTES, MAX_OTHER_FEATURES, FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.features import has_parsed_records
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.unruled import notes_on_unruled
from t2t_guard.formatting import flag, listed, plural
from t2t_guard.manifest import manifest_name
from t2t_guard.schema import roles


def find_unchecked(result: DatasetResult) -> Iterator[Unchecked]:
    label, bounds = result.plan.dataset.label, result.plan.bounds
    id_features = {name: stats for name, stats in result.features.items() if name in bounds}
    has_ids = any(stats.ids and _needs_upper_bound(name, result) for name, stats in id_features.items())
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
            reason += ". If it holds none, leave it out" if others else ""
            yield Unchecked(feature=name, reason=reason, flag=flag("features", others) if others else None)
        elif stats.ids and bound.size is None and _needs_upper_bound(name, result):
            yield Unchecked(feature=name, reason=f"{name} in {label}: {bound.gap}", flag=bound.flag_for_size(name))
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


def _needs_upper_bound(name: str, result: DatasetResult) -> bool:
    is_listed = name in (result.plan.options.features or ())
    return result.plan.bounds[name].role == roles.TOKEN or name in ("labels", "targets") or is_listed


def _holds_ids(scan: FileScan, result: DatasetResult) -> bool:
    return any(stats.ids and name in result.plan.bounds for name, stats in scan.tally.features.items())


def find_notes(result: DatasetResult) -> Iterator[str]:
    plan, dataset = result.plan, result.plan.dataset
    bounds = {
        name: plan.bounds[name] for name, stats in sorted(result.features.items()) if name in plan.bounds and stats.ids
    }
    yield from (bound.note for bound in bounds.values() if bound.note)
    yield from notes_on_unruled(result)
    half_checked = [
        name
        for name, bound in bounds.items()
        if not bound.has_own_size and (bound.size or not _needs_upper_bound(name, result))
        if not (name.endswith(roles.POSITIONS_IN_RECORD) and roles.partner_of(name, bounds))
    ]
    if half_checked:
        flags = " ".join(bounds[name].flag_for_size(name) for name in half_checked)
        flags = flags if plan.options.checkpoint else f"--checkpoint or {flags}"
        yield f"Only the lower bound of {listed(half_checked)} was checked. For the upper, pass {flags}"
    if plan.unit == "stream" and any(bound.length_source == "--max_length" for bound in bounds.values()):
        yield f"--max_length does not apply to {dataset.label}, which is a stream without records."
    if any(scan.tally.features_overflowed for _, scan in result.scans):
        limits = f"{MAX_OTHER_FEATURES:,} names of up to {MAX_NAME_BYTES:,} bytes"
        yield f"{dataset.label} has features past the limit of {limits}. The rest are not listed."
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
