"""Generates the benchmark's corpora: two features of Zipf-distributed ids a record, from a fixed seed."""

import gzip
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterator, List, NamedTuple

import numpy as np

from t2t_guard.auditor.formats.tfrecord.framing import frame
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, TAG_3, encode_field, encode_varint

VOCAB_SIZE = 33708
FEATURES = ("inputs", "targets")
SHARDS = 16
CORPUS_BYTES = 608 * 10**6
_IDS_PER_BLOCK = 600_000


class Shape(NamedTuple):
    shortest: int
    longest: int
    leaks: bool = False  # Each record's inputs end in one to four -1, before the EOS.


SHAPES = {"short": Shape(10, 50), "long": Shape(1024, 1024), "leaky": Shape(10, 50, leaks=True)}


def corpus(root: Path, name: str) -> Path:
    """The folder of one of SHAPES, or of `short` as `gzip` or as `one_file`. It is made on first use."""
    folder = root / name
    if folder.exists():
        return folder
    unfinished = root / f"{name}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    if name in SHAPES:
        _generate(unfinished, SHAPES[name])
    elif name == "gzip":
        for shard in shards(corpus(root, "short")):
            (unfinished / shard.name).write_bytes(gzip.compress(shard.read_bytes(), compresslevel=6))
    else:
        with open(unfinished / "bench-train-00000-of-00001", "wb") as joined:
            joined.writelines(shard.read_bytes() for shard in shards(corpus(root, "short")))
    return unfinished.rename(folder)


def shards(folder: Path) -> List[Path]:
    return sorted(folder.glob("bench-train-*"))


def _generate(folder: Path, shape: Shape) -> None:
    random = np.random.default_rng(0)
    for index in range(SHARDS):
        with open(folder / f"bench-train-{index:05d}-of-{SHARDS:05d}", "wb") as shard:
            while shard.tell() < CORPUS_BYTES / SHARDS:
                shard.writelines(_records(random, shape))


def _records(random: Any, shape: Shape) -> Iterator[bytes]:
    count = _IDS_PER_BLOCK // (shape.shortest + shape.longest)
    inputs, targets = (_packed_ids(random, shape, count) for _ in FEATURES)
    # Every contestant must find these, which shows that it looked.
    planted = random.integers(count)
    targets[planted] = encode_varint(VOCAB_SIZE) + targets[planted]
    padding = random.integers(1, 5, count) if shape.leaks else np.zeros(count, int)
    minus_one, eos = encode_varint(-1), encode_varint(1)
    for source, target, pads in zip(inputs, targets, padding.tolist()):
        source, target = source + minus_one * pads + eos, target + eos
        entries = _lead_in(b"inputs", len(source)) + source + _lead_in(b"targets", len(target)) + target
        yield frame(encode_field(TAG_1, entries))


def _packed_ids(random: Any, shape: Shape, count: int) -> List[bytes]:
    """Sequences without their EOS. The id of rank r has a probability proportional to 1 / r."""
    lengths = random.integers(shape.shortest, shape.longest + 1, count) - 1
    weights = np.cumsum(1 / np.arange(1, VOCAB_SIZE - 1))
    ids = 2 + np.searchsorted(weights, random.random(lengths.sum()) * weights[-1])
    sizes = 1 + (ids >= 2**7) + (ids >= 2**14)
    digits = np.stack([ids >> 7 * i & 0x7F | (sizes > i + 1) << 7 for i in range(3)], axis=1).astype(np.uint8)
    packed = digits[np.arange(3) < sizes[:, None]].tobytes()
    ends = np.cumsum(sizes)[np.cumsum(lengths) - 1].tolist()
    return [packed[start:end] for start, end in zip([0, *ends], ends)]


@lru_cache(maxsize=None)
def _lead_in(name: bytes, size: int) -> bytes:
    """All of a map entry that comes before its `size` bytes of ids."""
    value = encode_field(TAG_3, encode_field(TAG_1, bytes(size)))
    return encode_field(TAG_1, encode_field(TAG_1, name) + encode_field(TAG_2, value))[:-size]
