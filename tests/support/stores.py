"""Writes and loads the same records in every store, with none of the auditor's own code."""

import gzip
import json
import struct
import sys
from typing import Any, NamedTuple, Optional

import numpy as np
import pytest

from tests.support import tfr
from tests.support.records import framed, split_records

ROWS_IN_A_PIECE = 7  # In each batch, row group or chunk, so that small files can be split.
_MEGATRON_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def pyarrow():
    return pytest.importorskip("pyarrow", minversion="15")


def zstd():
    return pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def table_of(records):
    return records if hasattr(records, "schema") else pyarrow().Table.from_pylist(records)


def write_arrow(path, records, as_file=False, rows=ROWS_IN_A_PIECE, **options):
    pa, table = pyarrow(), table_of(records)
    path.parent.mkdir(parents=True, exist_ok=True)
    new = pa.ipc.new_file if as_file else pa.ipc.new_stream
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return path


def load_arrow(path):
    pa, content = pyarrow(), path.read_bytes()
    return (pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream)(content).read_all().to_pylist()


def write_saved_dataset(folder, *shards):
    """As `save_to_disk` lays it out."""
    names = [f"data-{number:05d}-of-{len(shards):05d}.arrow" for number in range(len(shards))]
    for name, records in zip(names, shards):
        write_arrow(folder / name, records)
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    (folder / "dataset_info.json").write_text("{}")
    return folder


def write_parquet(path, records, **options):
    table = table_of(records)
    import pyarrow.parquet as pq

    pq.write_table(table, path, **{"row_group_size": ROWS_IN_A_PIECE, **options})
    return path


def load_parquet(path):
    import pyarrow.parquet as pq

    return pq.read_table(path, page_checksum_verification=True).to_pylist()


def write_jsonl(path, records):
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def load_jsonl(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()]


def array_record():
    return pytest.importorskip("array_record.python.array_record_module")


def write_array_record(path, records, options=f"group_size:{ROWS_IN_A_PIECE}"):
    writer = array_record().ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record if isinstance(record, bytes) else tfr.example(record))
    writer.close()
    return path


def load_array_record(path):
    reader = array_record().ArrayRecordReader(str(path))
    assert reader.ok()
    return [_parsed(payload) for payload in reader.read_all()]


def _varints(data):
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value - 2**64 if value >> 63 else value
            value = shift = 0


def _fields(data):
    """The bodies of a message's fields, all of which have a length."""
    while data:
        start = next(index for index in range(1, 11) if data[index] < 0x80) + 1
        end = start + next(_varints(data[1:start]))
        yield data[start:end]
        data = data[end:]


def _parsed(payload):
    entries = (list(_fields(entry)) for entry in _fields(next(_fields(payload))))
    return {name.decode(): list(_varints(b"".join(_fields(next(_fields(value)))))) for name, value in entries}


def write_tfrecord(path, records):
    path.write_bytes(framed(*records))
    return path


def load_tfrecord(path):
    return [_parsed(record[12:-4]) for record in split_records(path.read_bytes())]


def _joined(records, dtype):
    return np.array([value for record in records for value in record["tokens"]], np.int64).astype(dtype)


def write_megatron(path, records, dtype="int32", boundaries=None, modes=None, is_fairseq=False):
    lengths = np.array([len(record["tokens"]) for record in records], "<i4")
    offsets = ((np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize).astype("<i8")
    boundaries = np.array(range(len(records) + 1) if boundaries is None else boundaries, "<i8")
    index = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, _MEGATRON_CODES[dtype], len(records))
    if is_fairseq:
        index += lengths.tobytes() + offsets.tobytes()
    else:
        index += struct.pack("<Q", len(boundaries)) + lengths.tobytes() + offsets.tobytes() + boundaries.tobytes()
    path.with_suffix(".idx").write_bytes(index + bytes(modes or ()))
    path.write_bytes(_joined(records, dtype).tobytes())
    return path


def load_megatron(path, header_bytes=34):
    index, content = path.with_suffix(".idx").read_bytes(), path.read_bytes()
    code, count = struct.unpack_from("<BQ", index, 17)
    dtype = next(name for name, number in _MEGATRON_CODES.items() if number == code)
    lengths = np.frombuffer(index, "<i4", count, header_bytes)
    offsets = np.frombuffer(index, "<i8", count, header_bytes + 4 * count)
    return [{"tokens": np.frombuffer(content, dtype, n, at).tolist()} for n, at in zip(lengths, offsets)]


def write_datatrove(path, records, dtype="uint16"):
    ids, ends = _joined(records, dtype), np.cumsum([len(record["tokens"]) for record in records]).astype("<u8")
    path.write_bytes(ids.tobytes())
    path.with_suffix(".ds.index").write_bytes(ends.tobytes())
    path.with_suffix(".ds.metadata").write_text(f"gpt2|{ids.itemsize}\n{len(ids)}\n{len(ids)} T")
    path.with_suffix(".ds.loss").write_bytes((ids % 2).astype(bool).tobytes())
    return path


def load_datatrove(path):
    ids, ends = np.fromfile(path, "<u2"), np.fromfile(path.with_suffix(".ds.index"), "<u8").astype(int)
    return [{"tokens": row.tolist()} for row in np.split(ids, ends[:-1])]


def write_npy(path, records, dtype="<i4", order="C"):
    np.save(path, np.array([record["tokens"] for record in records], dtype, order=order))
    return path


def load_npy(path):
    return [{"tokens": row} for row in np.load(path).tolist()]


def write_bare(path, ids, dtype="uint16"):
    path.write_bytes(np.array(ids, np.int64).astype(dtype).tobytes())
    return path


def write_llmc(path, ids):
    path.write_bytes(struct.pack("<3i1012x", 20240520, 1, len(ids)) + np.array(ids, "<u2").tobytes())
    return path


def write_dolma(path, ids, dtype="uint16"):
    rows = f"0,{len(ids) // 2},a,docs.jsonl.gz,0\n{len(ids) // 2},{len(ids)},b,docs.jsonl.gz,1\n"
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(rows.encode()))
    return write_bare(path, ids, dtype)


class Store(NamedTuple):
    name: str  # Of its file.
    write: Any
    load: Any
    options: Optional[dict] = None

    def written(self, folder, records):
        folder.mkdir(exist_ok=True)
        return self.write(folder / self.name, records, **(self.options or {}))


TFRECORD = Store("train.tfrecord", write_tfrecord, load_tfrecord)
WITH_FEATURES = {
    "arrow stream": Store("train.arrow", write_arrow, load_arrow),
    "arrow file": Store("train.arrow", write_arrow, load_arrow, {"as_file": True, "compression": "zstd"}),
    "parquet": Store("train.parquet", write_parquet, load_parquet),
    "array_record": Store("train.array_record", write_array_record, load_array_record),
    "jsonl": Store("train.jsonl", write_jsonl, load_jsonl),
    "gzipped jsonl": Store("train.jsonl.gz", write_jsonl, load_jsonl),
}
BARE = {
    "megatron": Store("train.bin", write_megatron, load_megatron),
    "datatrove": Store("train.ds", write_datatrove, load_datatrove),
    "npy": Store("train.npy", write_npy, load_npy),
    "column-major npy": Store("train.npy", write_npy, load_npy, {"dtype": ">i8", "order": "F"}),
}
STORES = {**WITH_FEATURES, **BARE}


def token_records(count=60, length=24):
    return [{"tokens": [2 + (7 * row + 3 * i) % 97 for i in range(length - 1)] + [1]} for row in range(count)]


def kinds(report):
    return [finding.kind for finding in report.findings]
