"""Whether a tokenizer would split a word as some ids do.

Ids of another tokenizer decode to pieces that happen to stand side by side, and encoding that text
again often gives other pieces. The unit is the word, so that joins and cuts between words do not count.
"""

import re
import weakref
from typing import Dict, FrozenSet, Iterable, Iterator, List, Optional, Sequence, Union

from t2t_guard.vocab import detokenize
from t2t_guard.vocab.encoders import CannotEncode, library_encoder
from t2t_guard.vocab.merging import Merger, Word, merger_of
from t2t_guard.vocab.vocabulary import Encoder, Vocabulary

_MAX_PIECES = 8  # Of a word. Chinese has no spaces, and its sentences would each count as one word.
_REPLACEMENT = "\ufffd"
_STARTS, _CONTINUES, _ENDS, _BREAKS = range(4)
# A tokenizer must get these back from its own ids, or its files do not say all about how it works.
_PROBE = (
    "Unaffordable housekeeping, they said, isn't overrated (see www.example.org/faq?id=31415).\n"
    "    def parse_args(self, kwargs=None):\n\treturn self._cache[0x1F] # 2024-12-31\n"
    "Geschwindigkeitsbegrenzungen überall; достопримечательности 语言模型 日本語のテキスト"
)
_SPACES = re.compile("(\u2581\u2581+|[\\s\u2581]*\\s[\\s\u2581]*|<0x0[9AD]>)")
_DIGIT_AND_COMMA = re.compile(r"[0-9],$")
_LETTERS_AND_OTHERS = re.compile(r"[^\W_][\W_]|[\W_][^\W_]")
_BYTE_LEVEL_SPACES = re.compile("[\u0120\u0109-\u010d]+")
_made: "weakref.WeakKeyDictionary[Vocabulary, Union[RoundTrip, CannotEncode, None]]" = weakref.WeakKeyDictionary()


def round_trip_of(vocabulary: Vocabulary) -> Optional["RoundTrip"]:
    """None for a vocabulary of whole words or of characters, in which any ids come back the same.

    Raises:
        CannotEncode: A library or a file is missing.
    """
    if vocabulary not in _made:
        try:
            _made[vocabulary] = _make(vocabulary)
        except CannotEncode as error:
            _made[vocabulary] = type(error)(str(error))  # Its traceback would keep the vocabulary alive.
    made = _made[vocabulary]
    if isinstance(made, CannotEncode):
        raise type(made)(str(made))
    return made


def _make(vocabulary: Vocabulary) -> Optional["RoundTrip"]:
    join = vocabulary.join
    if join is detokenize.join_subwords:
        return RoundTrip(vocabulary, None)
    if join in (" ".join, "".join, detokenize.join_bytes):
        return None
    if join not in _MARK_OF_JOINER:
        raise CannotEncode("the audit cannot split words as it does, so read the record")
    try:
        encode = library_encoder(vocabulary)
        merger = None if encode else merger_of(vocabulary)
        if merger:
            return RoundTrip(vocabulary, None, merger)
        if encode is None:
            raise CannotEncode(f"{vocabulary.source} does not say how to encode; pass its tokenizer's whole folder")
        round_trip = RoundTrip(vocabulary, encode)
        if not round_trip.gets_back(_PROBE):
            raise CannotEncode(f"{vocabulary.source} does not get its own ids back from their text")
    except CannotEncode:
        if join is not detokenize.join_wordpieces:
            raise
        return RoundTrip(vocabulary, None)
    return round_trip


_MARK_OF_JOINER: Dict[detokenize.Joiner, str] = {
    detokenize.join_wordpieces: "##",
    detokenize.join_byte_level: "\u0120",
    detokenize.join_pieces: "\u2581",
    detokenize.join_suffixed: "</w>",
}


