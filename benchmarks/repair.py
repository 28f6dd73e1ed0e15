"""A repair of a leak in every row, both audits included, beside pyarrow's plain copy of the Parquet file.

With `--memory`, its peak on a small and on a ten times larger file instead.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator, List

import numpy as np

from benchmarks.timing import WORK, Contestant, Target, Work, race, ratio, report
from tests.support import tfr
from tests.support.records import framed

VOCAB_SIZE, LENGTH, EOS = 50257, 512, 1
_BLOCK_ROWS, _BLOCKS = 1000, 12
# In plain copies. The last two are a fifth of what the repair took when it mended one record at a time.
TARGETS = {"parquet": 3.5, "arrow": 13.5 / 5, "tfrecord": 18.6 / 5}


def _block(seed: int) -> Any:
    """Words, an EOS, and then -1 under a mask of 0 and labels of -100."""
    random = np.random.RandomState(seed)
    ids, ends = random.randint(2, VOCAB_SIZE, (_BLOCK_ROWS, LENGTH)), random.randint(256, LENGTH, (_BLOCK_ROWS, 1))
    ids[np.arange(LENGTH) == ends - 1] = EOS
    mask = np.arange(LENGTH) < ends
    columns = {"input_ids": np.where(mask, ids, -1).astype(np.int32), "attention_mask": mask.astype(np.int8)}
    return {**columns, "labels": np.where(mask, ids, -100)}


def _tables(blocks: int) -> Iterator[Any]:
    import pyarrow as pa

    offsets = np.arange(_BLOCK_ROWS + 1, dtype=np.int32) * LENGTH
    for seed in range(blocks):
        yield pa.table({name: pa.ListArray.from_arrays(offsets, one.ravel()) for name, one in _block(seed).items()})


def corpus(store: str, blocks: int) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = WORK / f"leaks-{store}-{blocks}" / f"train.{store}"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path.parent}.part", "wb") as stream:
        if store == "tfrecord":  # Encoding is slow, so its blocks are all the first.
            columns = {name: values.tolist() for name, values in _block(0).items()}
            rows = (dict(zip(columns, row)) for row in zip(*columns.values()))
            stream.writelines([framed(*map(tfr.example, rows))] * blocks)
        else:
            new = pq.ParquetWriter if store == "parquet" else pa.ipc.new_stream
            with new(stream, next(_tables(1)).schema) as writer:
                for table in _tables(blocks):
                    writer.write_table(table)
    return Path(stream.name).rename(path)


def repair(path: str) -> Work:
    from t2t_guard import audit

    def work() -> int:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            found = audit(path, vocab_size=VOCAB_SIZE, pad_id=0, eos_id=EOS, workers=1, repair_dir=f"{folder}/out")
        assert found.status == "clean" and found.repair
        return found.repair.mended

    return work


def plain_copy(path: str) -> Work:
    import pyarrow.parquet as pq

    def work() -> int:
        source = pq.ParquetFile(path)
        with tempfile.TemporaryFile(dir=WORK) as copy, pq.ParquetWriter(copy, source.schema_arrow) as writer:
            for group in range(source.num_row_groups):
                writer.write_table(source.read_row_group(group, use_threads=False))
        return int(source.metadata.num_rows)

    return work


def measure(rounds: int) -> List[Target]:
    files = {store: corpus(store, _BLOCKS) for store in TARGETS}
    contestants = [Contestant(store, "benchmarks.repair:repair", [path]) for store, path in files.items()]
    copy = Contestant("pyarrow's plain copy", "benchmarks.repair:plain_copy", [files["parquet"]])
    timings = race("A leak in every row", [copy, *contestants], rounds, list(files.values()))
    return [
        Target(f"repair of {store}, in plain copies", ratio(timings[store].cpu, timings[copy.name].cpu), at_most=limit)
        for store, limit in TARGETS.items()
    ]


def has_flat_memory(store: str) -> bool:
    peaks = []
    for blocks in (10, 100):
        path = corpus(store, blocks)
        code = f"from benchmarks.repair import repair; repair({str(path)!r})(); print(open('/proc/self/status').read())"
        status = subprocess.check_output([sys.executable, "-c", code], text=True)
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) // 1024)
        print(f"{store:10}{peaks[-1]:5} MB for a file of {path.stat().st_size // 10**6} MB", flush=True)
        shutil.rmtree(path.parent)
    return peaks[1] < 1.25 * peaks[0]


def main(arguments: List[str]) -> int:
    if "--memory" in arguments:
        return int(not all([has_flat_memory(store) for store in TARGETS]))  # noqa: C419
    return report(measure(int(arguments[0]) if arguments else 9))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
