"""What the search for copies costs, on each shape with a dev split of 1% beside it.

With `--against FOLDER`, a built checkout of another release, it also gives the cost of all default checks together.
"""

import argparse
import gzip
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Optional

from benchmarks import corpus, stores
from benchmarks.timing import WORK, Contestant, Target, Work, race, ratio, report

_SHAPES = (*corpus.SHAPES, "gzip", "50000_shards")
_MOST_BLOCKS = 32
_KNOWN_GAPS = ("short", "long", "megatron", "short_megatron", "short_arrow", "50000_shards")
_KINDS = "duplicate_shard,split_overlap"


def auditor(folder: str, vocab_size: int, ignore: Optional[str] = None, checkout: str = "") -> Work:
    sys.path[:0] = [checkout] if checkout else []
    from t2t_guard import audit

    def work() -> int:
        report = audit(folder, vocab_size=vocab_size, dtype="uint16", workers=1, ignore=ignore)
        assert not any(kind in report.counts for kind in _KINDS.split(",")), report.counts
        return report.records

    return work


def write_records(folder: Path, name: str, share: float) -> None:
    for path in corpus.corpus(name).iterdir():
        os.link(path, folder / path.name)
    size = share * sum(path.stat().st_size for path in corpus.corpus("short" if name == "gzip" else name).iterdir())
    content = b"".join(corpus.records_of(name if name in corpus.SHAPES else "short", size, seed=1))
    (folder / "bench-dev-00000-of-00001").write_bytes(gzip.compress(content) if name == "gzip" else content)


def write_store(folder: Path, name: str, share: float) -> None:
    store = stores.STORES[name]._replace(blocks=min(stores.STORES[name].blocks // 2, _MOST_BLOCKS))
    stores.WRITERS[store.layout](folder, store._replace(blocks=1, seed=1, block_size=share * store.blocks))
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.replace("train", "dev")))
    stores.WRITERS[store.layout](folder, store)


def measure(name: str, share: float, rounds: int, against: Optional[str]) -> Iterator[Target]:
    WORK.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=WORK, prefix="checks"))
    size = stores.VOCAB_SIZE if name in stores.STORES else corpus.VOCAB_SIZE
    settings = {
        "default": [None],
        "without copies": [_KINDS],
        **({"other release": [None, against]} if against else {}),
    }
    try:
        (write_store if name in stores.STORES else write_records)(folder, name, share)
        contestants = [
            Contestant(who, "benchmarks.checks:auditor", [folder, size, *own]) for who, own in settings.items()
        ]
        times = race(name, contestants, rounds, list(folder.iterdir()))
    finally:
        shutil.rmtree(folder)
    for other in list(settings)[1:]:
        cost = ratio(times["default"].cpu, times[other].cpu)
        yield Target(f"{name}: default / {other}", cost, at_most=1.2, is_known_gap=name in _KNOWN_GAPS)


def main() -> int:
    names = (*_SHAPES, *stores.STORES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the shapes to run")
    parser.add_argument("--against", type=os.path.abspath, metavar="FOLDER")
    parser.add_argument("--dev_share", type=float, default=0.01)
    parser.add_argument("--rounds", type=int, default=5)
    asked = parser.parse_args()
    return report([one for name in asked.only for one in measure(name, asked.dev_share, asked.rounds, asked.against)])


if __name__ == "__main__":
    sys.exit(main())
