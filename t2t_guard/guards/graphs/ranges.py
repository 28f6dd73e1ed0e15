"""Checks ids against a count of nodes or edges, in any graph library."""

from typing import Any, Iterator, Mapping, Sequence, Tuple

from t2t_guard.errors import BadIdError
from t2t_guard.guards.advice import likely_cause
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.rules import PREFIX, describe_range, describe_value


def check_range(ids: Any, count: int, name: str, source: str, noun: str, if_negative: str) -> None:
    """`source` says where the count came from, and `if_negative` is the advice for a negative id."""
    bad = first_bad_id(ids, name, count)
    if bad is None:
        return
    renumber = f"Ids count from 0 in each graph and each {noun} type. Map yours to this graph's."
    advice = likely_cause(ids, count) or (if_negative if bad.value < 0 else renumber)
    raise BadIdError(f"{PREFIX}{describe_value(name, *bad)} {describe_range(count, source=source)}.\n{advice}")


def seeds_by_type(seeds: Any, types: Sequence, noun: str, short_names: Sequence = ()) -> Iterator[Tuple[Any, Any, str]]:
    """Each type, its ids, and their name in messages. A graph without `types` has the one type None."""
    if not isinstance(seeds, Mapping):
        if len(types) > 1:
            raise ValueError(f"{PREFIX}the graph has the {noun} types {types}, so seeds must be a dict by type.")
        yield next(iter(types), None), seeds, "seeds"
        return
    for kind, ids in seeds.items():
        if kind not in types and kind not in short_names:
            raise ValueError(f"{PREFIX}the graph has no {noun} type {kind!r}. It has {types or 'no types'}.")
        yield kind, ids, f"seeds[{kind!r}]"
