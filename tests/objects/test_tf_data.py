"""tf.data, eagerly where that is on, and in a graph."""

import contextlib

import pytest

from t2t_guard import audit
from tests.objects.helpers import FLAGS, assert_clean, chats, found, padded, too_large

tf = pytest.importorskip("tensorflow")


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    if request.param == "eager" and not tf.executing_eagerly():
        pytest.skip("eager execution is off")
    with tf.Graph().as_default() if request.param == "graph" else contextlib.nullcontext():
        yield request.param


def generated(records):
    return tf.data.Dataset.from_generator(
        lambda: iter(records), dict.fromkeys(records[0], tf.int64), {name: [None] for name in records[0]}
    )


def parsed(records):
    def serialized(ids):
        feature = {"input_ids": tf.train.Feature(int64_list=tf.train.Int64List(value=ids))}
        return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()

    examples = tf.data.Dataset.from_tensor_slices([serialized(one["input_ids"]) for one in records]).batch(8)
    return examples.map(lambda batch: tf.io.parse_example(batch, {"input_ids": tf.io.VarLenFeature(tf.int64)}))


def looked_up(records):
    keys = tf.range(101, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.as_string(keys), keys), -1)
    return generated(records).map(lambda one: {"input_ids": table.lookup(tf.as_string(one["input_ids"]))})


PIPELINES = {
    "records": generated,
    "batches": lambda records: tf.data.Dataset.from_tensor_slices(padded(records)).batch(6).prefetch(1),
    "pairs": lambda records: PIPELINES["batches"](records).map(lambda one: (one["input_ids"], one["labels"])),
    "sparse": parsed,
    "ragged": lambda r: parsed(r).map(lambda one: {"input_ids": tf.RaggedTensor.from_sparse(one["input_ids"])}),
    "table": looked_up,
    "shuffled table": lambda records: looked_up(records).shuffle(1),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_each_pipeline_gives_the_same_records(name, mode):
    assert_clean(audit(PIPELINES[name](chats()), **FLAGS), 40)
    assert found(audit(PIPELINES[name](chats(bad=(3, 39))), **FLAGS)) == too_large(3, 39)


def test_an_endless_dataset_stops(mode):
    assert_clean(audit(PIPELINES["batches"](chats()).repeat(), max_records=100, **FLAGS), 100)


def test_shuffles_keep_their_order():
    if not tf.executing_eagerly():
        pytest.skip("eager execution is off")

    def two_epochs(is_audited):
        tf.random.set_seed(0)
        dataset = generated(chats()).shuffle(40).cache().shuffle(40, seed=1)
        if is_audited:
            assert_clean(audit(dataset, **FLAGS), 40)
        return [[one["input_ids"].numpy().tolist() for one in dataset] for _ in range(2)]

    assert two_epochs(True) == two_epochs(False)


def test_the_users_graph_is_left_as_it_was():
    with tf.Graph().as_default() as graph:
        dataset = looked_up(chats()).shuffle(40)
    graph.finalize()
    assert_clean(audit(dataset, **FLAGS), 40)


def test_an_error_in_the_pipeline_is_tensorflows_own(mode):
    with pytest.raises(tf.errors.InvalidArgumentError):
        audit(generated(chats()).batch(8), **FLAGS)
