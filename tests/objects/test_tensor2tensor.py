"""A Problem's `dataset()` and `input_fn`."""

import random

import pytest

from t2t_guard import audit
from tests.objects.helpers import assert_clean
from tests.support import t2t_stack as t2t
from tests.support.t2t_stack import EVAL, TRAIN, tf


@pytest.fixture
def data_dir(tmp_path):
    t2t.write_vocab(tmp_path / "vocab.tiny", t2t.VOCAB)
    with tf.Graph().as_default():
        yield tmp_path


def samples(count=60):
    draw = random.Random(0)
    return [
        {
            name: [draw.randrange(2, t2t.VOCAB) for _ in range(draw.randrange(3, 12))] + [1]
            for name in ("inputs", "targets")
        }
        for _ in range(count)
    ]


def pipelines(problem, data_dir):
    hparams = t2t.model_hparams(data_dir)
    return problem.dataset(EVAL, data_dir=str(data_dir), hparams=hparams), problem.input_fn(
        EVAL, hparams, str(data_dir)
    )


@pytest.mark.parametrize("problem", ["TinyText", "TinyLm", "TinyPacked"])
def test_generated_data_is_clean(problem, data_dir):
    problem = getattr(t2t, problem)()
    problem.generate_data(str(data_dir), str(data_dir))
    for dataset in pipelines(problem, data_dir):
        assert_clean(audit(dataset, vocab_file=data_dir / "vocab.tiny"))


def test_a_leak_is_found_with_the_problems_own_encoders(data_dir):
    records, problem = samples(), t2t.TinyText()
    records[7]["targets"] += [-1, -1]
    t2t.write_shards(data_dir, "tiny_text", records)
    for dataset in pipelines(problem, data_dir):
        report = audit(dataset, tokenizer=problem.feature_encoders(str(data_dir)))
        assert (report.records, report.counts) == (60, {"padding_leak": 1})


def test_training_gives_the_same_losses_after_an_audit(data_dir):
    t2t.write_shards(data_dir, "tiny_text", samples())

    def losses(is_audited):
        """Of a model whose first weights and dropout are random. Training's own pipeline has no fixed order."""
        with tf.Graph().as_default():
            tf.set_random_seed(0)
            dataset = t2t.TinyText().input_fn(EVAL, t2t.model_hparams(data_dir), str(data_dir)).shuffle(9).repeat()
            if is_audited:
                assert_clean(audit(dataset, vocab_file=data_dir / "vocab.tiny", max_records=200), 200)
            features, targets = tf.data.make_one_shot_iterator(dataset).get_next()
            table = tf.Variable(tf.random.normal([t2t.VOCAB, t2t.VOCAB]))
            logits = tf.nn.dropout(tf.gather(table, features["inputs"][:, 0, 0, 0]), rate=0.1)
            loss = tf.losses.sparse_softmax_cross_entropy(targets[:, 0, 0, 0], logits)
            step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
            with tf.Session() as session:
                session.run(table.initializer)
                return [float(session.run([loss, step])[0]) for _ in range(3)]

    assert losses(True) == losses(False)


def test_the_endless_training_pipeline_is_clean(data_dir):
    t2t.write_shards(data_dir, "tiny_text", samples())
    dataset = t2t.TinyText().input_fn(TRAIN, t2t.model_hparams(data_dir), str(data_dir))
    assert_clean(audit(dataset, vocab_file=data_dir / "vocab.tiny", max_records=200), 200)
