"""Picks the shards whose few sampled records are unlike the others'. Each then gets a sample of its own."""

from collections import Counter, defaultdict
from itertools import chain
from typing import Dict, Iterator, List, Sequence

from t2t_guard.auditor.checks.sampled.endings import Endings
from t2t_guard.auditor.checks.sampled.lessons import Learning
from t2t_guard.auditor.checks.sampled.marks import Marked, by_shard
from t2t_guard.auditor.checks.sampled.sample import Sample
from t2t_guard.auditor.checks.sampled.vocabulary_fit import Fit

KINDS_OF_A_SHARD = ("vocab_mismatch", "unknown_flood", "missing_eos", "masked_eos")
_COMMON_IDS, _IDS_OF_A_SHARD, _FEWEST_IDS = 50, 400, 20


def odd_shards(sample: Sample, learning: Learning, endings: Sequence[Endings], fits: Dict[str, Fit]) -> List[int]:
    """The likeliest first."""
    if len({record.shard for record in sample.records}) < 2:
        return []
    by_words = (shard for fit in fits.values() for shard in fit.odd_shards)
    by_ids = (shard for name in fits for shard in _with_other_ids(sample, name, learning.rows[name]))
    return list(dict.fromkeys(chain(chain.from_iterable(map(_without_endings, endings)), by_words, by_ids)))


def _without_endings(endings: Endings) -> List[int]:
    shards, longest = by_shard(endings.rows), max(row.length for row in endings.rows)
    lacking = [shard for shard, rows in shards.items() if not any(map(endings.is_learned_in, rows))]
    if len(lacking) == len(shards):
        return []
    return [shard for shard in lacking if any(row.length < longest for row in shards[shard])]


def _with_other_ids(sample: Sample, name: str, rows: Sequence[Marked]) -> Iterator[int]:
    """They lack the ids that most shards have, or hold far more unknown ones."""
    ids: Dict[int, List[int]] = defaultdict(list)
    for row in rows:
        own = ids[row.record.shard]
        own += row.ids[row.start : min(row.stop, row.start + _IDS_OF_A_SHARD - len(own))]
    ids = {shard: own for shard, own in ids.items() if len(own) >= _FEWEST_IDS}
    unknown = sample.special[name].unknown if name in sample.special else None
    flooded = [shard for shard, own in ids.items() if unknown is not None and 10 * own.count(unknown) >= len(own)]
    yield from flooded if len(flooded) < len(ids) else ()
    common = {id_ for id_, _ in Counter(chain.from_iterable(map(set, ids.values()))).most_common(_COMMON_IDS)}
    shares = {shard: sum(map(common.__contains__, own)) / len(own) for shard, own in ids.items()}
    usual = sorted(shares.values())[len(shares) // 2] if shares else 0
    yield from sorted((shard for shard, share in shares.items() if 3 * share < usual), key=shares.__getitem__)
