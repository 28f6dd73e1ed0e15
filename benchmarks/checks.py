"""What all default checks cost, on each shape with a dev split of 1% beside it.

The peer is the last release that only scanned, and compared no labels, shards or splits. It is built from git.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus, stores
from benchmarks.timing import REPOSITORY, WORK, Contestant, Target, Work, race, ratio, report

_SCAN_ONLY = "b55ada7"
_SHAPES = (*corpus.SHAPES, "gzip", "50000_shards")
_STORES = tuple(
    name for name, store in stores.STORES.items() if store.layout != "tensors"
)  # The peer cannot read those.
_SLOW = ("50000_shards", "gzip", "word_ids_jsonl", "offsets_jsonl")


def auditor(folder: str, vocab_size: int, checkout: str) -> Work:
    sys.path.insert(0, checkout)
    from t2t_guard import audit

    def work() -> int:
        report = audit(folder, vocab_size=vocab_size, dtype="uint16", workers=1)
        assert not {"duplicate_shard", "split_overlap"} & set(report.counts), report.counts
        return report.records

    return work


def built(commit: str) -> Path:
    folder = WORK / commit
    if not list(folder.glob("t2t_guard/auditor/formats/_native.*")):
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
        subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=folder, check=True)
    return folder


def write_records(folder: Path, name: str, share: float) -> None:
    for path in corpus.corpus(name).iterdir():
        os.link(path, folder / path.name)
    size = share * sum(path.stat().st_size for path in corpus.corpus("short" if name == "gzip" else name).iterdir())
    content = b"".join(corpus.records_of(name if name in corpus.SHAPES else "short", size, seed=1))
    (folder / "bench-dev-00000-of-00001").write_bytes(gzip.compress(content) if name == "gzip" else content)


def write_store(folder: Path, name: str, share: float) -> None:
    store = stores.STORES[name]
    stores.WRITERS[store.layout](folder, store._replace(blocks=1, seed=1, block_size=share * store.blocks))
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.replace("train", "dev")))
    stores.WRITERS[store.layout](folder, store)


def measure(name: str, share: float, rounds: int) -> Target:
    size = stores.VOCAB_SIZE if name in _STORES else corpus.VOCAB_SIZE
    checkouts = {"all checks": REPOSITORY, "scan only": built(_SCAN_ONLY)}
    with tempfile.TemporaryDirectory(dir=WORK, prefix="checks") as folder:
        (write_store if name in _STORES else write_records)(Path(folder), name, share)
        contestants = [
            Contestant(who, "benchmarks.checks:auditor", [folder, size, at]) for who, at in checkouts.items()
        ]
        rounds = min(rounds, 9) if name in _SLOW else rounds
        ours, theirs = race(name, contestants, rounds, list(Path(folder).iterdir())).values()
    cost = ratio(ours.cpu, theirs.cpu)
    return Target(f"{name}: all checks / scan only", cost, at_most=1.2)


def main() -> int:
    names = (*_SHAPES, *_STORES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the shapes to run")
    parser.add_argument("--dev_share", type=float, default=0.01)
    parser.add_argument("--rounds", type=int, default=15)
    asked = parser.parse_args()
    return report([measure(name, asked.dev_share, asked.rounds) for name in asked.only])


if __name__ == "__main__":
    sys.exit(main())
