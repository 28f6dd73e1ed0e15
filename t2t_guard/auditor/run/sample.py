"""A sample of a scanned dataset. It depends only on the data, not on the workers or the runner."""

from contextlib import suppress
from typing import List

from t2t_guard.auditor.checks.sampled import SampledRecord
from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.run.tasks import DatasetResult

_PLACES, _FEWEST_RECORDS = 16, 64


def draw_sample(result: DatasetResult, records: int = 320, ids: int = 60_000) -> List[SampledRecord]:
    """About that many records, or fewer if they would hold more ids in one feature. Bad records are among them.

    A record's `shard` is its index in `result.scans`.
    """
    scans = [(label, shard, scan) for label, (shard, scan) in enumerate(result.scans) if scan.records]
    lengths = [
        stats.ids // stats.records
        for n, stats in result.features.items()
        if n in result.plan.schema.ids and stats.records
    ]
    wanted = max(_FEWEST_RECORDS, min(records, ids // max([1, *lengths])))
    is_small = result.records <= wanted and result.plan.unit != "stream"
    if len(scans) > _PLACES and not is_small:
        scans = [scans[len(scans) * i // _PLACES] for i in range(_PLACES)]
    places = 1 if is_small else _PLACES // max(1, len(scans))
    sample = []
    for label, shard, scan in scans:
        count = scan.records if is_small else wanted // (places * len(scans))
        with suppress(OSError):  # As when only a cluster's workers can read the data. The sample is then smaller.
            for number, features in FORMATS[shard.format].sample(shard, scan, places, count):
                is_cut = max(map(len, features.values()), default=0) >= MAX_SAMPLED_VALUES
                sample.append(SampledRecord(features, label, number, is_cut))
    return sample
