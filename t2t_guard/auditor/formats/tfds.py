"""The shards that TensorFlow Datasets lists in its `dataset_info.json`."""

import json
from contextlib import suppress
from typing import Dict

from t2t_guard import storage
from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES

INFO = "dataset_info.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def listed_shards(folder: str) -> Dict[str, int]:
    """The records of each, by name. Empty if the file is another program's."""
    shards: Dict[str, int] = {}
    with suppress(AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError):
        info = json.loads(storage.read_bytes(storage.join(folder, INFO), MAX_METADATA_BYTES))
        for split in info["splits"]:
            if split.get("filepathTemplate", _USUAL_TEMPLATE) == _USUAL_TEMPLATE:
                stem, counts = (
                    f"{info['name']}-{split['name']}.{info.get('fileFormat', 'tfrecord')}",
                    split["shardLengths"],
                )
                shards.update({f"{stem}-{n:05d}-of-{len(counts):05d}": int(count) for n, count in enumerate(counts)})
    return shards
