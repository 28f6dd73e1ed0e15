"""Generates the benchmark's TFRecord corpora, from a fixed seed."""

import gzip
import itertools
import shutil
import struct
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import google_crc32c
import numpy as np

from benchmarks.timing import WORK

VOCAB_SIZE = 33708
IGNORED = -100
SHARDS = 16
CORPUS_BYTES = 304 * 10**6
# Each shape's features that index the word table. A bad id is planted in the first, once in each block of records.
ID_FEATURES = {
    **dict.fromkeys(("short", "long", "leaky", "gzip", "large", "one_file"), ("targets", "inputs")),
    **dict.fromkeys(("masked_lm", "chat"), ("input_ids", "labels")),
    **dict.fromkeys(("bert", "bert_leaky"), ("input_ids", "masked_lm_ids")),
}
_FLOATS, _INTEGERS = 0x12, 0x1A
_EOS, _CLS, _SEP, _MASK = 1, 101, 102, 103
Block = Dict[str, List[bytes]]  # Each feature's packed values, record by record.


def corpus(name: str) -> Path:
    """The folder of one of ID_FEATURES, of `N_datasets` or of `N_shards`. It is made on first use."""
    folder = WORK / name
    if folder.exists():
        return folder
    unfinished = WORK / f"{name}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    count, _, things = name.partition("_")
    if name in SHAPES:
        _write_shape(unfinished, name)
    elif name == "bert_leaky":
        records = _records(_bert(np.random.default_rng(0), pad=-1), is_shuffled=True)
        (unfinished / "bench-train-00000-of-00001").write_bytes(b"".join(records) * 4)
    elif name == "gzip":
        for shard in shards(corpus("short")):
            (unfinished / shard.name).write_bytes(gzip.compress(shard.read_bytes(), compresslevel=6))
    elif name == "large":
        _write_shape(unfinished, "short", 4 * SHARDS)
    elif name == "one_file":
        with open(unfinished / "bench-train-00000-of-00001", "wb") as joined:
            joined.writelines(shard.read_bytes() for shard in shards(corpus("large")))
    else:
        {"datasets": _write_datasets, "shards": _write_small_shards}[things](unfinished, int(count))
    return unfinished.rename(folder)


def shards(folder: Path) -> List[Path]:
    return sorted(folder.glob("*-train-*"))


def records_of(shape: str, size: float, seed: int) -> Iterator[bytes]:
    """So many bytes of them."""
    random = np.random.default_rng(seed)
    for record in (one for _ in itertools.count() for one in _records(SHAPES[shape](random), shape == "bert")):
        yield record
        size -= len(record)
        if size <= 0:
            return


def _write_shape(folder: Path, shape: str, count: int = SHARDS) -> None:
    """The shards are nearly copies of one, which is far too long for a processor to learn."""
    records = list(records_of(shape, CORPUS_BYTES / SHARDS, seed=0))
    for index in range(count):
        (folder / f"bench-train-{index:05d}-of-{count:05d}").write_bytes(b"".join(records[index : index - count]))


def _write_datasets(folder: Path, count: int) -> None:
    """Each has a vocabulary of 1,000 words and ten small shards."""
    random = np.random.default_rng(0)
    for name in (f"set{index}" for index in range(count)):
        (folder / f"vocab.{name}.tokens").write_text("".join(f"{name}_{word}\n" for word in range(1000)))
        block = {feature: _packed(*_sentences(random, 200, 10, 50, 1000)) for feature in ("inputs", "targets")}
        records = list(_records(block))
        for index in range(10):
            (folder / f"{name}-train-{index:05d}-of-00010").write_bytes(b"".join(records[index::10]))