class RoundTrip:
    """Without `encode` or `merger`, the longest piece is taken first, as by tensor2tensor and BERT."""

    def __init__(self, vocabulary: Vocabulary, encode: Optional[Encoder], merger: Optional[Merger] = None) -> None:
        self._tokens, self._join, self._encode, self._merger = vocabulary.tokens, vocabulary.join, encode, merger
        self._mark = _MARK_OF_JOINER.get(self._join, "_")
        self._not_text = vocabulary.special.all if vocabulary.special else frozenset()
        self._markers = self._not_text - {vocabulary.special and vocabulary.special.unknown}
        self._first_word_length = len(encode("a")) if encode else 0
        self._first_added = vocabulary.first_added
        self._pieces: FrozenSet[str] = frozenset(() if encode or merger else self._tokens.values())
        self._places: Dict[int, int] = {}
        # tensor2tensor ends every word with a mark, so whole texts cannot meet inside a word.
        self.ignores_joins = self._mark == "_"
        # Byte-level BPE marks only spaces, so two texts that were encoded apart can meet inside a word.
        self.merges_at_joins = self._mark == "\u0120"
        self.can_be_sampled = self._mark not in ("_", "##")

    def pieces(self, ids: Iterable[int]) -> Word:
        return tuple(self._tokens.get(id_, _REPLACEMENT) for id_ in ids)

    def text(self, word: Word) -> str:
        return self._join(list(word)).strip(" ")

    def words(self, ids: Iterable[int]) -> Iterator[Word]:
        """Those of several pieces. One whose start was cut off, by a window or a special id, is left out."""
        tokens, places, marks_ends = self._tokens, self._places, self._mark in ("_", "</w>")
        word: Optional[List[str]] = None
        for id_ in ids:
            place = places.get(id_)
            if place is None:
                place = places[id_] = self._place(id_)
            if word is not None and place in (_CONTINUES, _ENDS):
                word.append(tokens[id_])
            if place != _CONTINUES:
                if word and len(word) > 1:
                    yield tuple(word[:_MAX_PIECES])
                word = [tokens[id_]] if place == _STARTS else [] if place == _ENDS else None
            elif word is None and marks_ends and self._encode is None:  # Any tail of a longest-first split is one.
                word = [tokens[id_]]
        if word and len(word) > 1:
            yield tuple(word[:_MAX_PIECES])

    def _place(self, id_: int) -> int:
        token, mark = self._tokens.get(id_), self._mark
        if not token or id_ in self._not_text or id_ >= self._first_added:
            return _BREAKS
        if mark in ("_", "</w>"):
            return _ENDS if token.endswith(mark) else _CONTINUES
        if mark == "##":
            return _CONTINUES if token.startswith(mark) and token != mark else _STARTS
        if (_BYTE_LEVEL_SPACES if mark == "\u0120" else _SPACES).fullmatch(token):
            return _BREAKS
        return _STARTS if token.startswith(mark) else _CONTINUES

    def again(self, word: Word) -> Word:
        """The pieces into which the tokenizer splits that word's text: `word` itself, if it could have written it."""
        if self._merger:
            return self._merger.again(word)
        if self._encode is None:
            return self._as_subwords(word) if self._mark == "_" else self._longest_first(word)
        whole = word
        while word and len(word) > len(whole) - 3 and self.text(word).endswith(_REPLACEMENT):
            word = word[:-1]  # A cut through a character's bytes.
        if len(word) < 2:
            return whole
        # After another word, so that it does not matter whether the tokenizer puts a space before a text.
        ids = self._encode("a " + self.text(word))[self._first_word_length :]
        pieces = self.pieces(ids)
        # "999" may be "9", "99" or "99", "9": the scores are equal, and libraries differ.
        is_tie = sorted(pieces) == sorted(word)
        # Text may spell a special token. ALBERT's own code splits a comma from the digit before it.
        is_exempt = not self._markers.isdisjoint(ids) or any(map(_DIGIT_AND_COMMA.search, pieces + word))
        return whole if is_tie or is_exempt else pieces

    def gets_back(self, text: str) -> bool:
        ids: Sequence[int] = self._encode(text) if self._encode else ()
        words = set(self.words(ids))
        return 20 * sum(self.again(word) != word for word in words) <= len(words)

    def _as_subwords(self, word: Word) -> Word:
        """tensor2tensor never puts letters or digits in one word with other characters."""
        escaped = "".join(word).rstrip("_")
        border = None if "\\" in escaped or ";" in escaped else _LETTERS_AND_OTHERS.search(escaped)
        if border is None:
            return self._longest_first(word)
        cut = border.start() + 1
        return self._longest_first((escaped[:cut] + "_",)) + self._longest_first(("".join(word)[cut:],))

    def _longest_first(self, word: Word) -> Word:
        prefix = "##" if self._mark == "##" else ""
        rest = word[0] + "".join(piece[len(prefix) :] for piece in word[1:])
        pieces: List[str] = []
        while rest:
            start = prefix if pieces else ""
            size = next((size for size in range(len(rest), 0, -1) if start + rest[:size] in self._pieces), len(rest))
            pieces.append(start + rest[:size])
            rest = rest[size:]
        return tuple(pieces)
