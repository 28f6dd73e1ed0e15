"""Guarded versions of built-in problems. Each reads its parent's shards and vocabulary."""

from tensor2tensor.data_generators import (
    cnn_dailymail,
    imdb,
    lm1b,
    translate_ende,
    translate_enfr,
    translate_enzh,
)
from tensor2tensor.utils import registry

from t2t_guard import TokenGuardMixin


@registry.register_problem
class TranslateEndeWmt32kGuarded(TokenGuardMixin, translate_ende.TranslateEndeWmt32k):
    """One vocabulary for both languages."""


@registry.register_problem
class TranslateEndeWmt32kPackedGuarded(TokenGuardMixin, translate_ende.TranslateEndeWmt32kPacked):
    """Packed: segmentations and positions are left alone."""


@registry.register_problem
class TranslateEnfrWmt32kGuarded(TokenGuardMixin, translate_enfr.TranslateEnfrWmt32k):
    """One vocabulary for both languages."""


@registry.register_problem
class TranslateEnzhWmt32kGuarded(TokenGuardMixin, translate_enzh.TranslateEnzhWmt32k):
    """A vocabulary for each language, so `_rev` swaps the bounds."""


@registry.register_problem
class LanguagemodelLm1b32kGuarded(TokenGuardMixin, lm1b.LanguagemodelLm1b32k):
    """Targets only."""


@registry.register_problem
class SentimentImdbGuarded(TokenGuardMixin, imdb.SentimentIMDB):
    """Tokens in, one of two classes out."""


@registry.register_problem
class SummarizeCnnDailymail32kGuarded(TokenGuardMixin, cnn_dailymail.SummarizeCnnDailymail32k):
    """Long inputs."""
