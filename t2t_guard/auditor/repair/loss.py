"""Counts what a repair loses from each split, and refuses to lose over a tenth."""

import threading
from typing import Dict, List, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.formats.file_names import parse_name
from t2t_guard.auditor.results.report import SplitLoss
from t2t_guard.auditor.results.tally import FileScan, Group
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural

_NEXT = "Audit without --repair_dir to see why, or pass --force"


class Loss:
    """It starts with what is gone already: damage, files that hold no records, and what the manifest lists."""

    def __init__(
        self, split: str, scans: List[Tuple[Shard, FileScan]], listed: Dict[str, int], is_forced: bool, advice: str
    ) -> None:
        self._split, self._is_forced, self._lock = split, is_forced, threading.Lock()
        self._advice = advice
        found = {storage.basename(shard.path): scan for shard, scan in scans}
        counts = [scan.records for scan in found.values() if scan.records and not scan.damage]
        usual = sum(counts) // len(counts) if counts else 1
        expected = {name: scan.records or (usual if scan.damage else 0) for name, scan in found.items()}
        expected.update(
            {name: max(count, found[name].records if name in found else 0) for name, count in listed.items()}
        )
        self._records = sum(expected.values())
        self._records_lost = self._records - sum(scan.records - scan.corrupt_records for scan in found.values())
        self._bytes = self._bytes_lost = 0
        for shard, scan in scans:
            size = max(shard.size, scan.end)
            self._bytes += size
            self._bytes_lost += size if scan.is_foreign else size * scan.lost_bytes // max(1, scan.end)
        self._check("are damaged or missing", "")
        if not is_forced:
            _refuse_many_past_the_bound(split, scans)

    def add(self, records: int, size: int) -> None:
        with self._lock:
            self._records_lost += records
            self._bytes_lost += size
            self._check("would be left out, since they cannot be mended without a guess", self._advice)

    def summary(self) -> SplitLoss:
        return SplitLoss(self._split, self._records, self._records_lost, self._bytes, self._bytes_lost)

    def _check(self, fate: str, advice: str) -> None:
        for lost, total, unit in (
            (self._records_lost, self._records, "record"),
            (self._bytes_lost, self._bytes, "byte"),
        ):
            if 10 * lost > total and not self._is_forced:
                counted = f"at least {lost:,} of its {plural(total, unit)} {fate}"
                raise AuditError(f"a repair would lose over a tenth of {self._split}: {counted}. {advice}{_NEXT}")


def _refuse_many_past_the_bound(split: str, scans: List[Tuple[Shard, FileScan]]) -> None:
    """Mapping them to the unknown id would drop nothing, and be just as wrong."""
    stats = [one for _, scan in scans for one in scan.tally.features.values()]
    past = [one.evidence[Group.PAST_BOUND] for one in stats if Group.PAST_BOUND in one.evidence]
    if scans and scans[0][0].unit == "stream":  # It is one record, so its ids count.
        count, total, unit = sum(seen.ids for seen in past), sum(one.ids for one in stats), "id"
    else:
        too_large = sum(scan.tally.counts.get("id_too_large", 0) for _, scan in scans)
        count = min(too_large, sum(seen.records for seen in past))
        total, unit = sum(scan.records for _, scan in scans), "record"
    if 10 * count > total:
        counted = f"{count:,} of the {plural(total, unit)} of {split}"
        raise AuditError(f"{counted} reach past the bound, so the bound is probably wrong. {_NEXT}")


def losses_by_split(result: DatasetResult, is_forced: bool, advice: str) -> Dict[str, Loss]:
    dataset, manifest = result.plan.dataset, result.plan.manifest
    splits: Dict[str, List[Tuple[Shard, FileScan]]] = result.scans_by_split
    split_of = {storage.basename(shard.path): shard.name.split for shard in dataset.shards}
    listed: Dict[str, Dict[str, int]] = {}
    for name, count in {**dataset.folder.listed, **(manifest.shards if manifest else {})}.items():
        is_own = name in dataset.folder.lost or (manifest and name in manifest.shards)
        if name in split_of or (is_own and dataset.folder.is_whole and name not in dataset.folder.left_out):
            listed.setdefault(split_of.get(name) or parse_name(name, [dataset.name]).split, {})[name] = count
    return {
        split: Loss(dataset.folder.label + split, splits.get(split, []), listed.get(split, {}), is_forced, advice)
        for split in sorted({*splits, *listed})
    }
