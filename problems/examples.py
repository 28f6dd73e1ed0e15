"""Small problems that need no download: put a phrase's words in reverse order."""

import random
from typing import Any, Dict, Iterator, List

from tensor2tensor.data_generators import problem, text_problems
from tensor2tensor.utils import registry

from t2t_guard import TokenGuardMixin

_WORDS = ("amber", "brisk", "cedar", "delta", "ember", "fjord", "grove", "heron", "larch", "moss", "pine")
_PADDED_LENGTH = 8


@registry.register_problem
class ExampleClean(text_problems.Text2TextProblem):
    """Pads nothing, and leaves padding to the batching, as tensor2tensor expects."""

    is_generate_per_split = True
    approx_vocab_size = 128
    dataset_splits = (
        {"split": problem.DatasetSplit.TRAIN, "shards": 2},
        {"split": problem.DatasetSplit.EVAL, "shards": 1},
    )

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Dict[str, str]]:
        chance = random.Random(dataset_split)
        for _ in range(1000 if dataset_split == problem.DatasetSplit.TRAIN else 100):
            words = chance.choices(_WORDS, k=chance.randint(2, 7))
            yield {"inputs": " ".join(words), "targets": " ".join(reversed(words))}


@registry.register_problem
class ExampleLeaky(ExampleClean):
    """Makes the usual mistake: pads its inputs with -1, where tensor2tensor's padding is 0."""

    def generate_encoded_samples(self, *args: Any, **kwargs: Any) -> Iterator[Dict[str, List[int]]]:
        for sample in super().generate_encoded_samples(*args, **kwargs):
            sample["inputs"] += [-1] * (_PADDED_LENGTH - len(sample["inputs"]))
            yield sample


@registry.register_problem
class ExampleCleanGuarded(TokenGuardMixin, ExampleClean):
    """Reads example_clean's shards, and trains."""


@registry.register_problem
class ExampleLeakyGuarded(TokenGuardMixin, ExampleLeaky):
    """Reads example_leaky's shards and stops at the first -1. It refuses to generate them."""
