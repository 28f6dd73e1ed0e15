"""What an audit could not check."""

from itertools import chain
from typing import TYPE_CHECKING, Iterator, List, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.listing import left_unchecked
from t2t_guard.auditor.plan.discovery import Discovery
from t2t_guard.auditor.results.files import PassedOver, Unchecked
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.results.tally import MAX_NAME_BYTES, MAX_OTHER_FEATURES, FileScan
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.features import has_parsed_records
from t2t_guard.formatting import flag
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, NoSize

if TYPE_CHECKING:
    from t2t_guard.schema.tables import Checkpoint


def features_with_ids(result: DatasetResult) -> List[Tuple[str, Feature]]:
    features = result.features
    return [(name, bound) for name, bound in result.plan.schema.ids.items() if name in features and features[name].ids]


def find_unchecked(result: DatasetResult) -> Iterator[Unchecked]:
    label, bounds = result.plan.dataset.label, result.plan.schema.ids
    id_features = {name: stats for name, stats in result.features.items() if name in bounds}
    has_ids = any(one.needs_size or one.size is not None for _, one in features_with_ids(result))
    splits = result.scans_by_split.items()
    splits_with_ids = {split for split, scans in splits if any(_holds_ids(scan, result) for _, scan in scans)}
    for shard, scan in result.shards:
        if not scan:
            yield Unchecked.unreadable(shard.path, result.failures.get(shard.path, "its scan gave no result"))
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
            why, remedy = why_no_size(bound, result)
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
    # A list that reaches -1, or that looks like tokens and leaves their table, may hold bad ids whatever its name.
    for name, value in result.plan.schema.unsettled.items():
        if value or result.features[name].records_with(Sign.HOLDS_PADDING):
            reason = (
                f"{name} in {result.plan.dataset.label} holds {value or '-1 or -100'}, and nothing says what it is. "
                f"If it holds ids, pass {flag('vocab_size', f'{name}=N')}. If that value is right there, say so"
            )
            yield Unchecked(feature=name, reason=reason, flag=flag("allow", f"{name}={value or -1}"))
    if any(scan.tally.features_overflowed for _, scan in result.scans) and not result.plan.known.listed:
        limits = f"{MAX_OTHER_FEATURES:,} names of up to {MAX_NAME_BYTES:,} bytes"
        reason = f"{label} has features past the limit of {limits}. Name those that hold ids"
        names = ",".join(sorted(id_features)) or "A,B"
        yield Unchecked(file=result.scans[0][0].path, reason=reason, flag=flag("features", names))
    is_explained = any(stats.bytes_records or stats.float_records for stats in id_features.values())
    if not has_ids and not is_explained and any(has_parsed_records(scan) for _, scan in result.scans):
        integers = sorted(name for name, stats in result.features.items() if stats.ids)
        what = (
            "token feature" if features_with_ids(result) else "id feature" + " that holds any ids" * bool(id_features)
        )
        remedy = flag("vocab_size", f"{integers[0] if len(integers) == 1 else 'FEATURE'}=N") if integers else None
        yield Unchecked(file=result.scans[0][0].path, reason=f"{label} has no {what}", flag=remedy)


def why_no_size(feature: Feature, result: DatasetResult) -> Tuple[str, str]:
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
    why = f"cannot tell which table of {model.source} it indexes; there are {offered}"
    return why, flag("table", f"{feature.name}=NAME")


def _holds_ids(scan: FileScan, result: DatasetResult) -> bool:
    return any(stats.ids and name in result.plan.schema.ids for name, stats in scan.tally.features.items())


def unchecked_files(found: Discovery, results: Sequence[DatasetResult]) -> Iterator[Unchecked]:
    yield from found.unchecked
    yield from _arrays_in_doubt([file for file in found.passed_over if file._numbers], results)
    yield from _only_backups(results)


def _arrays_in_doubt(arrays: List[PassedOver], results: Sequence[DatasetResult]) -> Iterator[Unchecked]:
    """One such as `lengths.npy` is harmless if it has one number for each record, or none that could be a bad id."""
    if not arrays:
        return
    features = (feature for result in results for feature in result.plan.schema.ids.values())
    bound = min((feature.size for feature in features if feature.role == roles.TOKEN and feature.size), default=None)
    counts = {result.records for result in results}
    for scans in (scans for result in results for scans in result.scans_by_split.values()):
        counts.update([sum(scan.records for _, scan in scans), *(scan.records for _, scan in scans)])
    for file in arrays:
        length, low, high = file._numbers or (None, 0, 0)
        if length not in counts and (low < 0 or (bound is not None and high >= bound)):
            reason = f"is named as if it held no ids, but it holds {low if low < 0 else high}, which would be a bad one"
            yield left_unchecked(file.path, reason)


def _only_backups(results: Sequence[DatasetResult]) -> Iterator[Unchecked]:
    """tensor2tensor reads its shards' backups too, so theirs count if they hold records."""
    scans = list(chain.from_iterable(result.scans for result in results))
    is_read = (
        not shard.name.leftover or shard.name.is_unfinished or (shard.name.is_t2t and scan.records)
        for shard, scan in scans
    )
    is_searched = all(result.plan.dataset.folder.is_whole for result in results)
    if scans and not any(is_read) and (is_searched or not any(scan.records for _, scan in scans)):
        yield Unchecked(file=scans[0][0].path, reason="is a backup, and there is no other file for training to read")
