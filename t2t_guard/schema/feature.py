"""A feature: what it is for, what it is held to, and where each fact came from."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, Optional, Tuple

from t2t_guard.rules import EOS_ID, PAD_ID
from t2t_guard.schema import roles
from t2t_guard.vocab import SpecialIds
from t2t_guard.vocab.vocabulary import Doubt

if TYPE_CHECKING:  # An audit without a model should not pay for importing its readers.
    from t2t_guard.checkpoints import Table

T2T_IDS = SpecialIds(PAD_ID, EOS_ID, all=frozenset([PAD_ID, EOS_ID]))


class Source(Enum):
    FLAG = auto()
    VOCABULARY = auto()  # One that a flag or the store names.
    MODEL = auto()
    PROBLEM = auto()
    MANIFEST = auto()
    STORE = auto()
    FILE_NAME = auto()  # A vocabulary whose name matches the dataset's.
    DATA = auto()


class Origin(NamedTuple):
    source: Source
    name: str  # Of the flag, file or table.


class NoSize(Enum):
    """Why a feature has no upper bound."""

    NOTHING_SAYS = auto()
    TIED_VOCABULARIES = auto()  # All its `offers` match by name.
    LIKE_CLASSES = auto()
    NO_TABLE = auto()


class Feature(NamedTuple):
    name: str = ""
    role: str = roles.TOKEN
    size: Optional[int] = None  # Its ids lie below this,
    origin: Optional[Origin] = None
    allow: Tuple[int, ...] = ()  # or are one of these.
    doubt: Optional[Doubt] = None  # Ids of which the vocabulary that gave the size cannot tell.
    unproven: Tuple[int, ...] = ()  # Placeholders past the table, in `allow`, that the model may still look up.
    no_size: NoSize = NoSize.NOTHING_SAYS
    offers: Tuple[str, ...] = ()  # Vocabularies that might give a size.
    needs_size: bool = False  # Without one, it is unchecked.
    is_word_table: bool = False  # The size was given for all features, not for this one.
    holds_classes: bool = False
    vocabulary: Optional[str] = None  # The key of the one that decodes its ids.
    token_count: Optional[int] = None  # Of that vocabulary. The table may have more rows.
    special: SpecialIds = T2T_IDS
    assumed: Tuple[str, ...] = ("pad", "eos")  # Those of `special` that nothing has stated.
    max_length: Optional[int] = None
    max_piece_length: Optional[int] = None  # In its place, where a record holds several sequences.
    length_origin: Optional[Origin] = None
    length_is_error: bool = True
    may_be_empty: bool = False
    partner: Optional[str] = None  # The feature that it runs beside, or points into.
    picks_choice: bool = False  # Among those in its partner.
    must_match_partner: bool = False  # In length.
    table: Optional[Table] = None  # The model's table that it indexes, even if a flag gives the size.
    size_without_model: Optional[Tuple[int, Optional[str]]] = None  # With its source.

    @property
    def source(self) -> Optional[str]:
        return self.origin.name if self.origin else None

    @property
    def length_source(self) -> Optional[str]:
        return self.length_origin.name if self.length_origin else None

    @property
    def has_own_size(self) -> bool:
        return self.size is not None and not (self.is_word_table and self.holds_classes)

    @property
    def is_held_to_partner(self) -> bool:
        """Its values are positions in its partner, whose length is their bound."""
        return self.partner is not None and (self.picks_choice or roles.points_into_record(self.name))

    def size_is_from(self, source: Source) -> bool:
        return self.origin is not None and self.origin.source is source

    def length_is_from(self, source: Source) -> bool:
        return self.length_origin is not None and self.length_origin.source is source
