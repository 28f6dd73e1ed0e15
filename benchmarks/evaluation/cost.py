"""What the sampled checks cost: the same audit with and without them, in turns."""

import statistics
import time
from pathlib import Path
from typing import Callable, Dict, List, Sequence
from unittest import mock

from benchmarks.corpus import VOCAB_SIZE, corpus
from benchmarks.evaluation.datasets import Dataset
from benchmarks.evaluation.writers import Writer
from t2t_guard import audit
from t2t_guard.auditor.results.report import DatasetSummary
from t2t_guard.auditor.verdict import conclude, sampled
from t2t_guard.vocab import read_vocabulary
from t2t_guard.vocab.encoders import library_encoder

_ROUNDS = 7
_TIMED = ("gpt2", "t5", "bert-cased", "xlm-r", "subwords", "sentencepiece-bpe")  # Each way to encode, and the largest.
_SHARE_OF_SCAN, _SECONDS_PER_VOCABULARY = 0.1, 0.3


def is_within_limits(writers: Dict[str, Writer], datasets: Sequence[Dataset], root: Path) -> bool:
    print(f"\nCPU seconds, the median of {_ROUNDS} rounds\n  {'':24}{'without':>9}{'library':>9}{'added':>9}")
    words = root / "words.txt"
    words.write_text("".join(f"{word}\n" for word in ["<pad>", "<EOS>", *range(2, VOCAB_SIZE)]))
    without, _, added = _measure("a large corpus", corpus("short"), words)
    is_within = added <= _SHARE_OF_SCAN * without + _SECONDS_PER_VOCABULARY
    for dataset in datasets:
        if (dataset.text, dataset.shape) == ("code", "translation") and dataset.writer in _TIMED:
            *_, added = _measure(dataset.writer, dataset.path, writers[dataset.writer].path)
            is_within &= added <= _SECONDS_PER_VOCABULARY
    return is_within


def _measure(name: str, data: Path, vocabulary_file: Path) -> List[float]:
    vocabulary = read_vocabulary(str(vocabulary_file))

    def with_checks() -> None:
        audit(str(data), vocab_file=str(vocabulary_file), workers=1)

    def without_checks() -> None:
        with mock.patch.object(
            conclude,
            "check_a_sample",
            lambda result, *_: sampled.SampleVerdict(DatasetSummary(result.plan.dataset.label, None, None)),
        ):
            with_checks()

    rounds = []
    for _ in range(_ROUNDS):
        without, library, total = map(_seconds, (without_checks, lambda: library_encoder(vocabulary), with_checks))
        rounds.append((without, library, total - without - library))
    medians = [statistics.median(column) for column in zip(*rounds)]
    print(f"  {name:24}" + "".join(f"{seconds:9.3f}" for seconds in medians), flush=True)
    return medians


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
