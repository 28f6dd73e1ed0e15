"""A vocabulary, whatever file it came from."""

from copy import copy
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

from t2t_guard.vocab.detokenize import Joiner, join_bytes, join_subwords
from t2t_guard.vocab.special_ids import SpecialIds

Tokens = Dict[int, str]
Encoder = Callable[[str], List[int]]


class Doubt(NamedTuple):
    """The ids `start <= id < stop` may or may not be the tokenizer's, so they are neither good nor bad."""

    start: int
    stop: int
    reason: str  # A clause.


class Vocabulary:
    """The ids `0 <= id < size`, and the text that they stand for.

    Args:
        size: The highest id plus one.
        source: The file's base name, or the class of a live tokenizer.
        load_tokens: Gives the token of each id. None for a model's configuration, which has no tokens.
        join: Joins tokens into text.
        note: One sentence, where another size could have been meant.
        special: None if neither the file nor its neighbours say which ids are special.

    Attributes:
        files: The path of every file that it was read from, its own first.
        encoder_source: The library that can encode text with it, and the path or content of the file that it needs.
        encode: In place of that, a live tokenizer's own function.
        doubt: Set where the file leaves its true size open.
        target: The vocabulary of the labels, if a translation model has a second one.
        first_added: Ids from here on were added by the files beside it.
        is_by_frequency: Its tokens are in order of how common they are.
    """

    def __init__(
        self,
        size: int,
        source: str,
        load_tokens: Optional[Callable[[], Tokens]] = None,
        join: Joiner = " ".join,
        note: Optional[str] = None,
        special: Optional[SpecialIds] = None,
    ) -> None:
        self.size = size
        self.source = source
        self.note = note
        self.special = special
        self.files: Tuple[str, ...] = ()
        self.encoder_source: Optional[Tuple[str, Union[str, bytes]]] = None
        self.encode: Optional[Encoder] = None
        self.doubt: Optional[Doubt] = None
        self.target: Optional[Vocabulary] = None
        self.first_added = size
        self.is_by_frequency = join is join_subwords
        self._load_tokens = load_tokens
        self._join = join
        self._tokens: Optional[Tokens] = None

    @property
    def can_decode(self) -> bool:
        return self._load_tokens is not None

    @property
    def word_marks(self) -> Joiner:
        """The function that joins its tokens, which tells how they mark words."""
        return self._join

    @property
    def tokens(self) -> Tokens:
        if self._tokens is None:
            self._tokens = self._load_tokens() if self._load_tokens else {}
        return self._tokens

    def decode(self, ids: Sequence[int]) -> str:
        """The text, with reserved tokens shown and `<id 7>` for an id that has no token."""
        tokens = self.tokens
        text = self._join([tokens.get(id_, f"<id {id_}>") for id_ in ids])
        # An escape can spell a lone surrogate, which no stream could write.
        return text.encode("utf-8", "replace").decode("utf-8")

    def extended(self, added: Tokens) -> "Vocabulary":
        larger = copy(self)
        larger.size, larger._tokens = max(self.size, max(added) + 1), {**self.tokens, **added}
        larger.doubt = None  # The added tokens say where the file ends.
        return larger

    def __repr__(self) -> str:
        return f"Vocabulary(size={self.size}, source={self.source!r})"


def byte_vocabulary() -> Vocabulary:
    """tensor2tensor's character-level encoder: two reserved ids, then the 256 bytes."""
    tokens = dict(enumerate(["<pad>", "<EOS>", *map(chr, range(256))]))
    special = SpecialIds(pad=0, eos=1, all=frozenset([0, 1]))
    return Vocabulary(len(tokens), "ByteTextEncoder", tokens.copy, join_bytes, special=special)