def _write_small_shards(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    records = itertools.chain.from_iterable(_records(_short(random)) for _ in itertools.count())
    for index in range(count):
        (folder / f"bench-train-{index:05d}-of-{count:05d}").write_bytes(b"".join(itertools.islice(records, 20)))


def _words(random: Any, shape: Any, first: int = 2, stop: int = VOCAB_SIZE) -> Any:
    """The id of rank r has a probability proportional to 1 / r."""
    weights = np.cumsum(1 / np.arange(1, stop - first + 1))
    return first + np.searchsorted(weights, random.random(shape) * weights[-1])


def _sentences(random: Any, count: int, shortest: int, longest: int, stop: int = VOCAB_SIZE) -> Tuple[Any, Any]:
    """A row of ids for each, and its length up to the EOS."""
    ids, lengths = _words(random, (count, longest), stop=stop), random.integers(shortest, longest + 1, count)
    ids[np.arange(count), lengths - 1] = _EOS
    return ids, lengths


def _planted(random: Any, ids: Any) -> Any:
    """Every contestant must find this id, which shows that it looked."""
    ids = ids.copy()
    ids[random.integers(len(ids)), 1] = VOCAB_SIZE
    return ids


def _translations(random: Any, count: int, shortest: int, longest: int) -> Block:
    targets, lengths = _sentences(random, count, shortest, longest)
    inputs = _packed(*_sentences(random, count, shortest, longest))
    return {"inputs": inputs, "targets": _packed(_planted(random, targets), lengths)}


def _short(random: Any) -> Block:
    return _translations(random, 10_000, 10, 50)


def _long(random: Any) -> Block:
    return _translations(random, 300, 1024, 1024)


def _leaky(random: Any) -> Block:
    """Each record's inputs end in one to four -1, before the EOS."""
    block = _short(random)
    pads = random.integers(1, 5, len(block["inputs"])).tolist()
    block["inputs"] = [ids[:-1] + _varint(2**64 - 1) * count + ids[-1:] for ids, count in zip(block["inputs"], pads)]
    return block


def _labelled(random: Any, is_ignored: Any) -> Block:
    ids, _ = _sentences(random, len(is_ignored), 1024, 1024)
    return {"input_ids": _packed(_planted(random, ids)), "labels": _packed(np.where(is_ignored, IGNORED, ids))}


def _masked_lm(random: Any) -> Block:
    return _labelled(random, random.random((100, 1024)) < 0.85)


def _chat(random: Any) -> Block:
    return _labelled(random, np.tile(np.arange(1024) // 128 % 2 == 0, (150, 1)))


def _bert(random: Any, pad: int = 0) -> Block:
    """The seven features of BERT's create_pretraining_data.py, with its default lengths.

    Each record has them in another order, as in the files that it wrote through protobuf's C++ library.
    """
    count, places = 1500, np.arange(128)
    lengths = random.integers(32, 129, (count, 1))
    second = random.integers(8, lengths - 8)
    is_token = places < lengths
    ids = np.where((places == second - 1) | (places == lengths - 1), _SEP, _words(random, (count, 128), first=1000))
    ids[:, 0] = _CLS
    is_predicted = np.arange(20) < np.round(lengths * 0.15)
    positions = np.sort(random.integers(1, lengths - 1, (count, 20))) * is_predicted
    rows = np.arange(count)[:, None]
    answers = ids[rows, positions] * is_predicted
    ids[rows, positions] = np.where(is_predicted, _MASK, _CLS)
    return {
        "input_ids": _packed(_planted(random, np.where(is_token, ids, pad))),
        "input_mask": _packed(is_token),
        "segment_ids": _packed(is_token & (places >= second)),
        "masked_lm_positions": _packed(positions),
        "masked_lm_ids": _packed(answers),
        "masked_lm_weights": [row.tobytes() for row in is_predicted.astype("<f4")],
        "next_sentence_labels": _packed(random.integers(0, 2, (count, 1))),
    }


SHAPES = {"short": _short, "long": _long, "leaky": _leaky, "masked_lm": _masked_lm, "chat": _chat, "bert": _bert}


def _packed(rows: Any, lengths: Sequence[int] = ()) -> List[bytes]:
    """Each row's first `lengths` values, or all of them, as varints."""
    ends = np.cumsum(lengths if len(lengths) else [rows.shape[1]] * len(rows))
    values = rows[np.arange(rows.shape[1]) < np.diff(ends, prepend=0)[:, None]].astype(np.int64).view(np.uint64)
    shifts = np.arange(0, int(values.max()).bit_length() or 1, 7, dtype=np.uint64)
    sizes = 1 + sum((values >> shift > 0 for shift in shifts[1:]), np.zeros(len(values), int))
    digits = np.stack([(values >> shift).astype(np.uint8) & 0x7F for shift in shifts], axis=1)
    digits[np.arange(len(shifts)) < sizes[:, None] - 1] |= 0x80
    packed = digits[np.arange(len(shifts)) < sizes[:, None]].tobytes()
    stops = np.cumsum(sizes)[ends - 1].tolist()
    return [packed[start:stop] for start, stop in zip([0, *stops], stops)]


def _records(block: Block, is_shuffled: bool = False) -> Iterator[bytes]:
    entries = [[_lead_in(name, len(values)) + values for values in column] for name, column in block.items()]
    chance = Random(0)
    for row in zip(*entries):
        payload = _field(0x0A, b"".join(chance.sample(row, len(row)) if is_shuffled else row))
        yield b"".join((_header(len(payload)), payload, _checksum(payload)))


@lru_cache(maxsize=None)
def _lead_in(name: str, size: int) -> bytes:
    """All of a map entry that comes before its `size` bytes of values."""
    value = _field(_FLOATS if name.endswith("_weights") else _INTEGERS, _field(0x0A, bytes(size)))
    return _field(0x0A, _field(0x0A, name.encode()) + _field(0x12, value))[:-size]


@lru_cache(maxsize=None)
def _header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + _checksum(length)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _field(tag: int, body: bytes) -> bytes:
    return bytes([tag]) + _varint(len(body)) + body


@lru_cache(maxsize=None)
def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
