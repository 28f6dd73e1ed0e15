"""Whether a vocabulary of subwords would split words as these ids do."""

from collections import Counter
from itertools import islice
from math import sqrt
from random import Random
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Sequence, Set

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.lessons import Lesson
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy
from t2t_guard.auditor.checks.sampled.sample import GAP, Ids, SampledRecord
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.vocab.merging import Word
from t2t_guard.vocab.round_trip import RoundTrip

MIN_WORDS = 10
_MAX_WORDS, _WORDS_OF_A_SHARD = 2000, 30
_MIN_CHANGED = 3
# Good data has odd words where texts were cut or joined. Foreign ids have about as many as shuffled ones.
_SHARE_OF_SHUFFLED = 0.25
_SHARE_FOR_BYTE_LEVEL = 0.4  # What distilgpt2 samples has a quarter in English prose, and up to 0.6 in code.
_NEARLY_SHUFFLED = 0.7
_STRONGLY_CHANGED, _STRONG_SHARE_OF_SHUFFLED = 10, 0.5
# Another tokenizer spells a common phrase with the same ids each time. A model that samples slips anew each time.
_FEWEST_RECURRING, _RECURRING_SHARE = 3, 0.02
_ALWAYS_ENOUGH = 0.05
_ENOUGH_WITHOUT_JOINS = 0.005
_MASKS_PER_RANDOM_TOKEN = 8  # As BERT masks its input.
_SAMPLED_SHARE = 0.03  # Of the changed words. Sampled Chinese has 8% and more, and foreign ids next to none.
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
    odd_shards: Sequence[int] = ()
    is_foreign: bool = False
    is_strong: bool = False  # Nothing else explains so many.
    excuse: Optional[str] = None  # What explains the odd words, as a clause.


def texts_of(rows: Sequence[Marked], lesson: Optional[Lesson]) -> List[Text]:
    """With GAP for padding, for masked tokens, and between a prompt and its answer, which may be encoded apart."""
    texts = []
    for row in rows:
        ids, stop = list(row.ids), len(row.ids)
        for start, end in row.spans_of(PADDING) if row.shown_by is ShownBy.MASK else ():
            ids[start:end] = [GAP] * (end - start)
            stop = start + 1 if end == len(ids) else stop
        while stop > 1 and ids[stop - 2] == ids[-1]:  # Padding that nothing declares may be an ordinary token.
            stop -= 1
        if stop < len(ids) or ids[-1] == 0:
            del ids[stop - 1 :]
        for place in _seams(row, lesson) if lesson else ():
            if place < len(ids):
                ids[place] = GAP
        texts.append(Text(row.record, ids))
    return texts


def _seams(row: Marked, lesson: Lesson) -> List[int]:
    """Where an answer starts, or where a masked LM's input is not the text."""
    spans = row.spans_of(LEARNED)
    if lesson.task == tasks.CAUSAL_LM:
        return [start for start, _ in spans if start > row.start]
    if lesson.task != tasks.MASKED_LM and lesson.shift != 0:
        return []
    places = (place for span in spans for place in range(*span))
    return [place for place in places if not row.labels or row.labels[place] != row.ids[place]]


