"""Whatever works on a pipeline works guarded: the same batches from good data, and our error from bad data."""

from tests.support import t2t_stack as t2t  # isort: skip

import numpy as np
import pytest
import tensorflow.compat.v2 as tf2
from tensorflow.python.data.experimental.ops import distribute

from t2t_guard import token_guard
from tests.support.tf_stack import RELEASE, eager_mode, tf

Dataset = tf2.data.Dataset
RULES = {"inputs": t2t.VOCAB, "targets": t2t.VOCAB}
SHAPES = {"inputs": [None], "targets": [None]}


def write_shards(folder, third_id):
    """Two shards of four records. `third_id` is in the third, which is read after a checkpoint."""
    t2t.write_vocab(folder / "vocab.tiny", t2t.VOCAB)
    samples = [{"inputs": [2 + n, third_id if n == 2 else 3, 1], "targets": [2 + n, 1]} for n in range(8)]
    records = [t2t.generator_utils.to_example(sample).SerializeToString() for sample in samples]
    for shard in (0, 1):
        t2t.generator_utils.write_records(records[4 * shard :][:4], f"{folder}/tiny_text-dev-0000{shard}-of-00002")
    return str(folder)


def examples(folder):
    spec = dict.fromkeys(RULES, tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True))
    records = Dataset.list_files(f"{folder}/tiny_text-dev*", shuffle=False).flat_map(tf2.data.TFRecordDataset)
    return records.map(lambda record: tf.io.parse_single_example(record, spec))


def batched(dataset):
    return dataset.padded_batch(2, SHAPES)


def problem_input(problem, folder):
    hparams = t2t.model_hparams(folder, batch_size=2, use_fixed_batch_size=True)
    return problem.input_fn(t2t.EVAL, hparams, prevent_repeat=True).map(lambda features, _: features)


# Each has its plain form and its guarded one. No drop is allowed, so that bad data raises there too.
PIPELINES = {
    "token_guard": (
        lambda folder: batched(examples(folder)),
        lambda folder: batched(examples(folder).map(token_guard(RULES))),
    ),
    "dropping": (
        lambda folder: batched(examples(folder)),
        lambda folder: batched(examples(folder).apply(token_guard(RULES, on_bad_id="drop", max_drop_share=0))),
    ),
    "mixin": (
        lambda folder: problem_input(t2t.TinyText(), folder),
        lambda folder: problem_input(t2t.guarded(t2t.TinyText), folder),
    ),
}


@pytest.fixture(scope="module", params=PIPELINES)
def pipelines(request, tmp_path_factory):
    """Plain and guarded on good data, and guarded on bad data."""
    plain, guarded = PIPELINES[request.param]
    good, bad = (write_shards(tmp_path_factory.mktemp("shards"), third_id) for third_id in (3, -1))
    with eager_mode():
        return plain(good), guarded(good), guarded(bad)


def checkpoint(dataset, folder):
    iterator = iter(dataset)
    first = next(iterator)
    path = tf2.train.Checkpoint(it=iterator).save(f"{folder}/checkpoint")
    restored = iter(dataset)
    tf2.train.Checkpoint(it=restored).restore(path).assert_consumed()
    return [first, *restored]


def serialised_graph(dataset, _):
    fail_on_state = 2
    graph = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf2.data.experimental.to_variant(dataset), external_state_policy=fail_on_state
    )
    return tf2.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph), dataset.element_spec)


def cache(dataset, folder):
    cached = dataset.cache(f"{folder}/cache").cache()
    return [*cached, *cached]


def snapshot(dataset, folder):
    stored = dataset.snapshot(f"{folder}/snapshot", shard_func=lambda _: np.int64(0))
    return [*stored, *stored]


def save_and_load(dataset, folder):
    Dataset.save(dataset, f"{folder}/saved")
    return Dataset.load(f"{folder}/saved")


def service(dataset, _):
    servers = tf2.data.experimental.service
    dispatcher = servers.DispatchServer()
    worker = servers.WorkerServer(servers.WorkerConfig(dispatcher.target.split("://")[1]))
    try:
        return list(dataset.apply(servers.distribute("parallel_epochs", dispatcher.target, max_outstanding_requests=1)))
    finally:
        worker.stop()
        dispatcher.stop()


def mirrored(dataset, _):
    strategy = tf2.distribute.MirroredStrategy(["CPU:0"])
    return [
        strategy.experimental_local_results(batch)[0] for batch in strategy.experimental_distribute_dataset(dataset)
    ]


def first_of_two_workers(dataset, _):
    """How MultiWorkerMirroredStrategy shards a pipeline, which depends on the steps that it holds."""
    return distribute._AutoShardDataset(dataset, 2, 0)


def both_workers(dataset, _):
    batches = [batch for worker in (0, 1) for batch in distribute._AutoShardDataset(dataset, 2, worker)]
    return sorted(batches, key=lambda batch: batch["inputs"].numpy().tolist())


def inside_a_function(dataset, _):
    return [tf2.function(lambda: dataset.reduce(0, lambda total, batch: total + tf.size(batch["inputs"])))()]


# Each with the first TensorFlow that has it.
OPERATIONS = {
    "checkpoint": (checkpoint, (1, 15)),
    "serialised graph": (serialised_graph, (2, 15)),
    "cache": (cache, (1, 15)),
    "snapshot": (snapshot, (2, 15)),
    "save and load": (save_and_load, (2, 15)),
    "service": (service, (2, 15)),
    "MirroredStrategy": (mirrored, (1, 15)),
    "the first of two workers": (first_of_two_workers, (1, 15)),
    "both workers": (both_workers, (1, 15)),
    "tf.function": (inside_a_function, (1, 15)),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation(pipelines, operation, tmp_path_factory, request):
    (plain, guarded, bad), (operate, since) = pipelines, OPERATIONS[operation]
    if since > RELEASE:
        pytest.skip("this TensorFlow lacks it")
    if operate is first_of_two_workers and request.node.callspec.params["pipelines"] == "dropping":
        reason = "counting drops takes a scan, and TensorFlow shards any pipeline with a scan by element, not by file"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))

    def batches(dataset):
        with eager_mode():
            results = operate(dataset, tmp_path_factory.mktemp("run"))
            return [tf.nest.map_structure(lambda ids: ids.numpy().tolist(), batch) for batch in results]

    assert batches(guarded) == batches(plain) != []
    if operate is not save_and_load:  # TensorFlow's Dataset.save hangs on any error in its input.
        with pytest.raises(tf.errors.OpError, match=r"t2t_guard: .*inputs\[[\d,]+\] = -1 is not in"):
            batches(bad)
