"""Ten times the `.npy` or Megatron shards, and a `.pt` or `.npz` of 1 GB beside its own reader."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from typing import Iterator

import numpy as np

from benchmarks.timing import WORK, Contestant, Target, Work, interval, python_of, race, ratio, report

VOCAB_SIZE = 50257
_FEW, _MANY = 400, 4000
_ROWS, _LENGTH = 2**17, 1024  # Of int64, which makes 1 GiB.
_PEAK = """
import re, sys, t2t_guard
assert t2t_guard.audit(sys.argv[1], vocab_size=int(sys.argv[2]), workers=1).bad_records == 1
print(re.search(r"VmHWM:\\s*([0-9]+)", open("/proc/self/status").read())[1])
"""


def _ids(rows: int, length: int) -> np.ndarray:
    return (VOCAB_SIZE ** np.random.default_rng(0).random((rows, length))).astype(np.int64) - 1


def _write_shards(folder: Path, store: str, count: int) -> None:
    ids = _ids(16, 64).astype("<i4")
    tables = np.full(16, 64, "<i4"), np.arange(16, dtype="<i8") * 256, np.arange(17, dtype="<i8")
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, 16, 17) + b"".join(table.tobytes() for table in tables)
    for number in range(count):
        ids[0, :2] = divmod(number, 1000)  # No two are copies.
        if store == "npy":
            np.save(folder / f"train_{number:05d}.npy", ids)
        else:
            (folder / f"train_{number:05d}_text_document.bin").write_bytes(ids.tobytes())
            (folder / f"train_{number:05d}_text_document.idx").write_bytes(index)


def write_large(path: str) -> None:
    ids = np.tile(_ids(1024, _LENGTH), (_ROWS // 1024, 1))
    ids[-9, 9] = VOCAB_SIZE
    if path.endswith(".npz"):
        np.savez(path, input_ids=ids)
    else:
        import torch

        torch.save({"input_ids": torch.from_numpy(ids)}, path)


def auditor(path: str) -> Work:
    import t2t_guard

    return lambda: t2t_guard.audit(path, vocab_size=VOCAB_SIZE, workers=1).records


def own_reader(path: str) -> Work:
    """It only loads the ids, and checks none."""
    if path.endswith(".npz"):
        return lambda: len(np.load(path)["input_ids"])
    import torch

    return lambda: len(torch.load(path)["input_ids"])


def bare_read(path: str) -> Work:
    def work() -> None:
        room = bytearray(2**22)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(room):
                pass

    return work


def _growth(store: str, folder: Path) -> Iterator[Target]:
    contestants = []
    for count in (_FEW, _MANY):
        (folder / str(count)).mkdir(parents=True)
        _write_shards(folder / str(count), store, count)
        contestants.append(
            Contestant(f"{count} shards", "benchmarks.arrays:auditor", [folder / str(count)], is_compared=False)
        )
    few, many = race(f"{store}, in many shards", contestants, 3).values()
    yield Target(f"{store}: CPU for ten times the shards", ratio(many.cpu, few.cpu), at_most=12)


def _large(store: str, folder: Path) -> Iterator[Target]:
    folder.mkdir(parents=True)
    path, stack = folder / f"train.{store}", "formats" if store == "pt" else None
    program = f"from benchmarks.arrays import write_large; write_large({str(path)!r})"
    subprocess.run([python_of(stack), "-c", program], check=True)
    contestants = [
        Contestant("t2t-audit", "benchmarks.arrays:auditor", [path]),
        Contestant("its own reader", "benchmarks.arrays:own_reader", [path], stack),
        Contestant("a bare read", "benchmarks.arrays:bare_read", [path]),
    ]
    ours, own, bare = race(f"A .{store} file", contestants, 3, [path]).values()
    yield Target(f"{store}: CPU against loading it", ratio(ours.cpu, own.cpu), at_most=1.5)
    yield Target(f"{store}: CPU against a bare read", ratio(ours.cpu, bare.cpu))
    if os.path.exists("/proc/self/status"):
        peak = int(subprocess.check_output([sys.executable, "-c", _PEAK, str(path), str(VOCAB_SIZE)]))
        yield Target(f"{store}: peak memory, MB", interval([peak * 1024 / 1e6]), at_most=300)


def main() -> int:
    targets, folder = [], WORK / "arrays"
    for store in sys.argv[1:] or ("npy", "megatron", "npz", "pt"):
        shutil.rmtree(folder, ignore_errors=True)
        targets += (_large if store in ("npz", "pt") else _growth)(store, folder)
    shutil.rmtree(folder)
    return report(targets)


if __name__ == "__main__":
    sys.exit(main())
