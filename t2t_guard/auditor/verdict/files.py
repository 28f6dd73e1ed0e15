"""What only the scans can settle about the files as a whole."""

from typing import Iterator, List, Sequence, Tuple

from t2t_guard.auditor.formats.listing import left_unchecked
from t2t_guard.auditor.plan.discovery import Discovery
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.schema import roles


def account_for_files(
    found: Discovery, results: Sequence[DatasetResult]
) -> Tuple[Tuple[Unchecked, ...], Tuple[PassedOver, ...]]:
    """The files that the report lists as unchecked, and those that it lists as passed over."""
    doubts = list(_arrays_in_doubt([file for file in found.passed_over if file._numbers], results))
    unchecked = {gap.file for gap in doubts}
    passed_over = (file for file in found.passed_over if file._why is not Why.METADATA and file.path not in unchecked)
    return (*found.unchecked, *doubts, *_only_backups(results)), tuple(passed_over)


def _arrays_in_doubt(arrays: List[PassedOver], results: Sequence[DatasetResult]) -> Iterator[Unchecked]:
    """One such as `lengths.npy` is harmless if it has one number for each record, or none that could be a bad id."""
    if not arrays:
        return
    tokens = (
        feature for result in results for feature in result.plan.schema.ids.values() if feature.role == roles.TOKEN
    )
    bound = min((feature.size for feature in tokens if feature.size), default=None)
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
    scans = [one for result in results for one in result.scans]
    is_read = (
        not shard.name.leftover or shard.name.is_unfinished or (shard.name.is_t2t and scan.records)
        for shard, scan in scans
    )
    is_searched = all(result.plan.dataset.folder.is_whole for result in results)
    if scans and not any(is_read) and (is_searched or not any(scan.records for _, scan in scans)):
        yield Unchecked(file=scans[0][0].path, reason="is a backup, and there is no other file for training to read")
