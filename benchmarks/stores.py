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
from typing import Any, Callable, Dict, Iterator, List

import numpy as np

from benchmarks.timing import WORK, Contestant, Target, Work, race, ratio, report, slowest

VOCAB_SIZE = 50257
BLOCK_ROWS = 4000  # About four million ids, of which a file has many. One id in its last is bad.
_BATCH_ROWS, _NUMPY_BLOCK = 1000, 2**16
# Blocks in each store's one file.
_BLOCKS = {"flat": 64, "megatron": 64, "arrow": 32, "chat_arrow": 10, "parquet": 12, "array_record": 10, "jsonl": 4}
_DTYPES = {"flat": "uint16", "megatron": "uint16", "arrow": "int32", "chat_arrow": "int32"}


def _rows(has_bad_id: bool) -> List[Any]:
    """Lengths from 256 to 1,792, and ids that are as skewed as a text's."""
    random = np.random.default_rng(0)
    ends = np.cumsum(random.integers(256, 1793, BLOCK_ROWS))
    ids = (VOCAB_SIZE ** random.random(ends[-1])).astype(np.int32) - 1
    ids[ends[BLOCK_ROWS // 3] + 9] = VOCAB_SIZE - (not has_bad_id)
    return np.split(ids, ends[:-1])


def _repeated(encode: Callable[[List[Any]], Any], blocks: int) -> List[Any]:
    return [encode(_rows(False))] * (blocks - 1) + [encode(_rows(True))]


def _write_flat(folder: Path, blocks: int) -> None:
    with open(folder / "train.bin", "wb") as file:
        file.writelines(_repeated(lambda rows: np.concatenate(rows).astype("<u2").tobytes(), blocks))


def _write_megatron(folder: Path, blocks: int) -> None:
    _write_flat(folder, blocks)
    lengths = np.tile(np.array([len(row) for row in _rows(False)], "<i4"), blocks)
    tables = lengths, 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.arange(len(lengths) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    (folder / "train.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))


def _table(rows: List[Any], is_chat: bool = False) -> Any:
    import pyarrow as pa

    ids, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)]).astype(np.int32)
    columns = {"input_ids": ids}
    if is_chat:  # In the types that `datasets` gives them.
        is_ignored = (np.arange(len(ids)) // 128 % 2 == 0) | (ids == VOCAB_SIZE)
        columns.update(
            attention_mask=np.ones(len(ids), np.int8), labels=np.where(is_ignored, -100, ids.astype(np.int64))
        )
    return pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()})


def _write_arrow(folder: Path, blocks: int, is_chat: bool = False) -> None:
    import pyarrow as pa

    tables = _repeated(lambda rows: _table(rows, is_chat), blocks)
    with pa.ipc.new_stream(str(folder / "train.arrow"), tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table, _BATCH_ROWS)


def _write_parquet(folder: Path, blocks: int) -> None:
    import pyarrow.parquet as pq

    is_timed = blocks <= _BLOCKS["parquet"]
    tables = _repeated(lambda rows: _table(rows if is_timed else [row.astype(np.int64) for row in rows]), blocks)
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


def _write_array_record(folder: Path, blocks: int) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    def encode(rows: List[Any]) -> List[bytes]:
        entries = ({"key": "input_ids", "value": {"int64_list": {"value": row.tolist()}}} for row in rows)
        return [example(features={"feature": [entry]}).SerializeToString() for entry in entries]

    options = "group_size:1" if blocks <= _BLOCKS["array_record"] else "group_size:16,uncompressed"
    example, writer = _example_class(), ArrayRecordWriter(str(folder / "train.array_record"), options)
    for record in (record for block in _repeated(encode, blocks) for record in block):
        writer.write(record)
    writer.close()


def _write_jsonl(folder: Path, blocks: int) -> None:
    def encode(rows: List[Any]) -> bytes:
        return "".join(json.dumps({"input_ids": row.tolist()}, separators=(",", ":")) + "\n" for row in rows).encode()

    with open(folder / "train.jsonl", "wb") as file:
        file.writelines(_repeated(encode, blocks))


_WRITERS: Dict[str, Callable[[Path, int], None]] = {
    "flat": _write_flat,
    "megatron": _write_megatron,
    "arrow": _write_arrow,
    "chat_arrow": lambda *arguments: _write_arrow(*arguments, is_chat=True),
    "parquet": _write_parquet,
    "array_record": _write_array_record,
    "jsonl": _write_jsonl,
}


