"""One contestant's run on one corpus, in a process of its own. Prints its figures as JSON.

Usage: python -m benchmarks.contestants NAME FOLDER [SETTING]

Each function does its imports and set-up, then returns the work to be timed, which counts bad ids.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional

from benchmarks.corpus import FEATURES, VOCAB_SIZE, shards

Work = Callable[[], Optional[int]]


def reading(folder: Path, setting: str) -> Work:
    def work() -> None:
        buffer = bytearray(2**20)
        for shard in shards(folder):
            with open(shard, "rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    return work


def auditor(folder: Path, workers: str) -> Work:
    from t2t_guard import audit
    from t2t_guard.auditor.formats.tfrecord.engine import chosen_scanner

    chosen_scanner()  # Loads the C extension.
    # The corpora have at most one bad id in a record, unless they leak.
    return lambda: audit(folder, vocab_size=VOCAB_SIZE, workers=int(workers)).counts["id_too_large"]


def fallback(folder: Path, workers: str) -> Work:
    import t2t_guard.auditor.formats.tfrecord.fallback.scanner  # noqa: F401

    os.environ["T2T_GUARD_SCANNER"] = "python"
    return auditor(folder, workers)


def with_page(folder: Path, workers: str) -> Work:
    import t2t_guard.auditor.output.page.render  # noqa: F401
    from t2t_guard import audit

    return lambda: audit(folder, vocab_size=VOCAB_SIZE, workers=int(workers), html=os.devnull).counts["id_too_large"]


def repair(folder: Path, workers: str) -> Work:
    import t2t_guard.auditor.repair  # noqa: F401
    from t2t_guard import audit

    def work() -> int:
        out = os.path.join(_scratch(folder), "out")
        return audit(folder, vocab_size=VOCAB_SIZE, workers=int(workers), repair_dir=out).repair.quarantined

    return work


def _scratch(folder: Path) -> str:
    _SCRATCH.append(tempfile.TemporaryDirectory(dir=folder.parent))
    return _SCRATCH[-1].name


_SCRATCH: List[Any] = []  # Removed at exit, after the clock has stopped.


def _batches(folder: Path, batch_size: str) -> Any:
    """Serialized records. One thread takes a third less CPU time than the default pools."""
    import tensorflow as tf

    compression = "GZIP" if folder.name == "gzip" else ""
    records = tf.data.TFRecordDataset([str(shard) for shard in shards(folder)], compression, buffer_size=2**18)
    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.private_threadpool_size = 1
    options.threading.max_intra_op_parallelism = 1
    return records.batch(int(batch_size)).with_options(options)


def tf_data(folder: Path, batch_size: str) -> Work:
    import tensorflow as tf

    features = {name: tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64) for name in FEATURES}

    def count_bad(serialized: Any) -> Any:
        parsed = tf.io.parse_example(serialized, features)
        # As unsigned numbers, negative ids are too large: one comparison tests both bounds.
        ids = (tf.bitcast(parsed[name].flat_values, tf.uint64) for name in FEATURES)
        return sum(tf.size(tf.where(values >= VOCAB_SIZE)) for values in ids)

    counts = _batches(folder, batch_size).map(count_bad)
    return lambda: sum(int(count) for count in counts)


def _count_bad(ids: Any) -> int:
    return int((ids.view("uint64") >= VOCAB_SIZE).sum())


def tfx_bsl(folder: Path, batch_size: str) -> Work:
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    schema = schema_pb2.Schema(feature=[{"name": name, "type": schema_pb2.INT} for name in FEATURES])
    decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
    batches = _batches(folder, batch_size)

    def work() -> int:
        tables = (decoder.DecodeBatch(batch.tolist()) for batch in batches.as_numpy_iterator())
        return sum(_count_bad(column.values.to_numpy()) for table in tables for column in table.columns)

    return work


def tfrecord(folder: Path, batch_size: str) -> Work:
    import numpy as np
    from tfrecord.reader import tfrecord_loader

    def work() -> int:
        bad, pending = 0, []
        for shard in shards(folder):
            for record in tfrecord_loader(str(shard), None, dict.fromkeys(FEATURES, "int")):
                pending += record.values()
                if len(pending) >= int(batch_size):
                    bad += _count_bad(np.concatenate(pending).astype(np.int64, copy=False))
                    pending = []
        return bad + sum(_count_bad(ids.astype(np.int64)) for ids in pending)

    return work


def example_loop(folder: Path, setting: str) -> Work:
    """The repair that people write by hand. It returns how many records it left out."""
    import tensorflow as tf

    def mend(example: Any) -> bool:
        for name in FEATURES:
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
        for shard in shards(folder):
            with tf.io.TFRecordWriter(os.path.join(out, shard.name)) as writer:
                for batch in tf.data.TFRecordDataset(str(shard)).batch(1024).as_numpy_iterator():
                    for example in map(tf.train.Example.FromString, batch):
                        if mend(example):
                            writer.write(example.SerializeToString())
                        else:
                            dropped += 1
        return dropped

    return work


def main(name: str, folder: str, setting: str = "") -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    contestants = (reading, auditor, fallback, with_page, repair, tf_data, tfx_bsl, tfrecord, example_loop)
    work = {contestant.__name__: contestant for contestant in contestants}[name](Path(folder), setting)
    wall, cpu = time.perf_counter(), time.process_time()
    bad_ids = work()
    figures: Dict[str, Any] = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall, "bad": bad_ids}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
