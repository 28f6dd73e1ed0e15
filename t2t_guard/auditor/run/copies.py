"""The reading that finds copies, apart from the search of training that goes on inside its scans.

Copies of a shard have equal totals, so only shards with equal totals are read again.
"""

import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.formats.base import OnRead, Shard
from t2t_guard.auditor.formats.finder import Enough, Finder, Found, make_sieve
from t2t_guard.auditor.plan.copies import family_of, search_in
from t2t_guard.auditor.plan.planner import DatasetPlan
from t2t_guard.auditor.plan.scan_rules import Stats
from t2t_guard.auditor.results.spec import NO_BOUND, Purpose, ScanRule, ScanSpec, Search
from t2t_guard.auditor.results.tally import FileScan

if TYPE_CHECKING:
    from t2t_guard.auditor.run.tasks import DatasetResult

_FEW_IDS = 2**15
Sieves = Mapping[Tuple[str, ...], bytes]  # By the features that are compared.
Searched = Mapping[Purpose, Mapping[str, Optional[Found]]]  # By a shard's path. None if it could not be read.


class Suspect(NamedTuple):
    dataset: int
    shard: Shard
    scan: FileScan
    search: Search  # The one that it needs next, or had last.
    found: Optional[Found] = None


def read_for(search: Search, shard: Shard, on_read: OnRead) -> Found:
    format_, finder = FORMATS[shard.format], Finder(search)
    if search.purpose is Purpose.FIRST_RECORD:
        first = next((record for _, record in format_.sample(shard, None, 1, 1)), {})
        glances = [ids[:: 1 + len(ids) // 64] for ids in (first.get(name, []) for name in search.features)]
        return Found(search, sums=(zlib.crc32(repr(glances).encode()), 0))
    rules = tuple(ScanRule(name, NO_BOUND, role=None) for name in search.features)
    with suppress(Enough):
        format_.scan(shard, None, ScanSpec(rules, 0, finder=finder), on_read)
    return finder.found()


def sieves_of(held_out: Iterable[Optional[Found]]) -> Sieves:
    by_features: Dict[Tuple[str, ...], List[bytes]] = defaultdict(list)
    for found in filter(None, held_out):
        by_features[found.search.features].extend(found.fingerprints)
    return {features: make_sieve(pieces) for features, pieces in by_features.items() if pieces}


def totals_of(plan: DatasetPlan, features: Stats, scans: Iterable[Tuple[Shard, FileScan]]) -> Iterator[Optional[int]]:
    """A hash for each shard that may be a copy. Only those with equal ones need be read again."""
    search = search_in(plan, features, Purpose.WHOLE_SHARD)
    names, families = search.features if search else (), {}
    for shard, scan in scans if names else ():
        if shard.name.split not in families:
            families[shard.name.split] = family_of(plan, shard)
        family, stats = families[shard.name.split], scan.tally.features
        is_whole = family and scan.records and not (scan.damage or scan.unread or shard.name.leftover)
        yield hash((family, scan.records, *[(n, stats[n][:6]) for n in names if n in stats])) if is_whole else None


def suspects_in(results: Sequence["DatasetResult"]) -> List[List[Suspect]]:
    """Groups of shards that nothing has told apart. If they have `found`, they are copies of each other."""
    counts = Counter(chain.from_iterable(result.totals for result in results))
    by_totals = defaultdict(list)
    for index, result in enumerate(results):
        search = search_in(result.plan, result.features, Purpose.WHOLE_SHARD)
        for totals, pair in zip(result.totals, result.scans):
            if search and totals is not None and counts[totals] > 1:
                by_totals[totals].append(Suspect(index, *pair, search))
    groups = list(by_totals.values())
    for purpose in (Purpose.FIRST_RECORD, Purpose.WHOLE_SHARD):
        searched = {path: found for one in results for path, found in one.searched.get(purpose, {}).items()}
        groups = [alike for group in groups for alike in _told_apart(group, purpose, searched)]
    return groups


def _told_apart(
    group: List[Suspect], purpose: Purpose, searched: Mapping[str, Optional[Found]]
) -> Iterator[List[Suspect]]:
    if group[0].search.purpose is Purpose.FIRST_RECORD or (purpose is Purpose.FIRST_RECORD and _is_telling(group[0])):
        yield group
    elif all(one.shard.path not in searched for one in group):
        yield [one._replace(search=one.search._replace(purpose=purpose), found=None) for one in group]
    else:
        by_sums = defaultdict(list)
        for one, found in ((one, searched.get(one.shard.path)) for one in group):
            by_sums[found.sums if found else one.shard.path].append(one._replace(found=found))
        yield from (alike for alike in by_sums.values() if len(alike) > 1)


def _is_telling(suspect: Suspect) -> bool:
    """Where all records have one length, good shards have equal totals too. Their first records then decide."""
    stats = [stats for name, stats in suspect.scan.tally.features.items() if name in suspect.search.features]
    return any(one.min_length < one.max_length for one in stats) or sum(one.ids for one in stats) <= _FEW_IDS
