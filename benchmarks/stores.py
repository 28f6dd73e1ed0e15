"""The auditor on the other stores, each beside its peers. With `--memory`, its peak on 600 MB and on 6 GB instead."""

import json
import mmap
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

import numpy as np

from benchmarks.timing import WORK, Contestant, Target, Work, copy_of, interval, race, ratio, report, slowest

VOCAB_SIZE = 50257
_BATCH_ROWS, _NUMPY_BLOCK = 1000, 2**16
Rows = List[Any]


class Store(NamedTuple):
    layout: str
    blocks: int  # In its one file. A block has about four million ids, and one id in the last is bad.
    is_short: bool = False
    beside: Any = None  # More of each JSON line.
    seed: int = 0
    block_size: float = 1


_CHAT = {"messages": [{"role": "user", "content": "word " * 12}] * 2}
_WORD_IDS = {"word_ids": [None, *range(28), None]}
_OFFSETS = {"offset_mapping": [[5 * word, 5 * word + 4] for word in range(30)]}
STORES = {
    "flat": Store("flat", 256),
    "megatron": Store("megatron", 256),
    "short_megatron": Store("megatron", 192, is_short=True),
    "arrow": Store("arrow", 128),
    "short_arrow": Store("arrow", 128, is_short=True),
    "chat_arrow": Store("chat_arrow", 40),
    "parquet": Store("parquet", 12),
    "short_parquet": Store("parquet", 12, is_short=True),
    "array_record": Store("array_record", 10),
    "tensors": Store("tensors", 60),
    "short_tensors": Store("tensors", 2, is_short=True),
    "jsonl": Store("jsonl", 24),
    "short_jsonl": Store("jsonl", 16, is_short=True),
    "chat_jsonl": Store("jsonl", 12, is_short=True, beside=_CHAT),
    "word_ids_jsonl": Store("jsonl", 6, is_short=True, beside=_WORD_IDS),
    "offsets_jsonl": Store("jsonl", 3, is_short=True, beside={**_WORD_IDS, **_OFFSETS}),
}
_KNOWN_GAPS = ("short_megatron: auditor", "array_record: speed-up")
_DTYPES = {"flat": "uint16", "megatron": "uint16", "arrow": "int32", "chat_arrow": "int32"}


def _rows(store: Store, has_bad_id: bool) -> Rows:
    """Lengths from 256 to 1,792, or from 10 to 50, and ids that are as skewed as a text's."""
    random, rows = np.random.default_rng(store.seed), int(store.block_size * (136_000 if store.is_short else 4000))
    ends = np.cumsum(random.integers(10, 51, rows) if store.is_short else random.integers(256, 1793, rows))
    ids = (VOCAB_SIZE ** random.random(ends[-1])).astype(np.int32) - 1
    ids[ends[len(ends) // 3] + 9] = VOCAB_SIZE - (not has_bad_id)
    return np.split(ids, ends[:-1])


def _repeated(encode: Callable[[Rows], Any], store: Store) -> List[Any]:
    return [encode(_rows(store, False))] * (store.blocks - 1) + [encode(_rows(store, True))]


def _write_flat(folder: Path, store: Store) -> None:
    with open(folder / "train.bin", "wb") as file:
        file.writelines(_repeated(lambda rows: np.concatenate(rows).astype("<u2").tobytes(), store))


def _write_megatron(folder: Path, store: Store) -> None:
    _write_flat(folder, store)
    lengths = np.tile(np.array([len(row) for row in _rows(store, False)], "<i4"), store.blocks)
    tables = lengths, 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.arange(len(lengths) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    (folder / "train.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))


def _table(rows: Rows, is_chat: bool = False) -> Any:
    import pyarrow as pa

    ids, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)]).astype(np.int32)
    columns = {"input_ids": ids}
    if is_chat:  # In the types that `datasets` gives them.
        is_ignored = (np.arange(len(ids)) // 128 % 2 == 0) | (ids == VOCAB_SIZE)
        columns.update(
            attention_mask=np.ones(len(ids), np.int8), labels=np.where(is_ignored, -100, ids.astype(np.int64))
        )
    return pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()})


