"""TensorFlow's reader, parser and writer, run eagerly in a process of their own.

Other tests need TensorFlow 1 graphs, and a process cannot have both. Under a session, 1.15 also
crashes while reporting a record that is not UTF-8.
"""

import contextlib
import glob
import importlib.util
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

RAISED = "raised"


def _tf():
    import tensorflow as tf

    return tf


def _start():
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    _tf().compat.v1.enable_eager_execution()


def read(path, compression=""):
    """The payloads, and whether reading ended in an error."""
    tf, records = _tf(), []
    try:
        for record in tf.data.TFRecordDataset(str(path), compression):
            records.append(record.numpy())
    except tf.errors.DataLossError:
        return records, True
    return records, False


def parse(payloads, names):
    tf, parsed = _tf(), []
    for payload in payloads:
        try:
            record = tf.io.parse_single_example(payload, {name: tf.io.VarLenFeature(tf.int64) for name in names})
            parsed.append({name: record[name].values.numpy().tolist() for name in names})
        except (tf.errors.InvalidArgumentError, UnicodeDecodeError):
            parsed.append(RAISED)
    return parsed


def parse_sequence(payload, name):
    tf = _tf()
    try:
        lists = tf.io.parse_sequence_example([payload], None, {name: tf.io.VarLenFeature(tf.int64)})[1]
    except (tf.errors.InvalidArgumentError, tf.errors.DataLossError, UnicodeDecodeError):
        return RAISED
    return lists[name].values.numpy().tolist()


def serialize_tensors(rows, dtype):
    """A single id is spelled otherwise by `make_tensor_proto`."""
    tf = _tf()
    return [
        tf.make_tensor_proto(row, dtype).SerializeToString()
        if len(row) == 1
        else tf.io.serialize_tensor(tf.constant(row, dtype)).numpy()
        for row in rows
    ]


def parse_tensors(payloads, name, dtype):
    tf = _tf()
    values = tf.io.parse_example(payloads, {name: tf.io.FixedLenFeature((), tf.string)})[name]
    return [tf.io.parse_tensor(value, dtype).numpy().tolist() for value in values]


def write(path, examples, compression):
    tf = _tf()
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for example in examples:
            features = {name: tf.train.Feature(int64_list={"value": ids}) for name, ids in example.items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def write_dataset(path, payloads, compression):
    tf = _tf()
    tf.data.experimental.TFRecordWriter(str(path), compression).write(tf.data.Dataset.from_tensor_slices(payloads))
    # TensorFlow 1.15 returns before its thread has flushed and closed the file.
    while any(_is_link_to(link, path) for link in glob.glob("/proc/self/fd/*")):
        time.sleep(0.01)


def _is_link_to(link, path):
    with contextlib.suppress(OSError):  # It was closed meanwhile.
        return os.path.samefile(link, path)


class _Remote:
    def __init__(self, pool):
        self._pool = pool

    def __getattr__(self, name):
        if name not in globals():
            raise AttributeError(name)
        return lambda *args: self._pool.submit(globals()[name], *args).result()


@pytest.fixture(scope="session")
def tensorflow():
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("TensorFlow is not installed")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start) as pool:
        yield _Remote(pool)
