"""A sample of a dataset's records, what is known about its features, and the symptoms that checks find in it."""

from typing import List, Mapping, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.formatting import share
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature, Source
from t2t_guard.schema.resolve import Schema
from t2t_guard.schema.seen import Seen
from t2t_guard.vocab import SpecialIds, Vocabulary

Ids = Sequence[int]
GAP = -1  # In place of an id that is padding, or otherwise no part of the text.
_MIN_TEXT_LENGTH = 3
_PROBED = 64
_MAX_TAGS = 100


class SampledRecord(NamedTuple):
    features: Mapping[str, Ids]
    shard: int = 0  # Only a label, which the records of one shard share.
    number: int = 0
    is_cut: bool = False  # Only its start is here.


class Sample(NamedTuple):
    records: Sequence[SampledRecord]
    schema: Schema
    seen: Mapping[str, Seen]  # Each feature, in the whole dataset.
    vocabularies: Mapping[str, Vocabulary] = {}  # By feature.
    special: Mapping[str, SpecialIds] = {}  # By feature, where they are stated.
    masks: Mapping[str, str] = {}  # By feature, the one that is 0 where it is padding.
    is_stream: bool = False  # The records are windows.
    is_t2t: bool = False
    is_test: bool = False  # All records are of a test split, which may lack its answers.
    is_collated: bool = False  # They are rows of the batches that a model is given, so nothing will change them.

    @property
    def stated_task(self) -> Optional[str]:
        origin = self.schema.task_origin
        return self.schema.task if origin and origin.source in (Source.FLAG, Source.MODEL) else None

    @property
    def features(self) -> List[Feature]:
        """Those that hold ids."""
        return [one for name, one in self.schema.ids.items() if name in self.seen and self.seen[name].ids]

    def pad_also_ends(self, name: str) -> bool:
        """Qwen pads with the token that ends documents, which is not its EOS."""
        vocabulary, pad = self.vocabularies.get(name), self.special.get(name, SpecialIds()).pad
        return vocabulary is not None and pad is not None and "end" in vocabulary.tokens.get(pad, "")

    def rows(self, feature: Feature) -> List[Tuple[SampledRecord, Ids]]:
        name = feature.name
        return [(record, record.features[name]) for record in self.records if record.features.get(name)]

    def unmasked(self, record: SampledRecord, feature: Feature) -> Ids:
        """The ids, with GAP where their mask is 0."""
        ids, mask = record.features[feature.name], record.features.get(self.masks.get(feature.name, ""), ())
        if len(mask) != len(ids) or all(mask):
            return ids
        return [id_ if counts else GAP for id_, counts in zip(ids, mask)]


class Symptom(NamedTuple):
    kind: str
    feature: str
    message: str
    record: Optional[SampledRecord] = None  # An example,
    position: Optional[int] = None  # where to look in it,
    also: Sequence[SampledRecord] = ()  # and a few more.
    shown: Optional[str] = None  # The feature to look at, if it is another.
    is_error: bool = False


def sampled_share(part: int, whole: int, noun: str) -> str:
    return share(part, whole).replace("record", f"sampled {noun}")


def mask_ids(vocabulary: Optional[Vocabulary], special: Optional[SpecialIds]) -> List[int]:
    return (
        [id_ for id_ in special.all if "mask" in vocabulary.tokens.get(id_, "").lower()]
        if vocabulary and special
        else []
    )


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


def _is_text(sample: Sample, feature: Feature) -> bool:
    rows = [ids for _, ids in sample.rows(feature)]
    if not loss.may_be_text(feature) or max(map(len, rows), default=0) < 2:
        return False
    if feature.role == roles.TOKEN:  # Unless it is a tag for each of another feature's tokens.
        other = labelled_by(sample, feature) if sample.seen[feature.name].high < _MAX_TAGS else None
        return other is None or sample.seen[other.name].high < roles.MOST_CLASSES
    if labelled_by(sample, feature):
        return False
    # A translation's labels are words in their order. Classes are few, or are listed in ascending order.
    vocabulary = sample.vocabularies.get(feature.name)
    size = vocabulary.size if vocabulary else roles.MOST_CLASSES * 2
    rows = rows[:: 1 + len(rows) // _PROBED]
    in_disorder = [ids for ids in rows if len(ids) >= _MIN_TEXT_LENGTH and list(ids) != sorted(ids)]
    return 2 * len(in_disorder) > len(rows) and sample.seen[feature.name].high >= min(roles.MOST_CLASSES, size // 2)


def labelled_by(sample: Sample, labels: Feature) -> Optional[Feature]:
    """The token feature of which `labels` gives a label for each id."""
    rows = sample.rows(labels)
    for feature in sorted(sample.features, key=lambda one: one.name != labels.partner):
        if feature.role == roles.TOKEN and feature is not labels and not loss.is_decoder_input(feature.name):
            beside = sum(len(record.features.get(feature.name, ())) == len(ids) for record, ids in rows)
            if 10 * beside > 9 * len(rows):
                return feature
    return None
