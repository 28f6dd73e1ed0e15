"""TensorFlow for tests. Importing this skips a test module where it is absent; a broken one fails."""

import contextlib
import importlib.util

import pytest

if importlib.util.find_spec("tensorflow") is None:
    pytest.skip("TensorFlow is not installed", allow_module_level=True)

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

RELEASE = tuple(int(part) for part in tf.__version__.split(".")[:2])
HAS_MODELS = RELEASE <= (2, 15)
eager_mode = context.eager_mode


def read(make_dataset, eager=False, limit=None):
    """The elements of a dataset, which is built in a fresh graph or eagerly."""

    def build():
        return make_dataset().take(limit or -1)

    if eager:
        with eager_mode():
            return list(build())
    elements = []
    with tf.Graph().as_default():
        iterator = tf.data.make_initializable_iterator(build())
        element = iterator.get_next()
        with tf.Session() as session, contextlib.suppress(tf.errors.OutOfRangeError):
            session.run(tf.global_variables_initializer())
            session.run(iterator.initializer)
            while True:
                elements.append(session.run(element))
    return elements


@contextlib.contextmanager
def stops_with(*fragments):
    """Expects a guard's error, whose message holds each fragment."""
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        yield
    for fragment in ("t2t_guard: ", *fragments):
        assert fragment in caught.value.message
