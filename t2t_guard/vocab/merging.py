"""Byte-level BPE from files that no library loads alone: tiktoken's ranks, or a map of tokens and its merges.

They do not say where a text is cut before merging. But no tokenizer cuts before a small letter that follows a letter,
and the first pieces of a word merge as they would alone. So those are judged.
"""

from typing import Callable, Dict, Optional, Tuple

from t2t_guard import storage
from t2t_guard.rules import INT64_MAX
from t2t_guard.vocab.detokenize import join_byte_level
from t2t_guard.vocab.encoders import FaultySetup
from t2t_guard.vocab.single_file import MAX_FILE_BYTES
from t2t_guard.vocab.text import FormatError, decode_text
from t2t_guard.vocab.vocabulary import Vocabulary

Word = Tuple[str, ...]
_TRIED_TOKENS = 300
_Rank = Callable[[str, str], int]  # Of two neighbours. The lowest merge first, and INT64_MAX never.


class Merger:
    def __init__(self, rank: _Rank) -> None:
        self._rank = rank
        self._reachable: Dict[str, bool] = {}

    def again(self, word: Word) -> Word:
        """`word` itself, if the tokenizer could have written it."""
        stop = next((stop for stop in range(len(word), 1, -1) if _is_never_cut(word[:stop])), 0)
        if not all(map(self._is_reachable, word[:stop])):
            return word
        return self.merged("".join(word[:stop])) + word[stop:]

    def _is_reachable(self, piece: str) -> bool:
        """An added token is not, and may stand anywhere."""
        if piece not in self._reachable:
            self._reachable[piece] = self.merged(piece) == (piece,)
        return self._reachable[piece]

    def merged(self, characters: str) -> Word:
        pieces = list(characters)
        while len(pieces) > 1:
            ranks = list(map(self._rank, pieces, pieces[1:]))
            if min(ranks) == INT64_MAX:
                break
            at = ranks.index(min(ranks))
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return tuple(pieces)


def merger_of(vocabulary: Vocabulary) -> Optional[Merger]:
    """None if nothing gives the order of its merges.

    Raises:
        FaultySetup: The merges beside it are unreadable, or are another tokenizer's.
    """
    if vocabulary.join is not join_byte_level:
        return None
    return (None if vocabulary.merges_by_id else _from_merges(vocabulary)) or _from_ids(vocabulary)


def _from_ids(vocabulary: Vocabulary) -> Optional[Merger]:
    """Most tokenizers number each token as they learn it, so that two earlier ones make it. RoBERTa does not."""
    ids = {token: id_ for id_, token in vocabulary.tokens.items() if id_ < vocabulary.first_added}

    def before(limit: int) -> Merger:
        return Merger(lambda left, right: ids[left + right] if ids.get(left + right, limit) < limit else INT64_MAX)

    words = [token for token in ids if len(token) > 2 and token.isalpha()]
    tried = [] if vocabulary.merges_by_id else words[:: 1 + len(words) // _TRIED_TOKENS]
    late = sum(len(before(ids[token]).merged(token)) > 2 for token in tried)
    return before(INT64_MAX) if vocabulary.merges_by_id or (len(words) > _TRIED_TOKENS and not late) else None


def _from_merges(vocabulary: Vocabulary) -> Optional[Merger]:
    if not vocabulary.merges:
        return None
    name = storage.basename(vocabulary.merges)
    try:
        text = decode_text(storage.read_bytes(vocabulary.merges, MAX_FILE_BYTES))
    except (OSError, FormatError):
        raise FaultySetup(f"{name} cannot be read; pass a tokenizer.json") from None
    ranks = {tuple(line.split()): rank for rank, line in enumerate(text.split("\n"))}
    made = set(map("".join, ranks))
    tokens = {token for id_, token in vocabulary.tokens.items() if id_ < vocabulary.first_added}
    if 10 * len(made & tokens) < 9 * len(made):
        raise FaultySetup(f"{name} has another tokenizer's merges; pass a tokenizer.json")
    if 2 * len(made) < len(tokens) - 256:
        raise FaultySetup(f"{name} has too few merges for its tokens; pass a tokenizer.json")
    return Merger(lambda left, right: ranks.get((left, right), INT64_MAX))


def _is_never_cut(pieces: Word) -> bool:
    text = join_byte_level(list(pieces)).lstrip(" ")
    return text.isalpha() and text[1:] == text[1:].lower()
