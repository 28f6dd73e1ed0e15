"""Reads a copy of a tf.data.Dataset, so that the user's own shuffles and graph stay as they were."""

import sys
from contextlib import closing, suppress
from typing import Any, Iterator

# These keep state between passes, in a resource that is their last input. A dummy makes each create its own.
_DUMMY_RESOURCES = {
    "ShuffleDatasetV3": "DummySeedGenerator",
    "RandomDatasetV2": "DummySeedGenerator",
    "CacheDatasetV2": "DummyMemoryCache",
}


def is_tf_dataset(source: Any) -> bool:
    return "tensorflow" in sys.modules and hasattr(source, "_variant_tensor")


def elements_of(dataset: Any) -> Iterator[Any]:
    tf = sys.modules["tensorflow"]
    is_eager = hasattr(dataset._variant_tensor, "numpy")
    return iter(_with_own_state(tf, dataset)) if is_eager else _in_own_graph(tf, dataset)


def _is_random(dataset: Any) -> bool:
    return hasattr(dataset, "_seed") or any(map(_is_random, dataset._inputs()))


def _with_own_state(tf: Any, dataset: Any) -> Any:
    if not _is_random(dataset) or not hasattr(tf.data.experimental, "ExternalStatePolicy"):
        return dataset
    with suppress(tf.errors.OpError):  # A graph holds at most 2 GB.
        ignore = tf.data.experimental.ExternalStatePolicy.IGNORE
        graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph(external_state_policy=ignore).numpy())
        for node in [node for node in graph.node if node.op in _DUMMY_RESOURCES]:
            node.input[-1] = graph.node.add(name=f"{node.name}/own", op=_DUMMY_RESOURCES[node.op]).name
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph.SerializeToString())
        return tf.data.experimental.from_variant(variant, dataset.element_spec)
    return dataset


def _in_own_graph(tf: Any, dataset: Any) -> Iterator[Any]:
    """One more operation in the user's graph would change the seeds of all that follow it."""
    v1, variant, graph = tf.compat.v1, dataset._variant_tensor, tf.Graph()
    with graph.as_default():
        tf.import_graph_def(variant.graph.as_graph_def(), name="")
        copy = tf.data.experimental.from_variant(graph.get_tensor_by_name(variant.name), dataset.element_spec)
        iterator = v1.data.make_initializable_iterator(copy)
        element = iterator.get_next()
    tables = [initializer.name for initializer in variant.graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)]
    session = v1.Session(graph=graph, config=v1.ConfigProto(device_count={"GPU": 0}))
    with closing(session), suppress(tf.errors.OutOfRangeError):
        session.run(tables)
        session.run(iterator.initializer)
        while True:
            yield session.run(element)
