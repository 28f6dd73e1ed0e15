"""The auditor and its peers on TFRecord files, as timing.py's contestants. The work counts bad ids."""

import mmap
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, List, Sequence

from benchmarks.corpus import ID_FEATURES, IGNORED, VOCAB_SIZE, shards
from benchmarks.timing import WORK, Work

_SCRATCH: List[Any] = []  # Removed at exit, after the clock has stopped.


def reading(folder: str) -> Work:
    buffer = mmap.mmap(-1, 2**20)  # Aligned: AMD processors fill a bytearray four times more slowly.

    def work() -> None:
        for shard in shards(Path(folder)):
            with open(shard, "rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    return work


def auditor(folder: str, workers: int = 1, scanner: str = "", html: Any = None) -> Work:
    from t2t_guard import audit

    os.environ["T2T_GUARD_SCANNER"] = scanner or os.environ.get("T2T_GUARD_SCANNER", "")
    bound = None if folder.endswith("_datasets") else VOCAB_SIZE
    # The corpora have at most one bad id in a record, unless they leak.
    return lambda: audit(folder, vocab_size=bound, workers=workers, html=html).counts.get("id_too_large", 0)


def with_page(folder: str) -> Work:
    return auditor(folder, html=os.devnull)


def repair(folder: str) -> Work:
    from t2t_guard import audit

    def work() -> int:
        out = os.path.join(_scratch(folder), "out")
        return audit(folder, vocab_size=VOCAB_SIZE, workers=1, repair_dir=out).repair.quarantined

    return work


def command(*arguments: str) -> Work:
    """A whole process, start-up included. Only its wall time means anything."""

    # The warm-up writes the bytecode that an installed package has.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(WORK / "bytecode")}

    def work() -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)

    return work


def _scratch(folder: str) -> str:
    _SCRATCH.append(tempfile.TemporaryDirectory(dir=Path(folder).parent))
    return _SCRATCH[-1].name


def _features(folder: str) -> Sequence[str]:
    return ID_FEATURES[Path(folder).name]


def _batches(folder: str, batch_size: int) -> Any:
    """Serialized records. One thread takes a third less CPU time than the default pools."""
    import tensorflow as tf

    compression = "GZIP" if Path(folder).name == "gzip" else ""
    records = tf.data.TFRecordDataset([str(shard) for shard in shards(Path(folder))], compression, buffer_size=2**18)
    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.private_threadpool_size = 1
    options.threading.max_intra_op_parallelism = 1
    return records.batch(batch_size).with_options(options)


def tf_data(folder: str, batch_size: int) -> Work:
    import tensorflow as tf

    features = {name: tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64) for name in _features(folder)}

    def count_in(name: str, ids: Any) -> Any:
        # As unsigned numbers, negative ids are too large: one comparison tests both bounds.
        is_bad = tf.bitcast(ids, tf.uint64) >= VOCAB_SIZE
        return tf.size(tf.where(is_bad & (ids != IGNORED) if name == "labels" else is_bad))

    def count_bad(serialized: Any) -> Any:
        return sum(count_in(name, ids.flat_values) for name, ids in tf.io.parse_example(serialized, features).items())

    counts = _batches(folder, batch_size).map(count_bad)
    return lambda: sum(int(count) for count in counts)


def _count_bad(ids: Any) -> int:
    return int((ids.view("uint64") >= VOCAB_SIZE).sum())


def tfx_bsl(folder: str, batch_size: int) -> Work:
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    schema = schema_pb2.Schema(feature=[{"name": name, "type": schema_pb2.INT} for name in _features(folder)])
    decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
    batches = _batches(folder, batch_size)

    def work() -> int:
        tables = (decoder.DecodeBatch(batch.tolist()) for batch in batches.as_numpy_iterator())
        return sum(_count_bad(column.values.to_numpy()) for table in tables for column in table.columns)

    return work


def tfrecord(folder: str, batch_size: int) -> Work:
    import numpy as np
    from tfrecord.reader import tfrecord_loader

    def work() -> int:
        bad, pending = 0, []
        for shard in shards(Path(folder)):
            for record in tfrecord_loader(str(shard), None, dict.fromkeys(_features(folder), "int")):
                pending += record.values()
                if len(pending) >= batch_size:
                    bad += _count_bad(np.concatenate(pending).astype(np.int64, copy=False))
                    pending = []
        return bad + sum(_count_bad(ids.astype(np.int64)) for ids in pending)

    return work


def example_loop(folder: str) -> Work:
    """The repair that people write by hand. It returns how many records it left out."""
    import tensorflow as tf

    features = _features(folder)

    def mend(example: Any) -> bool:
        for name in features:
            stored = example.features.feature[name].int64_list.value
            ids = stored[:]
            if max(ids) >= VOCAB_SIZE:
                return False
            if min(ids) < 0:
                start = ids.index(-1)
                stored[start:] = [1] + [0] * (len(ids) - start - 1)
        return True

    def work() -> int:
        dropped, out = 0, _scratch(folder)
        for shard in shards(Path(folder)):
            with tf.io.TFRecordWriter(os.path.join(out, shard.name)) as writer:
                for batch in tf.data.TFRecordDataset(str(shard)).batch(1024).as_numpy_iterator():
                    for example in map(tf.train.Example.FromString, batch):
                        if mend(example):
                            writer.write(example.SerializeToString())
                        else:
                            dropped += 1
        return dropped

    return work
