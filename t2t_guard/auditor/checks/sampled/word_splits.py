"""Whether a vocabulary of subwords would split words as these ids do."""

from collections import Counter
from itertools import islice
from random import Random
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Set

from t2t_guard.auditor.checks.sampled.sample import GAP, Ids, Sample, SampledRecord, labelled_by
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab.round_trip import RoundTrip, Word

MIN_WORDS = 10
_MAX_WORDS = 2000
_MIN_CHANGED = 3
# Good data has odd words where texts were cut or joined. Foreign ids have about as many as shuffled ones.
_SHARE_OF_SHUFFLED = 0.25
_NEARLY_SHUFFLED = 0.7
_ALWAYS_ENOUGH = 0.05
_ENOUGH_WITHOUT_JOINS = 0.005
_MASKS_PER_RANDOM_TOKEN = 8  # As BERT masks its input.
_SAMPLED_SHARE = 0.1
_SHORTEST_CUT = 8
_SHIFTED_IDS = 100
_TOO_MANY_FOR_CHANCE = 12
_NEAR_SHIFTS = (1, 2, 3, 4, -1, -2)


class Text(NamedTuple):
    record: SampledRecord
    ids: Ids


class Splits(NamedTuple):
    words: int  # The distinct ones, of several pieces.
    changed: Dict[Word, Text]  # Those that the tokenizer splits in another way, each with its first text.
    is_foreign: bool = False
    is_sampled: bool = False  # Words are split at random, as by BPE dropout.


def texts_of(sample: Sample, feature: Feature) -> List[Text]:
    """With GAP for padding, for masked tokens, and between a prompt and its answer, which may be encoded apart."""
    labels = [other for other in sample.features if other.role == roles.LABEL and labelled_by(sample, other) is feature]
    texts, positions = [], loss.masked_positions(sample.schema) or ""
    for record, _ in sample.rows(feature):
        ids = list(sample.unmasked(record, feature))
        stop = len(ids)
        while stop > 1 and ids[stop - 2] == ids[-1]:  # Padding that nothing declares may be an ordinary token.
            stop -= 1
        if stop < len(ids) or ids[-1] == 0:
            del ids[stop - 1 :]
        values = record.features.get(labels[0].name, ()) if labels else ()
        for place in range(1, min(len(ids), len(values))):
            if values[place - 1] == IGNORE_INDEX and values[place] == ids[place]:
                ids[place] = GAP
        for place in _replaced(record, feature, values, positions):
            if 0 <= place < len(ids):
                ids[place] = GAP
        texts.append(Text(record, ids))
    return texts


def _replaced(record: SampledRecord, feature: Feature, labels: Ids, positions: str) -> Ids:
    """Where a masked LM's input is not the text: at the few places that it must predict."""
    ids = record.features[feature.name]
    differing = [place for place, (label, id_) in enumerate(zip(labels, ids)) if label not in (IGNORE_INDEX, id_)]
    return record.features.get(positions) or (differing if 4 * len(differing) < len(ids) else ())


def compare_splits(texts: List[Text], round_trip: RoundTrip, masks: List[int]) -> Splits:
    first_text: Dict[Word, Text] = {}
    mask_count = 0
    for text in Random(0).sample(texts, len(texts)):  # So that the limit leaves no shard out.
        for word in round_trip.words(text.ids):
            first_text.setdefault(word, text)
        mask_count += sum(map(text.ids.count, masks))
        if len(first_text) >= _MAX_WORDS:
            break
    changed = {word: text for word, text in first_text.items() if round_trip.again(word) != word}
    splits = Splits(len(first_text), changed)
    unexplained = len(changed) - mask_count / _MASKS_PER_RANDOM_TOKEN
    if unexplained < _MIN_CHANGED:
        return splits
    # Only sampling spells one text in several ways. Broken bytes all decode alike.
    spellings = Counter(text for text in map(round_trip.text, first_text) if "\ufffd" not in text)
    respelled = sum(spellings[round_trip.text(word)] > 1 for word in changed)
    if round_trip.can_be_sampled and respelled > max(_MIN_CHANGED, _SAMPLED_SHARE * len(changed)):
        return splits._replace(is_sampled=True)
    if _meet_at_one_place(dict(islice(changed.items(), 30)), round_trip):
        return splits
    changed_share = unexplained / len(first_text)
    if round_trip.ignores_joins:
        return splits._replace(is_foreign=changed_share >= _ENOUGH_WITHOUT_JOINS)
    # Each record may be a pair of texts, with one odd word where they meet.
    second_in_a_text = len(changed) - len({id(text) for text in changed.values()})
    may_be_pairs = round_trip.merges_at_joins and second_in_a_text < max(_MIN_CHANGED, len(changed) / 12)
    if changed_share >= _ALWAYS_ENOUGH and not may_be_pairs:
        return splits._replace(is_foreign=True)
    enough = (_NEARLY_SHUFFLED if may_be_pairs else _SHARE_OF_SHUFFLED) * _when_shuffled(texts, round_trip)
    return splits._replace(is_foreign=changed_share >= enough)


def _meet_at_one_place(changed: Dict[Word, Text], round_trip: RoundTrip) -> bool:
    """Whether the odd words all span one position, as when a text was cut to a fixed length and another added."""
    places: Counter[int] = Counter()
    for word, text in changed.items():
        pieces = round_trip.pieces(text.ids)
        start = next(start for start in range(len(pieces)) if pieces[start : start + len(word)] == word)
        places.update(range(start + 1, start + len(word)))
    place, count = places.most_common(1)[0]
    return place >= _SHORTEST_CUT and 10 * count >= 9 * len(changed)


def _when_shuffled(texts: List[Text], round_trip: RoundTrip) -> float:
    """The share of words that change, if the same ids stand in a random order."""
    ids = [id_ for text in texts for id_ in text.ids if id_ >= 0]
    words = list(dict.fromkeys(round_trip.words(Random(0).choices(ids, k=8 * _MAX_WORDS))))[:_MAX_WORDS]
    return sum(round_trip.again(word) != word for word in words) / max(len(words), 1)


def foreign_shard(texts: List[Text], round_trip: RoundTrip, splits: Splits, masks: List[int]) -> Optional[Splits]:
    """One shard or split may be another tokenizer's, and too small a part to show in the whole."""
    files = Counter(text.record.shard for text in splits.changed.values())
    file, count = files.most_common(1)[0] if files else (0, 0)
    own = [text for text in texts if text.record.shard == file]
    if count < 2 * _MIN_CHANGED or 2 * count < len(splits.changed) or 2 * len(own) > len(texts):
        return None
    in_file = compare_splits(own, round_trip, masks)
    return in_file if in_file.is_foreign else None


def shift_that_fits(texts: List[Text], round_trip: RoundTrip, keep: FrozenSet[int], guess: int) -> Optional[int]:
    """The number which, taken from every id, leaves words that the tokenizer could have written."""
    for shift in filter(None, dict.fromkeys([guess, *_NEAR_SHIFTS])):
        moved = []
        words: Set[Word] = set()
        for record, ids in texts[:: 1 + len(texts) // 100]:
            text = Text(record, [GAP if id_ < 0 or id_ in keep else id_ - shift for id_ in ids[:_SHIFTED_IDS]])
            new = set(round_trip.words(text.ids)) - words
            if any(round_trip.again(word) != word for word in new):
                break
            moved.append(text)
            words |= new
        else:
            if len(words) >= MIN_WORDS and len(words) * _when_shuffled(moved, round_trip) >= _TOO_MANY_FOR_CHANCE:
                return shift
    return None
