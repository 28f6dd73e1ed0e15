"""What `--checkpoint` and `--table` say about each feature."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Dict, NamedTuple, Optional

from t2t_guard.auditor.options import Options
from t2t_guard.errors import AuditError
from t2t_guard.formatting import flag
from t2t_guard.schema import roles
from t2t_guard.schema.tables import candidates, positions_for, table_for

if TYPE_CHECKING:  # An audit without a checkpoint should not pay for importing its readers.
    from t2t_guard.checkpoints import Model, Table
    from t2t_guard.checkpoints.positions import Positions

# Loaders cut other features to length, or they may not be what the model reads.
FED_WHOLE = ("input_ids", "decoder_input_ids")


class Checkpoint(NamedTuple):
    model: Model
    named: Dict[str, Table]  # By --table.

    @property
    def tokenizer(self) -> Optional[str]:
        """The folder in which a tokenizer may lie. tensor2tensor keeps its vocabulary with the data."""
        return None if self.model.t2t else self.model.folder or os.curdir

    @property
    def has_word_table(self) -> bool:
        return table_for(self.model, "inputs", roles.TOKEN) is not None

    def table_for(self, feature: str, role: str, vocab_size: Optional[int]) -> Optional[Table]:
        return self.named.get(feature) or table_for(self.model, feature, role, vocab_size)

    def tokenizer_for(self, feature: str, role: str, table: Optional[Table]) -> Optional[str]:
        """A model's one tokenizer does not speak for a second language, classes or a table of items."""
        if table and (table.holds_classes or role not in (roles.TOKEN, roles.LABEL)):
            return None
        source_words, own_words = (table_for(self.model, name, roles.TOKEN) for name in ("inputs", feature))
        if feature in self.named and roles.role_of(feature) != roles.TOKEN:
            return self.tokenizer if table and table.holds_words else None
        is_second_language = source_words and own_words and own_words.rows != source_words.rows
        return self.tokenizer if not is_second_language and (table or role == roles.TOKEN) else None

    def positions_for(self, feature: str, role: str, table: Optional[Table]) -> Optional[Positions]:
        """Labels have a limit of their own only where a decoder reads them."""
        is_read = role == roles.TOKEN or (feature == "labels" and self.model.is_encoder_decoder)
        return positions_for(self.model, feature) if is_read and table and table.holds_words else None

    def why_no_table(self, feature: str, role: str) -> str:
        from t2t_guard.checkpoints import describe_tables

        if role == roles.LABEL and self.model.labels_index_nothing:
            return f"the head of {self.model.source} gives one score, so it does not bound labels"
        offered = candidates(self.model, feature, role) or self.model.likely_tables()
        return f"cannot tell which table of {self.model.source} it indexes; there are {describe_tables(offered)}"

    def flag_for_table(self, feature: str, role: str) -> Optional[str]:
        is_useless = role == roles.LABEL and self.model.labels_index_nothing
        return None if is_useless else flag("table", f"{feature}=NAME")


def read_checkpoint(options: Options) -> Optional[Checkpoint]:
    if options.checkpoint is None:
        return _from_vocab_file(options.vocab_files.get(None, ""))
    model = _read_model(options.checkpoint)
    named = {feature: model.named(ending) for feature, ending in options.tables.items()}
    return Checkpoint(model.without_other_matrices(), named)


def _from_vocab_file(path: str) -> Optional[Checkpoint]:
    """A model's configuration states its other tables too."""
    try:
        return Checkpoint(_read_model(path), {}) if path.endswith("config.json") else None
    except AuditError:  # It has been read as a vocabulary, which is all that was asked.
        return None


def _read_model(path: str) -> Model:
    from t2t_guard.checkpoints import read_model

    return read_model(path)