def compare_splits(texts: List[Text], round_trip: RoundTrip, masks: List[int]) -> Splits:
    first_text: Dict[Word, Text] = {}
    recurring: Set[Word] = set()
    mask_count, words_of = 0, Counter(dict.fromkeys((text.record.shard for text in texts), 0))
    most_words = max(_MAX_WORDS // len(words_of), _WORDS_OF_A_SHARD)
    for text in Random(0).sample(texts, len(texts)):
        if words_of[text.record.shard] < most_words:
            known = len(first_text)
            for word in round_trip.words(text.ids):
                first = first_text.setdefault(word, text)
                if first is not text and first.ids != text.ids:
                    recurring.add(word)
            words_of[text.record.shard] += len(first_text) - known
            mask_count += sum(map(text.ids.count, masks))
    changed = {word: text for word, text in first_text.items() if round_trip.again(word) != word}
    splits = Splits(len(first_text), changed, _odd_shards(changed, words_of))
    unexplained = len(changed) - mask_count / _MASKS_PER_RANDOM_TOKEN
    if unexplained < _MIN_CHANGED:
        return splits
    # Only sampling spells one text in several ways. Broken bytes all decode alike.
    spellings = Counter(text for text in map(round_trip.text, first_text) if "\ufffd" not in text)
    respelled = sum(spellings[round_trip.text(word)] > 1 for word in changed)
    if round_trip.can_be_sampled and respelled > max(_MIN_CHANGED, _SAMPLED_SHARE * len(changed)):
        return splits._replace(excuse="its words are split at random. Unless you use subword sampling or BPE dropout")
    if _meet_at_one_place(dict(islice(changed.items(), 30)), round_trip):
        return splits
    changed_share = unexplained / len(first_text)
    of_shuffled = changed_share / max(_when_shuffled(texts, round_trip), 1e-9)
    # Each record may be a pair of texts, with one odd word where they meet.
    second_in_a_text = len(changed) - len({id(text) for text in changed.values()})
    may_be_pairs = second_in_a_text < max(_MIN_CHANGED, len(changed) / 12)
    if round_trip.ignores_joins:
        are_joins = of_shuffled < _NEARLY_SHUFFLED and _are_joins(changed, texts, round_trip)
        is_foreign = changed_share >= _ENOUGH_WITHOUT_JOINS and not are_joins
    elif round_trip.merges_at_joins and may_be_pairs:
        is_foreign = of_shuffled >= _NEARLY_SHUFFLED
    else:
        enough = _SHARE_FOR_BYTE_LEVEL if round_trip.merges_at_joins else _SHARE_OF_SHUFFLED
        is_foreign = changed_share >= _ALWAYS_ENOUGH or of_shuffled >= enough
    recur, are_many = len(recurring & changed.keys()), is_foreign and unexplained >= _STRONGLY_CHANGED
    if round_trip.merges_at_joins and are_many and not recur and of_shuffled < _NEARLY_SHUFFLED:
        return splits._replace(excuse="some words are split oddly, but none twice. Unless a model sampled these ids")
    is_as_chance = of_shuffled * (1 - 2 / sqrt(unexplained)) >= _NEARLY_SHUFFLED  # Even two standard errors lower.
    is_habit = of_shuffled >= _STRONG_SHARE_OF_SHUFFLED and recur >= max(
        _FEWEST_RECURRING, _RECURRING_SHARE * len(changed)
    )
    is_strong = are_many and (is_as_chance or is_habit)
    return splits._replace(is_foreign=is_foreign, is_strong=is_strong)


def _odd_shards(changed: Dict[Word, Text], words_of: "Counter[int]") -> List[int]:
    """Those in which words change several times as often as in most."""
    counts = Counter(text.record.shard for text in changed.values())
    usual = sorted(counts[shard] / max(words, 1) for shard, words in words_of.items())[(len(words_of) - 1) // 2]
    return [shard for shard, count in counts.most_common() if count >= 2 and count > 4 * usual * words_of[shard]]


def _are_joins(changed: Dict[Word, Text], texts: List[Text], round_trip: RoundTrip) -> bool:
    """Whether many odd words are the start of one that was cut, and then a word with which texts begin."""
    openings = [round_trip.pieces(text.ids[:_SHORTEST_CUT]) for text in texts]
    openings = [pieces for pieces in openings if "".join(pieces)[:1].isalnum()]
    firsts = {pieces[:stop] for pieces in openings for stop in range(1, len(pieces))}
    joined = [word for word in changed if any(word[cut:] in firsts for cut in range(1, len(word)))]
    return 4 * len(joined) >= len(changed)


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
