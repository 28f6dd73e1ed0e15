"""Vocabularies: which one belongs to a feature, how many ids it has, and their text.

See docs/vocabularies.md.
"""

from t2t_guard.vocab.builtin_problems import real_valued_features
from t2t_guard.vocab.by_name import Match, find_vocabulary
from t2t_guard.vocab.json_formats import special_ids_of_model
from t2t_guard.vocab.live import vocabulary_of
from t2t_guard.vocab.special_ids import SpecialIds
from t2t_guard.vocab.vocabulary import Doubt, Vocabulary, byte_vocabulary
from t2t_guard.vocab.with_neighbours import read_vocabulary, tokenizer_in

__all__ = [
    "Doubt",
    "Match",
    "SpecialIds",
    "Vocabulary",
    "byte_vocabulary",
    "find_vocabulary",
    "read_vocabulary",
    "real_valued_features",
    "special_ids_of_model",
    "tokenizer_in",
    "vocabulary_of",
]
