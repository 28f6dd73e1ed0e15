"""What the TensorFlow guards cost: each pipeline with and without its guard, on one core.

Rounds alternate between the two, and the figure is the median of the rounds' ratios of CPU time.
Exits 1 only if the whole 95% interval of an overhead lies above its target. Needs one of the tensor2tensor stacks.
"""

import argparse
import functools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, List, NamedTuple, Optional, Tuple

import numpy as np

from benchmarks.paired import median_with_interval, verdict
from t2t_guard import TokenGuardMixin, prepare_t2t

VOCAB_SIZE = 32_000
SHARDS = 4


class Case(NamedTuple):
    name: str
    plain: Callable[[], Any]
    guarded: Callable[[], Any]
    limit: Optional[float] = None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=5_000)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    options = parser.parse_args()
    pinned = hasattr(os, "sched_setaffinity")
    if pinned:  # Before TensorFlow sizes its thread pools.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # No pipeline uses it, and it announces itself.
    os.environ.pop("T2T_GUARD", None)
    prepare_t2t()
    import tensorflow.compat.v1 as tf

    tf.logging.set_verbosity(tf.logging.ERROR)
    print(
        f"TensorFlow {tf.__version__}, {'one core' if pinned else 'NOT pinned to a core'}, "
        f"{options.records:,} records, {options.rounds} rounds; CPU microseconds per record"
    )
    print(f"{'':42}{'plain':>7}{'guarded':>9}{'added':>9}{'95% interval':>20}{'target':>7}")
    within_limits = True
    with tempfile.TemporaryDirectory() as data_dir:
        write_corpus(Path(data_dir), options.records)
        for case in [*problem_cases(data_dir), *token_guard_cases(data_dir)]:
            if options.only not in case.name:
                continue
            plain, guarded = time_side_by_side(case, options.rounds)
            added, low, high = median_with_interval((np.divide(guarded, plain) - 1).tolist())
            costs = [statistics.median(seconds) / options.records * 1e6 for seconds in (plain, guarded)]
            limit = "" if case.limit is None else f"{case.limit:7.0%}  {verdict(low, high, case.limit)}"
            within_limits &= not limit.endswith("missed")
            spread = f"{low:+.1%} to {high:+.1%}"
            print(f"{case.name:42}{costs[0]:7.1f}{costs[1]:9.1f}{added:+9.1%}{spread:>20}{limit}", flush=True)
    return 0 if within_limits else 1


def write_corpus(data_dir: Path, records: int) -> None:
    """Two features of about 30 Zipf-distributed ids, like a translation corpus."""
    from tensor2tensor.data_generators import generator_utils

    (data_dir / "vocab.bench.tokens").write_text("".join(f"w{n}\n" for n in range(VOCAB_SIZE)))
    chance = np.random.RandomState(0)

    def sentence() -> List[int]:
        return [*(2 + chance.zipf(1.2, chance.randint(10, 50)) % (VOCAB_SIZE - 2)).tolist(), 1]

    samples = ({"inputs": sentence(), "targets": sentence()} for _ in range(records))
    generator_utils.generate_files(samples, generator_utils.train_data_filenames("bench", str(data_dir), SHARDS))


def problem_cases(data_dir: str) -> List[Case]:
    from tensor2tensor.data_generators import text_problems
    from tensor2tensor.layers import common_hparams

    class Plain(text_problems.Text2TextProblem):
        name = "bench"
        vocab_type = text_problems.VocabType.TOKEN
        skip_random_fraction_when_training = False

    class Guarded(TokenGuardMixin, Plain):
        pass

    class Dropping(Guarded):
        on_bad_id = "drop"

    def input_fn(problem: type) -> Any:
        hparams = common_hparams.basic_params1()  # Batches of 4,096 tokens.
        hparams.add_hparam("data_dir", data_dir)
        return problem().input_fn("train", hparams, prevent_repeat=True)

    def dataset(problem: type) -> Any:
        return problem().dataset("train", data_dir)

    def case(name: str, build: Callable[[type], Any], problem: type, limit: Optional[float] = None) -> Case:
        return Case(name, functools.partial(build, Plain), functools.partial(build, problem), limit)

    return [
        case("mixin: input_fn, per batch", input_fn, Guarded, limit=0.05),
        case("mixin: dataset(), per example", dataset, Guarded),
        case("mixin: input_fn, dropping, per example", input_fn, Dropping),
    ]


def token_guard_cases(data_dir: str) -> List[Case]:
    import tensorflow.compat.v1 as tf

    from t2t_guard import token_guard

    rules = {"inputs": VOCAB_SIZE, "targets": VOCAB_SIZE}
    spec = dict.fromkeys(rules, tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True))

    def parsed() -> Any:
        shards = sorted(str(path) for path in Path(data_dir).glob("bench-train*"))
        return tf.data.TFRecordDataset(shards).map(lambda record: tf.io.parse_single_example(record, spec))

    def batched(examples: Any) -> Any:
        return examples.padded_batch(64, {feature: [None] for feature in rules})

    def plain() -> Any:
        return batched(parsed())

    return [
        Case("token_guard: per batch of 64", plain, lambda: plain().map(token_guard(rules)), limit=0.15),
        Case("token_guard: per example", plain, lambda: batched(parsed().map(token_guard(rules))), limit=1.5),
    ]


def time_side_by_side(case: Case, rounds: int) -> Tuple[List[float], List[float]]:
    """Seconds of CPU time for each pass, without building the pipeline or starting it."""
    plain, guarded = timer(case.plain), timer(case.guarded)
    plain(), guarded()  # Warm up.
    seconds: Tuple[List[float], List[float]] = ([], [])
    for turn in range(rounds):
        for side in (0, 1) if turn % 2 else (1, 0):
            seconds[side].append((plain, guarded)[side]())
    return seconds


def timer(build: Callable[[], Any]) -> Callable[[], float]:
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default():
        # The filter reads every element inside TensorFlow, so Python's cost per step dilutes nothing.
        iterator = tf.data.make_initializable_iterator(build().enumerate().filter(lambda n, _: n < 0))
        drain = iterator.get_next()
        session = tf.Session()
    session.run(iterator.initializer)

    def one_pass() -> float:
        start = time.process_time()
        try:
            session.run(drain)
        except tf.errors.OutOfRangeError:
            seconds = time.process_time() - start
            # At once: it waits for the old iterator's autotuner, whose naps grow to a minute when idle.
            session.run(iterator.initializer)
            return seconds
        raise AssertionError("the filter let an element through")

    return one_pass


if __name__ == "__main__":
    sys.exit(main())
