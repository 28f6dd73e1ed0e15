"""A vocabulary, whatever file it came from."""

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

from t2t_guard.rules import INT64_MAX
from t2t_guard.vocab.detokenize import Joiner, infer_joiner, join_bytes, join_subwords
from t2t_guard.vocab.special_ids import SpecialIds, special_ids

Tokens = Dict[int, str]
Encoder = Callable[[str], List[int]]


class Doubt(NamedTuple):
    """The ids `start <= id < stop` may or may not be the tokenizer's, so they are neither good nor bad."""

    start: int
    stop: int
    reason: str  # A clause.


@dataclass(eq=False)
class Vocabulary:
    """The ids `0 <= id < size`, and the text that they stand for."""

    size: int
    source: str  # The file's base name, or the class of a live tokenizer.
    tokens: Tokens = field(default_factory=dict, repr=False)  # Empty for a model's configuration.
    join: Joiner = " ".join  # Joins tokens into text, and so tells how they mark words.
    note: Optional[str] = None  # One sentence, where another size could have been meant.
    special: Optional[SpecialIds] = None  # None if neither the file nor its neighbours say which ids are special.
    files: Tuple[str, ...] = ()  # The path of every file that it was read from, its own first.
    # The library that can encode text with it, and the path or content of the file that it needs.
    encoder_source: Optional[Tuple[str, Union[str, bytes]]] = field(default=None, repr=False)
    encode: Optional[Encoder] = None  # In place of that, a live tokenizer's own function.
    doubt: Optional[Doubt] = None  # Set where the file leaves its true size open.
    target: Optional["Vocabulary"] = None  # That of the labels, if a translation model has a second one.
    first_added: int = INT64_MAX  # Ids from here on were added by the files beside it.
    is_by_frequency: bool = False  # Its tokens are in order of how common they are.
    merges: Optional[str] = None  # The path of the file of merges beside it.
    merges_by_id: bool = False  # As in tiktoken, the two pieces that make the lowest id are merged first.

    def __post_init__(self) -> None:
        self.is_by_frequency |= self.join is join_subwords

    @staticmethod
    def of(tokens: Tokens, source: str, join: Optional[Joiner] = None, **fields: Any) -> "Vocabulary":
        """Without `join`, the marks on the tokens decide."""
        return Vocabulary(max(tokens) + 1, source, tokens, join or infer_joiner("\n".join(tokens.values())), **fields)

    @property
    def can_decode(self) -> bool:
        return bool(self.tokens)

    def decode(self, ids: Sequence[int]) -> str:
        """The text, with reserved tokens shown and `<id 7>` for an id that has no token."""
        text = self.join([self.tokens.get(id_, f"<id {id_}>") for id_ in ids])
        # An escape can spell a lone surrogate, which no stream could write.
        return text.encode("utf-8", "replace").decode("utf-8")

    def extended(self, added: Tokens) -> "Vocabulary":
        """The added tokens say where the file ends, which settles any doubt."""
        size, first_added = max(self.size, max(added) + 1), min(self.first_added, self.size)
        return replace(self, size=size, tokens={**self.tokens, **added}, first_added=first_added, doubt=None)


def byte_vocabulary() -> Vocabulary:
    """tensor2tensor's character-level encoder: two reserved ids, then the 256 bytes."""
    tokens = dict(enumerate(["<pad>", "<EOS>", *map(chr, range(256))]))
    return Vocabulary.of(tokens, "ByteTextEncoder", join_bytes, special=special_ids({"pad": 0, "eos": 1}))
