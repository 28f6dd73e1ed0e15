"""Loaders compare what they read with numbers stored beside the shards. This brings those up to date."""

import json
import os
import re
from collections import defaultdict
from typing import Any, Dict, Optional, Sequence, Set, Tuple

from t2t_guard.auditor.repair.destination import Rewritten
from t2t_guard.auditor.repair.neighbours import family_of

_CARD_HEAD = re.compile(rb"(\xef\xbb\xbf)?\s*---.*?\n---", re.S)
_CARD_COUNT = re.compile(
    rb"(?P<lead>name: *['\"]?(?P<split>[\w.-]+)[^\n]*\n(?:[^\n]*num_bytes[^\n]*\n)?\s*num_examples: *)(\d+)"
)
STORES_COUNTS = ("README.md", "dataset_info.json", "dataset_infos.json", "state.json")


def updated(name: str, content: bytes, rewritten: Sequence[Rewritten]) -> bytes:
    """`name` is its path in the copy, and ends in one of STORES_COUNTS."""
    folder, _, file = name.rpartition("/")
    below = [shard for shard in rewritten if not folder or shard.job.name.startswith(f"{folder}/")]
    if not any(shard.is_changed for shard in below):
        return content
    if file == "README.md":
        return _updated_card(content, _Totals(below))
    try:
        old, new = json.loads(content), json.loads(content)
        if file == "state.json" and "_fingerprint" in new:  # With the old one, `map` finds the old rows in its cache.
            new["_fingerprint"] = os.urandom(8).hex()
        for info in new.values() if file == "dataset_infos.json" else [new]:
            _update_splits(info, folder + "/" * bool(folder), below)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return content  # It is another program's.
    return content if new == old else json.dumps(new, indent=2).encode() + b"\n"


def _update_splits(info: Any, folder: str, shards: Sequence[Rewritten]) -> None:
    splits = info.get("splits") or []
    if isinstance(splits, dict):  # Hugging Face's.
        totals = _Totals(shards)
        for name, split in splits.items():
            split["num_examples"] = totals.now(name, split["num_examples"])
        return
    for split in splits:  # TensorFlow Datasets reads as many records from each shard as this says.
        start = f"{folder}{info['name']}-{split['name']}."
        own = sorted((shard.job.name, shard.records_out) for shard in shards if shard.job.name.startswith(start))
        if len(own) == len(split["shardLengths"]):
            split["shardLengths"] = [str(records) for _, records in own]


def _updated_card(content: bytes, totals: "_Totals") -> bytes:
    def recount(found: Any) -> bytes:
        return b"%s%d" % (found["lead"], totals.now(found["split"].decode(), int(found[3])))

    head = _CARD_HEAD.match(content)
    return _CARD_COUNT.sub(recount, head[0]) + content[head.end() :] if head else content


class _Totals:
    """A card gathers a split's files by a pattern. Here they are known by their number of records."""

    def __init__(self, shards: Sequence[Rewritten]) -> None:
        self._groups: Dict[Tuple[int, str], Tuple[int, int]] = defaultdict(lambda: (0, 0))
        for shard in shards:
            name = shard.job.name
            keys: Set[Tuple[int, str]] = {(0, family_of(name)), (1, name.rpartition("/")[0]), (3, "")}
            for key in keys | {(2, word) for word in re.findall("[a-z]+", name)}:
                before, after = self._groups[key]
                self._groups[key] = before + shard.records_in, after + shard.records_out

    def now(self, split: str, stated: int) -> int:
        fitting = [
            (split not in key[1], key, after) for key, (before, after) in self._groups.items() if before == stated
        ]
        best: Optional[Tuple[bool, Any, int]] = min(fitting, default=None)
        return best[2] if best else stated