def corpus(store: str, blocks: int) -> Path:
    """The store's one large file. It is made on first use."""
    folder, unfinished = WORK / f"{store}_of_{blocks}_blocks", WORK / f"{store}_{blocks}.unfinished"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        _WRITERS[store](unfinished, blocks)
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
        with open(path, "rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass

    return work


def numpy_maximum(path: str, dtype: str) -> Work:
    """Over the mapped file, as bare unsigned numbers."""

    def work() -> None:
        values = np.asarray(np.memmap(path, f"u{np.dtype(dtype).itemsize}", "r"))
        max(values[start : start + _NUMPY_BLOCK].max() for start in range(0, len(values), _NUMPY_BLOCK))

    return work


def pyarrow_decoding(path: str) -> Work:
    import pyarrow.parquet as pq

    def work() -> None:
        for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches(512, use_threads=False):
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


def orjson_loop(path: str) -> Work:
    import orjson

    def work() -> int:
        with open(path, "rb") as file:
            lists = (orjson.loads(line)["input_ids"] for line in file)
            return sum(min(ids) < 0 or max(ids) >= VOCAB_SIZE for ids in lists)

    return work


def measure(store: str, rounds: int) -> Iterator[Target]:
    path = corpus(store, _BLOCKS[store])
    peers = {
        "parquet": [("pyarrow_decoding",), ("polars",)],
        "array_record": [("reader_with_protobuf",)],
        "jsonl": [("orjson_loop",)],
    }.get(store) or [("reading",), ("numpy_maximum", _DTYPES[store])]
    contestants = [
        Contestant("auditor", "benchmarks.stores:auditor", [path, 1]),
        *(Contestant(name, f"benchmarks.stores:{name}", [path, *rest]) for name, *rest in peers),
        Contestant("one block", "benchmarks.stores:auditor", [corpus(store, 1), 1], is_compared=False),
        Contestant("two workers", "benchmarks.stores:auditor", [path, 2]),
        Contestant("two processes", "benchmarks.stores:auditor", [path, 1], processes=2),
    ]
    times = race(store, contestants, rounds, [path])
    ours, blocks = times["auditor"], _BLOCKS[store]
    # What any audit costs, such as its sample, is taken off.
    scan = [(whole - one) * blocks / (blocks - 1) for whole, one in zip(ours.cpu, times["one block"].cpu)]
    if store == "parquet":
        yield Target("parquet: auditor / pyarrow's decoding", ratio(scan, times["pyarrow_decoding"].cpu), at_most=1.2)
        yield Target("parquet: auditor / polars", ratio(scan, times["polars"].cpu))
    elif store in _DTYPES:
        peer = slowest(times["reading"], times["numpy_maximum"])
        yield Target(f"{store}: auditor / slower of reading and NumPy", ratio(scan, peer.cpu), at_most=1.5)
        yield Target(f"{store}: the same, with start-up", ratio(ours.cpu, peer.cpu))
    else:
        name = peers[0][0]
        yield Target(
            f"{store}: {name} / auditor", ratio(times[name].cpu, scan), at_least=1 if store == "jsonl" else 2.5
        )
    limit = ratio(ours.wall, times["two processes"].wall).times(2)
    yield Target(
        f"{store}: speed-up of two workers", ratio(ours.wall, times["two workers"].wall), at_least=min(1.7, limit.low)
    )
    yield Target(f"{store}: speed-up of two separate processes", limit)


def peak_megabytes(path: Path) -> int:
    program = (
        f"from benchmarks.stores import auditor; auditor({str(path)!r}, 2)(); print(open('/proc/self/status').read())"
    )
    status = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 // 10**6


def measure_memory(store: str) -> bool:
    """These files are written with options that are quick, and removed afterwards."""
    probe, peaks = corpus(store, _BLOCKS[store] + 1), []
    block_bytes = probe.stat().st_size // (_BLOCKS[store] + 1)
    shutil.rmtree(probe.parent)
    for size in (600 * 10**6, 6 * 10**9):
        path = corpus(store, -(-size // block_bytes))
        peaks.append(peak_megabytes(path))
        shutil.rmtree(path.parent)
    print(f"{store:14}{peaks[0]:5} MB for 600 MB{peaks[1]:5} MB for 6 GB", flush=True)
    return max(peaks) < 300


def main(arguments: List[str]) -> int:
    stores = [store for store in _BLOCKS if store in arguments] or list(_BLOCKS)
    if "--memory" in arguments:
        return int(not all([measure_memory(store) for store in stores]))  # noqa: C419
    return report([target for store in stores for target in measure(store, rounds=7)])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
