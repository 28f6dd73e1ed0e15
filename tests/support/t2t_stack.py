"""Real tensor2tensor for tests, and tiny problems of every kind with vocabularies of known size."""

from tests.support.tf_stack import read, tf  # isort: skip (it skips the test module without TensorFlow)

import contextlib
import logging
import random

from t2t_guard import TokenGuardMixin, prepare_t2t

prepare_t2t()

from tensor2tensor.data_generators import (  # noqa: E402
    generator_utils,
    multi_problem,
    multi_problem_v2,
    text_encoder,
    text_problems,
)
from tensor2tensor.layers import common_hparams  # noqa: E402
from tensor2tensor.utils import registry  # noqa: E402

TRAIN, EVAL, PREDICT = "train", "eval", "infer"
VOCAB, SMALL_VOCAB, CLASSES = 20, 10, 3


def write_vocab(path, size):
    path.write_text("\n".join(["<pad>", "<EOS>", *(f"w{n}" for n in range(2, size))]) + "\n")


class Tiny:
    """Reads `vocab.tiny`, in which the word wN has the id N."""

    vocab_type = text_problems.VocabType.TOKEN
    vocab_filename = "vocab.tiny"
    is_generate_per_split = True
    dataset_splits = ({"split": TRAIN, "shards": 2}, {"split": EVAL, "shards": 1})

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for n in range(40 if dataset_split == TRAIN else 6):
            yield {"inputs": f"w{2 + n % 18} w3", "targets": f"w{2 + n % 8}"}


@registry.register_problem
class TinyText(Tiny, text_problems.Text2TextProblem):
    pass


@registry.register_problem
class TinyTwoVocabs(TinyText):
    def feature_encoders(self, data_dir):
        return {
            "inputs": text_encoder.TokenTextEncoder(f"{data_dir}/vocab.tiny"),
            "targets": text_encoder.TokenTextEncoder(f"{data_dir}/vocab.small"),
        }


@registry.register_problem
class TinyContext(Tiny, text_problems.QuestionAndContext2TextProblem):
    pass


@registry.register_problem
class TinyPacked(TinyText):
    packed_length = 32


@registry.register_problem
class TinyLm(Tiny, text_problems.Text2SelfProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for sample in super().generate_samples(data_dir, tmp_dir, dataset_split):
            yield {"targets": sample["inputs"]}


@registry.register_problem
class TinyClass(Tiny, text_problems.Text2ClassProblem):
    num_classes = CLASSES

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for n, sample in enumerate(super().generate_samples(data_dir, tmp_dir, dataset_split)):
            yield {"inputs": sample["inputs"], "label": n % CLASSES}


@registry.register_problem
class TinyMixture(multi_problem.MultiProblem):
    """Its vocabulary holds 20 words, 2 task ids and 3 labels."""

    vocab_type = text_problems.VocabType.SUBWORD

    def __init__(self, was_reversed=False, was_copy=False):
        super().__init__(was_reversed, was_copy)
        self.task_list += [TinyLm(), TinyClass()]


@registry.register_problem
class TinyMixtureV2(Tiny, multi_problem_v2.MultiText2TextProblem):
    def __init__(self, was_reversed=False, was_copy=False):
        schedule = multi_problem_v2.constant_schedule([0.5, 0.5])
        super().__init__([TinyText(), TinyTwoVocabs()], schedule, was_reversed=was_reversed, was_copy=was_copy)


def guarded(parent, was_reversed=False, was_copy=False, **members):
    """An instance of a new guarded subclass of `parent`."""
    cls = type(f"Guarded{parent.__name__}", (TokenGuardMixin, parent), members)
    return cls(was_reversed=was_reversed, was_copy=was_copy)


def model_hparams(data_dir, **overrides):
    hparams = common_hparams.basic_params1()
    hparams.add_hparam("data_dir", str(data_dir))
    for name, value in {"batch_size": 64, **overrides}.items():
        (hparams.set_hparam if hasattr(hparams, name) else hparams.add_hparam)(name, value)
    return hparams


def write_shards(data_dir, dataset, samples):
    """The same samples as the training and the evaluation split, unshuffled and unchecked."""
    records = [generator_utils.to_example(sample).SerializeToString() for sample in samples]
    for split in ("train", "dev"):
        generator_utils.write_records(records, str(data_dir / f"{dataset}-{split}-00000-of-00001"))


def examples(problem, data_dir, mode=EVAL, limit=None, **overrides):
    hparams = model_hparams(data_dir, **overrides)
    return read(lambda: problem.dataset(mode, data_dir=str(data_dir), hparams=hparams), limit=limit)


def batches(problem, data_dir, mode=EVAL, limit=None, dataset_kwargs=None, **overrides):
    def build():
        random.seed(0)
        tf.set_random_seed(0)
        return problem.input_fn(mode, model_hparams(data_dir, **overrides), dataset_kwargs=dataset_kwargs)

    return read(build, limit=limit)


@contextlib.contextmanager
def guard_log():
    """Collects the guard's lines from TensorFlow's logger, which does not always reach caplog."""
    lines, handler, logger = [], logging.Handler(), tf.get_logger()
    handler.emit = lambda record: lines.append(record.getMessage())
    handler.addFilter(lambda record: record.getMessage().startswith("t2t_guard: "))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
