"""What an audit could not check, and what else the reader should know."""

from typing import Iterator

from t2t_guard import storage
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.results.tally import MAX_NAME_BYTES, MAX_OTHER_FEATURES, FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.formatting import flag, plural
from t2t_guard.manifest import manifest_name


def find_gaps(result: DatasetResult) -> Iterator[Unchecked]:
    label, bounds = result.plan.dataset.label, result.plan.bounds
    id_features = {name: stats for name, stats in result.features.items() if name in bounds}
    has_ids = any(stats.ids for stats in id_features.values())
    for shard, scan, failure in result.shards:
        reason = scan.unread if scan else f"cannot be read: {failure or 'its scan gave no result'}"
        if not reason and scan and has_ids and _has_parsed_records(scan) and not _holds_ids(scan, result):
            reason = f"holds no ids, unlike other shards of {label}"
        if reason:
            yield Unchecked(file=shard.path, reason=reason)
    for name, stats in sorted(id_features.items()):
        bound = bounds[name]
        if stats.bytes_records and not stats.records:
            others = ",".join(other for other in sorted(id_features) if id_features[other].ids)
            reason = f"{name} in {label} is stored as bytes, so any ids in it were not read"
            yield Unchecked(feature=name, reason=reason, flag=flag("features", others) if others else None)
        elif stats.ids and bound.size is None:
            yield Unchecked(feature=name, reason=f"{name} in {label}: {bound.gap}", flag=bound.remedy)
    is_explained = any(stats.bytes_records or stats.float_records for stats in id_features.values())
    if not has_ids and not is_explained and any(_has_parsed_records(scan) for _, scan in result.scans):
        integers = sorted(name for name, stats in result.features.items() if stats.ids)
        yield Unchecked(
            file=result.scans[0][0].path,
            reason=f"{label} has no id feature" + (" that holds any ids" if id_features else ""),
            flag=flag("vocab_size", f"{integers[0] if len(integers) == 1 else 'FEATURE'}=N") if integers else None,
        )


def _has_parsed_records(scan: FileScan) -> bool:
    return not scan.unread and scan.records - scan.corrupt_records > scan.tally.bad_records


def _holds_ids(scan: FileScan, result: DatasetResult) -> bool:
    return any(stats.records and name in result.plan.bounds for name, stats in scan.tally.features.items())


def find_notes(result: DatasetResult) -> Iterator[str]:
    plan, dataset = result.plan, result.plan.dataset
    for name in result.features:
        note = plan.bounds[name].note if name in plan.bounds else None
        if note:
            yield note
    if any(scan.tally.features_overflowed for _, scan in result.scans):
        limits = f"{MAX_OTHER_FEATURES:,} names of up to {MAX_NAME_BYTES:,} bytes"
        yield f"{dataset.label} has features past the limit of {limits}. They are not ids, and are not listed."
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
