"""Vocabularies: which one belongs to a feature, how many ids it has, and their text. See docs/vocabularies.md."""

from t2t_guard.vocab.builtin_problems import real_valued_features as real_valued_features
from t2t_guard.vocab.by_name import Match as Match
from t2t_guard.vocab.by_name import find_vocabulary as find_vocabulary
from t2t_guard.vocab.json_formats import special_ids_of_model as special_ids_of_model
from t2t_guard.vocab.live import vocabulary_of as vocabulary_of
from t2t_guard.vocab.special_ids import SpecialIds as SpecialIds
from t2t_guard.vocab.vocabulary import Doubt as Doubt
from t2t_guard.vocab.vocabulary import Vocabulary as Vocabulary
from t2t_guard.vocab.vocabulary import byte_vocabulary as byte_vocabulary
from t2t_guard.vocab.with_neighbours import read_vocabulary as read_vocabulary
from t2t_guard.vocab.with_neighbours import tokenizer_in as tokenizer_in
