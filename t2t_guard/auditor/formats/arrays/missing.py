"""Finds `.npy` shards that lack an array which the others have, where they are not read as one dataset."""

import re
from collections import defaultdict
from typing import Dict, Iterable, Iterator, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.results.files import Unchecked
from t2t_guard.schema import hints


def lacking_arrays(shards: Iterable[Shard]) -> Iterator[Unchecked]:
    """Such as `s1/input_ids.npy`, if `s0/` has `labels.npy` too; or `input_ids/01.npy` without `labels/01.npy`."""
    # The shard of each feature, for each path without the feature, for each such path without its numbers.
    families: Dict[str, Dict[str, Dict[str, Shard]]] = defaultdict(lambda: defaultdict(dict))
    for shard in (shard for shard in shards if shard.format == "npy"):
        for feature, rest in map(_split_off_feature, (shard.path, *shard.sidecars)):
            if feature:
                families[re.sub("[0-9]+", "0", rest)][rest][feature] = shard
    for family in families.values():
        examples = {feature: shard for present in family.values() for feature, shard in present.items()}
        for present in family.values():
            shard = next(iter(present.values()))
            lacking = [name for name in examples if name not in present and _dataset(examples[name]) != _dataset(shard)]
            if lacking:
                reason = f"has no {lacking[0]}, unlike {examples[lacking[0]].path}. Restore them, or audit it apart"
                yield Unchecked(file=shard.path, reason=reason)


def _split_off_feature(path: str) -> Tuple[Optional[str], str]:
    folder, name = storage.dirname(path), storage.basename(path)
    feature, rest = hints.feature_within(name)
    if feature:
        return feature, f"{folder}/{rest}"
    feature, rest = hints.feature_within(storage.basename(folder))
    return None if rest else feature, f"{storage.dirname(folder)}/{name}"


def _dataset(shard: Shard) -> Tuple[str, str, str]:
    """Within one split of a dataset, the verdict reports a missing feature."""
    return storage.dirname(shard.path), shard.name.dataset, shard.name.split
