"""Signs of another vocabulary in which ids occur, and where. They need no encoder."""

import re
from collections import Counter
from itertools import islice
from typing import Iterator, List, NamedTuple, Optional

from t2t_guard.auditor.checks.sampled.sample import text_span
from t2t_guard.auditor.checks.sampled.word_splits import Text
from t2t_guard.vocab import SpecialIds, Vocabulary

_MAX_SHIFT = 128
_CEILINGS = (2**15, 2**16)
_COMMONEST = 200
_NOT_A_WORD = re.compile(r"\u2581?[<\[].+[>\]]_?")
_OWN_EOS = re.compile(r"(?i).*(eos|end|stop|eot|sep).*")


class Shift(NamedTuple):
    by: int
    evidence: str  # A clause.
    is_sure: bool = True  # Or else the first words may be unused, and the ids past the end strays.

    def __str__(self) -> str:
        return f"{abs(self.by)} too {'high' if self.by > 0 else 'low'}"


def find_shift(
    counts: "Counter[int]", texts: List[Text], high: int, special: SpecialIds, vocabulary: Vocabulary
) -> Optional[Shift]:
    """The first words never occur, and the highest id is as far past the end."""
    past_end = high + 1 - vocabulary.size
    if not 0 < past_end <= _MAX_SHIFT:
        return None
    beyond = f"the highest id is {past_end:,} past the end of {vocabulary.source}"
    eos, last = special.eos, _closing_id(counts, texts, special)
    if eos is not None and last is not None and not counts[eos] and past_end <= last - eos <= _MAX_SHIFT:
        return Shift(last - eos, f"records end with {last} where the EOS is {eos}, and {beyond}")
    first_words = [id_ for id_ in islice(_word_ids(vocabulary), 2 * _MAX_SHIFT) if id_ not in special.all]
    opening = [vocabulary.tokens[id_] for id_ in first_words[:8]]
    if opening == sorted(opening) and all(len(token) == 1 for token in opening):
        return None  # It starts with its alphabet, and good text may well lack a `!`.
    unused = next((place for place, id_ in enumerate(first_words) if counts[id_]), _MAX_SHIFT + 1)
    if not past_end <= unused <= _MAX_SHIFT:
        return None
    # How often the unused words would occur, if they were as common as the next ones.
    following = first_words[unused : unused + 16]
    expected = past_end * sum(counts[id_] for id_ in following) / len(following)
    if expected < (1 if unused <= past_end + 1 else 5):
        return None
    names = ", ".join(repr(vocabulary.tokens[id_][:20]) for id_ in first_words[: min(unused, 3)])
    by = unused if expected >= 5 * past_end else past_end
    return Shift(by, f"its first words ({names}) never occur, and {beyond}", not _are_strays(counts, vocabulary.size))


def _are_strays(counts: "Counter[int]", size: int) -> bool:
    """If the ids past the end were its last words, they should be about as common as the highest ids before them."""
    highest = sorted(id_ for id_ in counts if id_ < size)[-16:]
    past_end = sum(count for id_, count in counts.items() if id_ >= size)
    return sorted(counts[id_] for id_ in highest)[len(highest) // 2] >= 5 * (past_end + 1)


def ceiling(counts: "Counter[int]", high: int, vocabulary: Vocabulary) -> Optional[str]:
    """Ids that went through a 16-bit type crowd up to its limit, and stop there."""
    for limit in _CEILINGS:
        if 0.99 * limit <= high < limit <= 0.9 * vocabulary.size and sum(0.9 * limit <= id_ for id_ in counts) >= 10:
            return f"it has {vocabulary.size:,} ids, but these stop at {high:,}, as after a cast to 16 bits"
    return None


def commonest_are_absent(counts: "Counter[int]", vocabulary: Vocabulary) -> Optional[str]:
    """Its first tokens are spaces, punctuation and endings, some of which text in any language needs."""
    if not vocabulary.is_by_frequency or vocabulary.size < 10 * _COMMONEST:
        return None
    total = sum(count for id_, count in counts.items() if id_ >= 0)
    commonest = list(islice(_word_ids(vocabulary), _COMMONEST))
    # Another tokenizer's special ids may lie among them.
    if total < 500 or len(counts) < 50 or sum(id_ in counts for id_ in commonest) > 4:
        return None
    if any(counts[id_] for id_ in commonest[:50]):
        return None
    return f"its 50 commonest tokens never occur in {total:,} sampled ids"


def word_in_place_of_eos(
    counts: "Counter[int]", texts: List[Text], special: SpecialIds, vocabulary: Vocabulary
) -> Optional[str]:
    eos, last = special.eos, _closing_id(counts, texts, special)
    if eos is None or last is None or counts[eos]:
        return None
    token = vocabulary.decode([last]).strip()
    if not token.isalpha() or _OWN_EOS.fullmatch(token):
        return None
    return f"every record ends with {token!r:.40} ({last}), which occurs nowhere else, and none with its EOS ({eos})"


def _closing_id(counts: "Counter[int]", texts: List[Text], special: SpecialIds) -> Optional[int]:
    """The id that acts as an EOS: it ends every text, and occurs nowhere else."""
    ends = [text.ids[stop - 1] for text in texts for _, stop in [text_span(text.ids, [special.pad])] if stop > 1]
    return ends[0] if len(ends) >= 10 and len(set(ends)) == 1 and counts[ends[0]] == len(ends) else None


def _word_ids(vocabulary: Vocabulary) -> Iterator[int]:
    tokens, special = vocabulary.tokens, vocabulary.special.all if vocabulary.special else ()
    for id_ in range(min(vocabulary.size, len(tokens))):
        if id_ in tokens and id_ not in special and not _NOT_A_WORD.fullmatch(tokens[id_]):
            yield id_
