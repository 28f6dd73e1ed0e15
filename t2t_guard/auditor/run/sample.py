"""A sample of a scanned dataset. It depends only on the data, not on the workers or the runner."""

from contextlib import suppress
from typing import List, Sequence

from t2t_guard.auditor.checks.sampled import SampledRecord
from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.run.tasks import DatasetResult

MOST_SHARDS = 128
_PLACES = 16
_BLOB_BYTES = 4096
_WINDOW = 512  # About the ids that a stream gives as one record.


def draw_sample(result: DatasetResult, records: int = 320, ids: int = 64_000) -> List[SampledRecord]:
    """About that many records, or fewer if they would hold more ids in one feature. Bad records are among them.

    Every shard gives a few, up to MOST_SHARDS. A record's `shard` is its index in `result.scans`.
    """
    labels = [label for label, (_, scan) in enumerate(result.scans) if scan.records]
    most = max(_PLACES, min(MOST_SHARDS, records // 2))
    if len(labels) > most and result.records > records:
        labels = [labels[len(labels) * i // most] for i in range(most)]
    return draw_from(result, labels, records, ids)


def draw_from(result: DatasetResult, labels: Sequence[int], records: int, ids: int) -> List[SampledRecord]:
    of_ids = (stats for name, stats in result.features.items() if name in result.plan.schema.ids and stats.records)
    is_stream = result.plan.unit == "stream"
    length = _WINDOW if is_stream else max([1, *(stats.ids // stats.records for stats in of_ids)])
    wanted = max(min(records, ids // min(length, 1000)), 1)
    is_small = sum(result.scans[label][1].records for label in labels) <= wanted and not is_stream
    places = 1 if is_small else max(1, min(_PLACES, wanted // 4) // max(1, len(labels)))
    fewest = min(max(2 * ids // MOST_SHARDS // length, 1), 4)
    sample = []
    blobs = {name for name, stats in result.features.items() if stats.bytes_records}
    for label in labels:
        shard, scan = result.scans[label]
        count = scan.records if is_small else max(wanted // (places * len(labels)), fewest)
        with suppress(OSError):  # The sample is then smaller. With none at all, the verdict is incomplete.
            for number, features in FORMATS[shard.format].sample(shard, scan, places, count):
                is_cut = max(map(len, features.values()), default=0) >= MAX_SAMPLED_VALUES
                for name in blobs.intersection(features):  # Each may be a whole video.
                    features[name] = [one[:_BLOB_BYTES] if isinstance(one, bytes) else one for one in features[name]]
                sample.append(SampledRecord(features, label, number, is_cut))
    return sample
