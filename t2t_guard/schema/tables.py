"""Which of a model's tables a feature indexes."""

import os
from typing import Mapping, NamedTuple, Optional, Tuple

from t2t_guard.checkpoints import tables
from t2t_guard.checkpoints.model import Model, agreed
from t2t_guard.checkpoints.positions import Positions
from t2t_guard.checkpoints.tables import CLASSES, SOURCE, TARGET, Table, Tables
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Origin, Source


class Checkpoint(NamedTuple):
    model: Model
    named: Mapping[str, Table] = {}  # By --table.

    @staticmethod
    def of(model: Model, endings: Mapping[str, str]) -> "Checkpoint":
        named = {feature: model.named(ending) for feature, ending in endings.items()}
        return Checkpoint(model.without_other_matrices(), named)

    @property
    def tokenizer(self) -> Optional[str]:
        """The folder in which a tokenizer may lie. tensor2tensor keeps its vocabulary with the data."""
        return None if self.model.t2t else self.model.folder or (None if self.model.is_live else os.curdir)

    @property
    def has_word_table(self) -> bool:
        return agreed(self.candidates("inputs", roles.TOKEN)) is not None

    def candidates(self, feature: str, role: Optional[str]) -> Tables:
        """The tables that the feature may index. Unless they all have the same rows, the model does not tell."""
        model, side = self.model, _side_of(feature)
        if model.t2t:
            side = _side_of(model.t2t.model_feature(feature))
            on_side = tuple(table for table in model.tables if table.side in (side, None))
            classes = tuple(table for table in on_side if table.purpose == CLASSES)
            return classes if role == roles.LABEL else (classes or on_side) if role == roles.TOKEN else ()
        if role == roles.LABEL:
            return _for_label(model, feature)
        if role == roles.POSITION:
            positions = model.positions[side] if roles.is_position_ids(feature) else None
            return (positions.ids,) if positions and positions.ids else ()
        if role == roles.TYPE and not (model.types_index_words and roles.parse(feature).usual == "token_type_ids"):
            return model.beside_words(tables.TYPES, side)
        return model.words(side) if role in (roles.TOKEN, roles.TYPE) else ()

    def table_for(self, feature: str, role: Optional[str], vocab_size: Optional[int] = None) -> Optional[Table]:
        """tensor2tensor finds a table by the size in its name, so there `vocab_size` can settle a doubt."""
        found, run = self.candidates(feature, role), self.model.t2t
        if run and vocab_size:
            found = tuple(table for table in found if table.rows == run.rows_for(vocab_size)) or found
        return self.named.get(feature) or agreed(found)

    def size_of(self, feature: str, table: Table, vocab_size: Optional[int]) -> Tuple[int, Origin]:
        """No token has a row that `vocab_divisor` added."""
        run, source = self.model.t2t, f"{table.name} in {self.model.source}"
        if run and table.purpose == tables.WORDS:
            recorded = run.recorded(feature)
            size = recorded.vocab_size if recorded else vocab_size
            if size and size < table.rows == run.rows_for(size):
                return size, Origin(Source.MODEL, f"{source}, before vocab_divisor")
        return table.rows, Origin(Source.MODEL, source)

    def tokenizer_for(self, feature: str, role: str, table: Optional[Table]) -> Optional[str]:
        """A model's one tokenizer does not speak for a second language, classes or a table of items."""
        if table and (table.holds_classes or role not in (roles.TOKEN, roles.LABEL)):
            return None
        source_words, own_words = (agreed(self.candidates(name, roles.TOKEN)) for name in ("inputs", feature))
        if feature in self.named and roles.role_of(feature) != roles.TOKEN:
            return self.tokenizer if table and table.holds_words else None
        is_second_language = source_words and own_words and own_words.rows != source_words.rows
        return self.tokenizer if not is_second_language and (table or role == roles.TOKEN) else None

    def positions_for(self, feature: str, role: str, table: Optional[Table]) -> Optional[Positions]:
        """Labels have a limit of their own only where a decoder reads them."""
        is_read = role == roles.TOKEN or (roles.is_main_label(feature) and self.model.is_encoder_decoder)
        if not (is_read and table and table.holds_words):
            return None
        return self.model.positions[_side_of(feature)] or self.model.soft_positions


def _for_label(model: Model, name: str) -> Tables:
    if roles.is_next_sentence_label(name):
        return model.with_purpose(tables.NEXT_SENTENCE)
    classes = () if model.labels_index_nothing else model.with_purpose(CLASSES)
    words = model.with_purpose(tables.OUTPUT_WORDS) or model.words(TARGET)
    if roles.is_word_label(name):
        return words
    if roles.parse(name).plain == "labels":
        return classes if classes or model.labels_index_nothing else words
    return classes if roles.parse(name).plain else ()


def _side_of(feature: str) -> str:
    return TARGET if roles.is_target_side(feature) else SOURCE
