"""Which of a model's tables a feature indexes."""

import re
from typing import Optional, Tuple

from t2t_guard.checkpoints.model import Model, agreed
from t2t_guard.checkpoints.positions import Positions
from t2t_guard.checkpoints.tables import (
    CLASSES,
    NEXT_SENTENCE,
    OUTPUT_WORDS,
    SOURCE,
    TARGET,
    TYPES,
    WORDS,
    Table,
    Tables,
)

_TARGET_FEATURE = re.compile(r"(^|_)(decoder|targets?|labels?)(_|$)")
_WORD_LABELS = re.compile(r"(^|_)(m?lm|chosen|rejected|decoder|target|prompt|completion)_labels$")


def candidates(model: Model, feature: str, role: Optional[str]) -> Tables:
    """The tables that the feature may index. Unless they all have the same rows, the model does not tell."""
    name = feature.rpartition("/")[2]
    if model.t2t:
        side = _side_of(model.t2t.model_feature(name))
        on_side = tuple(table for table in model.tables if table.side in (side, None))
        classes = tuple(table for table in on_side if table.purpose == CLASSES)
        return classes if role == "label" else (classes or on_side) if role == "token" else ()
    if role == "label":
        return _for_label(model, name)
    if role == "position":
        positions = model.positions[_side_of(name)] if name.endswith("position_ids") else None
        return (positions.ids,) if positions and positions.ids else ()
    if role == "type" and not (model.types_index_words and name == "token_type_ids"):
        return model.beside_words(TYPES, _side_of(name))
    return model.words(_side_of(name)) if role in ("token", "type") else ()


def table_for(model: Model, feature: str, role: Optional[str], vocab_size: Optional[int] = None) -> Optional[Table]:
    """tensor2tensor finds a table by the size in its name, so there `vocab_size` can settle a doubt."""
    found = candidates(model, feature, role)
    if model.t2t and vocab_size:
        rows = model.t2t.rows_for(vocab_size)
        found = tuple(table for table in found if table.rows == rows) or found
    return agreed(found)


def bound_of(model: Model, feature: str, table: Table, vocab_size: Optional[int] = None) -> Tuple[int, str]:
    """The bound that a table sets, and its source. No token has a row that `vocab_divisor` added."""
    source = f"{table.name} in {model.source}"
    if model.t2t and table.purpose == WORDS:
        recorded = model.t2t.recorded(feature)
        size = recorded.vocab_size if recorded else vocab_size
        if size and size < table.rows == model.t2t.rows_for(size):
            return size, f"{source}, before vocab_divisor"
    return table.rows, source


def positions_for(model: Model, feature: str) -> Optional[Positions]:
    return model.positions[_side_of(feature.rpartition("/")[2])]


def _for_label(model: Model, name: str) -> Tables:
    if name == "next_sentence_labels":
        return model.with_purpose(NEXT_SENTENCE)
    classes = () if model.labels_index_nothing else model.with_purpose(CLASSES)
    words = model.with_purpose(OUTPUT_WORDS) or model.words(TARGET)
    if _WORD_LABELS.search(name):
        return words
    if name == "labels":
        return classes if classes or model.labels_index_nothing else words
    return classes if name in ("label", "label_ids", "targets") else ()


def _side_of(feature: str) -> str:
    return TARGET if _TARGET_FEATURE.search(feature) else SOURCE
