"""A sample of a dataset's records, what is known about its features, and the signs that checks find in it."""

from typing import Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.formatting import share
from t2t_guard.schema import roles
from t2t_guard.vocab import SpecialIds, Vocabulary

Ids = Sequence[int]
GAP = -1  # In place of an id that is padding, or otherwise no part of the text.
_MIN_TEXT_LENGTH = 3
_MAX_TAGS = 100
_MAX_CLASSES = 1000


class Record(NamedTuple):
    features: Mapping[str, Ids]
    file: str = ""
    number: int = 0
    is_cut: bool = False  # Only its start is here.


class Feature(NamedTuple):
    name: str
    role: str = roles.TOKEN
    vocabulary: Optional[Vocabulary] = None
    special: Optional[SpecialIds] = None  # None where they are only assumed.
    mask: Optional[str] = None  # The feature that is 0 where this one is padding.
    # Of the whole dataset:
    high: Optional[int] = None
    max_length: Optional[int] = None


class Sample(NamedTuple):
    records: Sequence[Record]
    features: Sequence[Feature]
    is_stream: bool = False  # The records are windows.
    is_t2t: bool = False
    other_features: Sequence[str] = ()  # The names of those that hold no ids.
    is_test: bool = False  # All records are of a test split, which may lack its answers.

    def rows(self, feature: Feature) -> Iterator[Tuple[Record, Ids]]:
        return ((record, record.features[feature.name]) for record in self.records if record.features.get(feature.name))


class Sign(NamedTuple):
    kind: str
    feature: str
    message: str
    record: Optional[Record] = None  # An example,
    position: Optional[int] = None  # where to look in it,
    also: Sequence[Record] = ()  # and a few more.
    shown: Optional[str] = None  # The feature to look at, if it is another.


def sampled_share(part: int, whole: int, noun: str) -> str:
    return share(part, whole).replace("record", f"sampled {noun}")


def unmasked(record: Record, feature: Feature) -> Ids:
    """The ids, with GAP where their mask is 0."""
    ids, mask = record.features[feature.name], record.features.get(feature.mask or "", ())
    if len(mask) != len(ids) or all(mask):
        return ids
    return [id_ if counts else GAP for id_, counts in zip(ids, mask)]


def text_span(ids: Ids, padding: Sequence[Optional[int]]) -> Tuple[int, int]:
    """Where the ids start and stop, without the padding at either end."""
    start, stop = 0, len(ids)
    while start < stop and (ids[stop - 1] < 0 or ids[stop - 1] in padding):
        stop -= 1
    while start < stop and (ids[start] < 0 or ids[start] in padding):
        start += 1
    return start, stop


def text_features(sample: Sample) -> List[Feature]:
    """Those that hold running text, and not classes, a bag of masked tokens, or a copy of other ids."""
    return [feature for feature in sample.features if _is_text(sample, feature)]


def may_be_text(feature: Feature) -> bool:
    return (
        "masked" not in roles.words_of(feature.name)
        and feature.max_length != 1
        and feature.role in (roles.TOKEN, roles.LABEL)
    )


def _is_text(sample: Sample, feature: Feature) -> bool:
    rows = [ids for _, ids in sample.rows(feature)]
    if not may_be_text(feature) or max(map(len, rows), default=0) < 2:
        return False
    if feature.role == roles.TOKEN:  # Unless it is a tag for each of another feature's tokens.
        other = labelled_by(sample, feature) if max(map(max, rows)) < _MAX_TAGS else None
        return other is None or (other.high or 0) < _MAX_CLASSES
    if labelled_by(sample, feature):
        return False
    # A translation's labels are words in their order. Classes are few, or are listed in ascending order.
    size = feature.vocabulary.size if feature.vocabulary else _MAX_CLASSES * 2
    in_disorder = [ids for ids in rows if len(ids) >= _MIN_TEXT_LENGTH and list(ids) != sorted(ids)]
    return 2 * len(in_disorder) > len(rows) and max(map(max, rows)) >= min(_MAX_CLASSES, size // 2)


def labelled_by(sample: Sample, labels: Feature) -> Optional[Feature]:
    """The token feature of which `labels` gives a label for each id."""
    rows = list(sample.rows(labels))
    for feature in sample.features:
        if feature.role == roles.TOKEN and feature is not labels and "decoder" not in feature.name:
            beside = sum(len(record.features.get(feature.name, ())) == len(ids) for record, ids in rows)
            if 10 * beside > 9 * len(rows):
                return feature
    return None