def _write_arrow(folder: Path, store: Store, is_chat: bool = False) -> None:
    import pyarrow as pa

    tables = _repeated(lambda rows: _table(rows, is_chat), store)
    with pa.ipc.new_stream(str(folder / "train.arrow"), tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table, _BATCH_ROWS)


def _write_parquet(folder: Path, store: Store) -> None:
    import pyarrow.parquet as pq

    is_timed = store.blocks <= STORES["parquet"].blocks
    tables = _repeated(lambda rows: _table(rows if is_timed else [row.astype(np.int64) for row in rows]), store)
    options = {} if is_timed else {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with pq.ParquetWriter(folder / "train.parquet", tables[0].schema, **options) as writer:
        for table in tables:
            writer.write_table(table)


def _example_class() -> Any:
    """tf.train.Example as far as its int64 lists go, without TensorFlow."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    string, int64, message, one, many = 9, 3, 11, 1, 3
    fields = {
        "Int64List": [("value", 1, many, int64, None)],
        "Feature": [("int64_list", 3, one, message, "Int64List")],
        "Entry": [("key", 1, one, string, None), ("value", 2, one, message, "Feature")],
        "Features": [("feature", 1, many, message, "Entry")],
        "Example": [("features", 1, one, message, "Features")],
    }
    for name, own in fields.items():
        added = file.message_type.add(name=name)
        for field in own:
            added.field.add(**dict(zip(("name", "number", "label", "type", "type_name"), field)))
    return message_factory.GetMessageClass(
        descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["Example"]
    )


def _write_array_record(folder: Path, store: Store) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    def encode(rows: Rows) -> List[bytes]:
        entries = ({"key": "input_ids", "value": {"int64_list": {"value": row.tolist()}}} for row in rows)
        return [example(features={"feature": [entry]}).SerializeToString() for entry in entries]

    options = "group_size:1" if store.blocks <= STORES["array_record"].blocks else "group_size:16,uncompressed"
    example, writer = _example_class(), ArrayRecordWriter(str(folder / "train.array_record"), options)
    for record in (record for block in _repeated(encode, store) for record in block):
        writer.write(record)
    writer.close()


def _write_tensors(folder: Path, store: Store) -> None:
    """TFRecords with ids as `tf.io.serialize_tensor` spells them."""
    from t2t_guard.auditor.formats.tfrecord.framing import frame
    from t2t_guard.protobuf import encode_field, encode_varint

    def nested(body: bytes, *tags: int) -> bytes:
        return encode_field(tags[0], nested(body, *tags[1:])) if tags else body

    def record(ids: Any) -> bytes:
        tensor = b"\x08\x03" + nested(b"\x08" + encode_varint(len(ids)), 0x12, 0x12) + nested(ids.tobytes(), 0x22)
        return frame(nested(nested(b"input_ids", 0x0A) + nested(tensor, 0x12, 0x0A, 0x0A), 0x0A, 0x0A))

    with open(folder / "train.tfrecord", "wb") as file:
        file.writelines(_repeated(lambda rows: b"".join(map(record, rows)), store))


def _write_jsonl(folder: Path, store: Store) -> None:
    def encode(rows: Rows) -> bytes:
        records = ({"input_ids": row.tolist(), **(store.beside or {})} for row in rows)
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()

    with open(folder / "train.jsonl", "wb") as file:
        file.writelines(_repeated(encode, store))


WRITERS: Dict[str, Callable[[Path, Store], None]] = {
    "flat": _write_flat,
    "megatron": _write_megatron,
    "arrow": _write_arrow,
    "chat_arrow": lambda *arguments: _write_arrow(*arguments, is_chat=True),
    "parquet": _write_parquet,
    "array_record": _write_array_record,
    "tensors": _write_tensors,
    "jsonl": _write_jsonl,
}


def corpus(name: str, blocks: int) -> Path:
    """The store's one large file. It is made on first use."""
    folder, unfinished = WORK / f"{name}_of_{blocks}_blocks", WORK / f"{name}_{blocks}.unfinished"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        WRITERS[STORES[name].layout](unfinished, STORES[name]._replace(blocks=blocks))
        unfinished.rename(folder)
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


def auditor(path: str, workers: int) -> Work:
    from t2t_guard import audit

    def work() -> int:
        found = audit(os.path.dirname(path), vocab_size=VOCAB_SIZE, dtype="uint16", eos_id=0, workers=workers)
        assert found.status == "faulty" and not found.unchecked
        return found.counts["id_too_large"]

    return work


def reading(path: str) -> Work:
    buffer = mmap.mmap(-1, 2**20)  # Aligned: AMD processors fill a bytearray four times more slowly.

    def work() -> None:
        for file in Path(path).parent.iterdir():  # Megatron's index too.
            with open(file, "rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    return work


def numpy_maximum(path: str, dtype: str) -> Work:
    """Over the mapped file, as bare unsigned numbers."""

    def work() -> None:
        values = np.asarray(np.memmap(path, f"u{np.dtype(dtype).itemsize}", "r"))
        max(values[start : start + _NUMPY_BLOCK].max() for start in range(0, len(values), _NUMPY_BLOCK))

    return work


def pyarrow_decoding(path: str, rows: int) -> Work:
    import pyarrow.parquet as pq

    def work() -> None:
        for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches(rows, use_threads=False):
            pass

    return work


def polars(path: str) -> Work:
    import polars as pl

    ids = pl.col("input_ids")
    is_bad = (ids.list.max() >= VOCAB_SIZE) | (ids.list.min() < 0)
    return lambda: pl.scan_parquet(path).select(is_bad.sum()).collect(engine="streaming").item()


def reader_with_protobuf(path: str) -> Work:
    from array_record.python.array_record_module import ArrayRecordReader

    parse = _example_class().FromString

    def lists() -> Iterator[Any]:
        reader = ArrayRecordReader(path, "readahead_buffer_size:1M,max_parallelism:0")
        for start in range(0, reader.num_records(), _BATCH_ROWS):
            for record in reader.read(start, min(start + _BATCH_ROWS, reader.num_records())):
                yield np.asarray(parse(record).features.feature[0].value.int64_list.value, np.int64)

    return lambda: sum(int(ids.view(np.uint64).max()) >= VOCAB_SIZE for ids in lists())


def tf_data(path: str) -> Work:
    """Examples are parsed in batches, but `parse_tensor` takes one value at a time."""
    import tensorflow as tf

    def strings(records: Any) -> Any:
        return tf.io.parse_example(records, {"input_ids": tf.io.FixedLenFeature((), tf.string)})["input_ids"]

    def is_bad(value: Any) -> Any:
        return tf.cast(
            tf.reduce_max(tf.bitcast(tf.io.parse_tensor(value, tf.int32), tf.uint32)) >= VOCAB_SIZE, tf.int64
        )

    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.private_threadpool_size = options.threading.max_intra_op_parallelism = 1
    values = tf.data.TFRecordDataset(path, buffer_size=2**18).batch(256).map(strings).unbatch()
    counts = values.map(is_bad).batch(2**12).with_options(options)
    return lambda: sum(int(batch.numpy().sum()) for batch in counts)


def orjson_loop(path: str) -> Work:
    import orjson

    def work() -> int:
        with open(path, "rb") as file:
            lists = (orjson.loads(line)["input_ids"] for line in file)
            return sum(min(ids) < 0 or max(ids) >= VOCAB_SIZE for ids in lists)

    return work


def measure(name: str, rounds: int) -> Iterator[Target]:
    layout, blocks, *_ = STORES[name]
    path = corpus(name, blocks)
    peers = {
        "parquet": [("pyarrow_decoding", 2**14 if STORES[name].is_short else 512), ("polars",)],
        "array_record": [("reader_with_protobuf",)],
        "tensors": [("tf_data",)],
        "jsonl": [("orjson_loop",)],
    }.get(layout) or [("reading",), ("numpy_maximum", _DTYPES[layout])]
    slow, stack = {"array_record": 3, "tensors": 1, "jsonl": 1}.get(layout), "tf222" if layout == "tensors" else None
    contestants = [
        Contestant("auditor", "benchmarks.stores:auditor", [path, 1]),
        *(Contestant(peer, f"benchmarks.stores:{peer}", [path, *rest], stack, slow) for peer, *rest in peers),
        Contestant("one block", "benchmarks.stores:auditor", [corpus(name, 1), 1], is_compared=False),
        Contestant("two workers", "benchmarks.stores:auditor", [path, 2]),
    ]
    with copy_of(path.parent) as copy:
        pair = Contestant("two processes", "benchmarks.stores:auditor", [path, 1], twin=[copy / path.name, 1])
        times = race(name, [*contestants, pair], rounds, list(path.parent.iterdir()))
    shutil.rmtree(path.parent)  # Together they would fill a disk.
    ours, small = times["auditor"], times["one block"]
    scan = _less_fixed_cost(ours.cpu, ours.cpu, small.cpu, blocks)
    if layout == "parquet":
        yield Target(f"{name}: auditor / pyarrow's decoding", ratio(scan, times["pyarrow_decoding"].cpu), at_most=1.2)
        yield Target(f"{name}: auditor / polars", ratio(scan, times["polars"].cpu))
    elif layout in _DTYPES:
        peer = slowest(times["reading"], times["numpy_maximum"])
        yield Target(f"{name}: auditor / slower of reading and NumPy", ratio(scan, peer.cpu), at_most=1.5)
    else:
        least = {"jsonl": 1, "array_record": 2.5, "tensors": 5}[layout]
        yield Target(f"{name}: {peers[0][0]} / auditor", ratio(times[peers[0][0]].cpu, scan), at_least=least)
    yield Target(f"{name}: the fixed cost of an audit, ms", interval([1000 * (ours.cpu[0] - scan[0])]))
    one, two = (_less_fixed_cost(times[who].wall, ours.wall, small.wall, blocks) for who in ("auditor", "two workers"))
    limit = ratio(ours.wall, times["two processes"].wall).times(2)
    yield Target(f"{name}: speed-up of two workers", ratio(one, two), at_least=min(1.7, limit.low))
    yield Target(f"{name}: speed-up of two separate processes", limit)


def _less_fixed_cost(times: List[float], of_all: List[float], of_one: List[float], blocks: int) -> List[float]:
    """Takes off what an audit costs whatever its size, such as its sample. Audits of one block and of all tell it."""
    fixed = interval((blocks * one - whole) / (blocks - 1) for whole, one in zip(of_all, of_one)).median
    return [time - max(0.0, fixed) for time in times]


def peak_megabytes(path: Path) -> int:
    program = (
        f"from benchmarks.stores import auditor; auditor({str(path)!r}, 2)(); print(open('/proc/self/status').read())"
    )
    status = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 // 10**6


def measure_memory(store: str) -> bool:
    """These files are written with options that are quick, and removed afterwards."""
    blocks, peaks = STORES[store].blocks + 1, []
    probe = corpus(store, blocks)
    block_bytes = probe.stat().st_size // blocks
    shutil.rmtree(probe.parent)
    for size in (600 * 10**6, 6 * 10**9):
        path = corpus(store, -(-size // block_bytes))
        peaks.append(peak_megabytes(path))
        shutil.rmtree(path.parent)
    print(f"{store:14}{peaks[0]:5} MB for 600 MB{peaks[1]:5} MB for 6 GB", flush=True)
    return max(peaks) < 300


def main(arguments: List[str]) -> int:
    stores = [store for store in STORES if store in arguments] or list(STORES)
    if "--memory" in arguments:
        return int(not all([measure_memory(store) for store in stores]))  # noqa: C419
    targets = [target for store in stores for target in measure(store, 11)]
    return report([target._replace(is_known_gap=target.name.startswith(_KNOWN_GAPS)) for target in targets])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
