"""A look at a dataset's first records, so that its one scan usually has the right rules."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, Dict, FrozenSet, Iterator, List, NamedTuple, Sequence, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS, file_names
from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES, Shard
from t2t_guard.auditor.plan.discovery import Dataset
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.rules import IGNORE_INDEX, INT64_MAX
from t2t_guard.schema import hints, roles
from t2t_guard.schema.seen import Seen

PREVIEWED_RECORDS, _SPLITS, _MAX_FEATURES = 8, 3, 256
_LEAST_WORD = 5  # Special ids, and the values of masks, lie below it.
_NUMBERS_AS_TEXT = re.compile(r"[\s\[\],0-9-]{3,}")


class Preview(NamedTuple):
    features: Dict[str, FeatureStats]
    looks: Dict[str, Seen]  # Only what a scan cannot tell.
    usual_lengths: Dict[str, int]  # Where nearly all records have one length.
    padded: FrozenSet[str]  # Most records end in a run of one value, after others.


def previews_of(datasets: Sequence[Dataset]) -> List[Preview]:
    """On an object store, several are read at once."""
    by_path = {dataset.shards[0].path: dataset for dataset in datasets if dataset.shards}
    read = dict(zip(by_path, storage.for_each(lambda path: preview_of(by_path[path]), list(by_path))))
    found = (
        read[one.shards[0].path] if one.shards and by_path[one.shards[0].path] is one else None for one in datasets
    )
    return [preview if isinstance(preview, Preview) else preview_of(one) for one, preview in zip(datasets, found)]


def preview_of(dataset: Dataset) -> Preview:
    first_of_split: Dict[str, Shard] = {}
    for shard in dataset.shards:
        if shard.size:
            first_of_split.setdefault(shard.name.split, shard)
    rows: Dict[str, List[List[Any]]] = defaultdict(list)
    for split in sorted(first_of_split, key=lambda split: not file_names.is_training_split(split))[:_SPLITS]:
        shard = first_of_split[split]
        with suppress(OSError):  # The scan will report it.
            for _, features in FORMATS[shard.format].sample(shard, None, 1, PREVIEWED_RECORDS):
                for name in list(features)[:_MAX_FEATURES]:
                    rows[name].append(features[name])
    usual = {name: _usual_length(lists[:PREVIEWED_RECORDS]) for name, lists in rows.items()}
    resembled = dict(_resembled_tokens(rows))
    return Preview(
        features={name: _stats(lists) for name, lists in rows.items() if any(lists)},
        looks={name: _looks(lists)._replace(resembles=resembled.get(name)) for name, lists in rows.items()},
        usual_lengths={name: length for name, length in usual.items() if 1 < length < MAX_SAMPLED_VALUES},
        padded=frozenset(name for name, lists in rows.items() if 2 * sum(map(_ends_in_run, lists)) > len(lists)),
    )


def _looks(lists: List[List[Any]]) -> Seen:
    return Seen(
        is_one_value=all(len(values) == 1 for values in lists),
        is_real_valued=_is_real_valued(lists),
        is_ids_as_floats=_are_ids_as_floats(lists),
        is_text=_is_text(lists),
        holds_minus_one=any(-1 in values for values in lists),
        starts_alike=all(values[:1] == lists[0][:1] and values[1:].count(values[0]) for values in lists if values),
        pieces=min(map(_pieces, lists)),
    )


def _resembled_tokens(rows: Dict[str, List[List[Any]]]) -> Iterator[Tuple[str, str]]:
    """Texts from one tokenizer share their commonest words."""

    def words(name: str) -> Set[int]:
        return {value for values in rows[name] for value in values if type(value) is int and value >= _LEAST_WORD}

    lists = (name for name, values in rows.items() if max(map(len, values)) > 1)
    unknown = [name for name in lists if not (roles.role_of(name) or hints.is_annotation(name))]
    tokens = {name: words(name) for name in rows if unknown and roles.role_of(name) == roles.TOKEN}
    for name in unknown if tokens else ():
        own = words(name)
        token = max(tokens, key=lambda token: len(own & tokens[token]))
        if len(own & tokens[token]) >= max(4, len(own) // 10):
            yield name, token


def _pieces(values: List[Any]) -> int:
    """How many parts of one length it has, if its first value starts each and occurs nowhere else."""
    count = values.count(values[0]) if values else 1
    size, rest = divmod(len(values), count)
    return count if size > 2 and not rest and values[::size] == values[:1] * count else 1


def _stats(lists: List[List[Any]]) -> FeatureStats:
    firsts = [values[0] for values in lists if values]
    of_ids = [_integers(values) for values in lists if values and isinstance(values[0], int)]
    lengths, lows = list(map(len, of_ids)), list(map(min, of_ids))
    natural = [one for low, ids in zip(lows, of_ids) for one in (set(ids) if low < 0 else [low]) if one >= 0]
    return FeatureStats(
        records=len(of_ids),
        ids=sum(lengths),
        low=min(lows, default=INT64_MAX),
        high=max(map(max, of_ids), default=-INT64_MAX - 1),
        min_length=min(lengths, default=INT64_MAX),
        max_length=max(lengths, default=0),
        bytes_records=sum(isinstance(first, (bytes, str)) for first in firsts),
        float_records=sum(isinstance(first, float) for first in firsts),
        low_non_negative=min(natural, default=INT64_MAX),
        evidence={},
        signs={},
        histograms=None,
    )


def _integers(values: List[Any]) -> List[int]:
    with suppress(TypeError, OverflowError):  # A sum is the quickest look at every type.
        if type(sum(values)) is int:
            return values
    return [value for value in values if isinstance(value, int)]


def _ends_in_run(values: List[Any]) -> bool:
    return len(values) > 3 and values[0] != values[-1] == values[-2] == values[-3]


def _usual_length(lists: List[List[Any]]) -> int:
    length, count = Counter(map(len, lists)).most_common(1)[0]
    return length if count >= PREVIEWED_RECORDS - 2 else 0


def _is_real_valued(lists: List[List[Any]]) -> bool:
    floats = [values for values in lists if values and isinstance(values[0], float)]
    is_silence = bool(floats) and not any(map(any, floats))
    return is_silence or any(value and not value.is_integer() for values in floats for value in values)


def _are_ids_as_floats(lists: List[List[Any]]) -> bool:
    floats = [values for values in lists if len(values) >= 16 and isinstance(values[0], float)]
    return any(IGNORE_INDEX in values or max(values) > 1000 for values in floats) and not _is_real_valued(floats)


def _is_text(lists: List[List[Any]]) -> bool:
    """Ids written as bytes or as a string of numbers are not."""
    strings = [value[:200] for values in lists for value in values[:50] if isinstance(value, (bytes, str))]
    words = [value if isinstance(value, str) else value.decode("utf-8", "replace")[:190] for value in strings]
    joined = "".join("".join(words).split())
    is_readable = joined.isprintable() and joined.count("\ufffd") <= len(joined) // 50
    return bool(joined) and is_readable and not all(_NUMBERS_AS_TEXT.fullmatch(word) for word in words)
