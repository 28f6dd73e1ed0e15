"""The auditor beside its peers, on generated corpora. docs/benchmarks.md gives the method.

Exits 1 if the contestants disagree on the number of bad ids, or a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from benchmarks.contestants import auditor
from benchmarks.corpus import VOCAB_SIZE, corpus, shards
from t2t_guard.auditor.formats.tfrecord.engine import chosen_scanner

REPOSITORY = Path(__file__).resolve().parents[1]
WORK = REPOSITORY / ".work/bench"
_STACK_OF = {"tf_data": "tf222", "example_loop": "tf222", "tfx_bsl": "peers", "tfrecord": "peers"}
# The command itself, then the process's own peak: the kernel's count for a child includes its parent's.
_PEAK_PROGRAM = """
import re
from t2t_guard.cli import main
main()
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""


class Run(NamedTuple):
    cpu: float
    wall: float
    bad: Optional[int]


class Entry(NamedTuple):
    contestant: str
    settings: Sequence[str] = ("",)  # The best one counts.
    repeats: int = 1

    @property
    def python(self) -> str:
        stack = _STACK_OF.get(self.contestant)
        return str(REPOSITORY / ".venvs" / stack / "bin/python") if stack else sys.executable


def run(entry: Entry, folder: Path, setting: str) -> Run:
    for shard in shards(folder):  # Again for each run, since the cache may have been reclaimed.
        shard.read_bytes()
    command = [entry.python, "-m", "benchmarks.contestants", entry.contestant, str(folder), setting]
    process = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{entry.contestant} failed:\n{process.stderr}")
    return Run(**json.loads(process.stdout.splitlines()[-1]))


def race(name: str, entries: Sequence[Entry], rounds: int) -> Dict[str, float]:
    """The median CPU seconds of each contestant's best setting. They take turns, so a slow spell hits all."""
    folder = corpus(WORK, name)
    runs: Dict[Tuple[str, str], List[Run]] = {}
    for round_ in range(rounds):
        for entry in (entry for entry in entries if round_ < entry.repeats):
            for setting in entry.settings:
                runs.setdefault((entry.contestant, setting), []).append(run(entry, folder, setting))
    counts = {key: {run.bad for run in same} for key, same in runs.items() if key[0] != "reading"}
    if len(set.union(*counts.values())) != 1:
        sys.exit(f"The contestants disagree on the number of bad ids in {name}: {counts}")
    size = sum(shard.stat().st_size for shard in shards(folder))
    print(f"\n{name}: {size / 1e6:.0f} MB, {set.union(*counts.values()).pop()} ids too large")
    best: Dict[str, float] = {}
    for (contestant, setting), same in runs.items():
        seconds = sorted(run.cpu for run in same)
        median = statistics.median(seconds)
        best[contestant] = min(median, best.get(contestant, median))
        spread = f"{len(seconds)} runs, {seconds[0]:.3f} to {seconds[-1]:.3f}" if len(seconds) > 1 else ""
        print(f"  {contestant:13}{setting:>6}{median:9.3f} s CPU{size / median / 1e6:8.0f} MB/s  {spread}", flush=True)
    return best


def _audit(job: Tuple[str, int]) -> Run:
    name, workers = job
    work = auditor(corpus(WORK, name), str(workers))
    wall, cpu = time.perf_counter(), time.process_time()
    bad = work()
    return Run(time.process_time() - cpu, time.perf_counter() - wall, bad)


def paired_ratios() -> List[float]:
    """Medians over turns of: leaky to clean; the speed-up on shards and on one file; and the machine's own."""
    with multiprocessing.get_context("spawn").Pool(2) as pool:

        def alone(name: str, workers: int) -> Run:
            return pool.apply(_audit, [(name, workers)])

        def turn() -> Tuple[float, ...]:
            leaky, one, two = alone("leaky", 1), alone("short", 1), alone("short", 2)
            separate = max(run.wall for run in pool.map(_audit, [("short", 1)] * 2, chunksize=1))
            one_file = alone("one_file", 1).wall / alone("one_file", 2).wall
            return leaky.cpu / one.cpu, one.wall / two.wall, one_file, 2 * one.wall / separate

        turn()  # Warms up.
        return [statistics.median(ratios) for ratios in zip(*(turn() for _ in range(41)))]


def start_up_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        records = shards(corpus(WORK, "long"))[0].read_bytes()
        Path(folder, "small-train-00000-of-00001").write_bytes(records[: 16 + int.from_bytes(records[:8], "little")])
        Path(folder, "vocab.small.tokens").write_text("".join(f"w{i}\n" for i in range(VOCAB_SIZE + 1)))
        seconds = []
        for _ in range(9):
            start = time.perf_counter()
            subprocess.run([Path(sys.executable).with_name("t2t-audit"), folder], check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def peak_megabytes(name: str, copies: int) -> float:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        sources = shards(corpus(WORK, name)) * copies
        for index, shard in enumerate(sources):
            os.link(shard, Path(folder, f"bench-train-{index:05d}-of-{len(sources):05d}"))
        command = [sys.executable, "-c", _PEAK_PROGRAM, folder, f"--vocab_size={VOCAB_SIZE + 1}"]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert lines[0].startswith("FAULTY" if name == "leaky" else "CLEAN"), lines[0]
    return int(lines[-1]) * 1024 / 1e6


class Target(NamedTuple):
    name: str
    measured: float
    at_least: float = 0
    at_most: float = float("inf")

    @property
    def is_met(self) -> bool:
        return self.at_least <= self.measured <= self.at_most


def measure(rounds: int) -> List[Target]:
    ours = [Entry("reading", repeats=rounds), Entry("auditor", ["1"] * 3, rounds)]

    def batched(*sizes: str) -> List[Entry]:
        return [Entry("tf_data", sizes, rounds), Entry("tfx_bsl", sizes)]

    def times_less(cpu: Dict[str, float]) -> float:
        return min(cpu[peer] for peer in ("tf_data", "tfx_bsl", "tfrecord") if peer in cpu) / cpu["auditor"]

    slow = [Entry("tfrecord", ["4096"]), Entry("fallback", ["1"]), Entry("with_page", ["1"])]
    short = race("short", [*ours, *batched("1024", "8192"), *slow], rounds)
    long = race("long", [*ours, *batched("32", "256"), Entry("tfrecord", ["256"])], rounds)
    gzip = race("gzip", [Entry("auditor", ["1"], rounds), Entry("tf_data", ["4096"], rounds)], rounds)
    leaky = race(
        "leaky", [Entry("auditor", ["1"], rounds), Entry("repair", ["1"], rounds), Entry("example_loop")], rounds
    )
    leak_cost, on_shards, on_one_file, machine = paired_ratios()
    targets = [
        Target("short records: fastest peer / auditor", times_less(short), at_least=35),
        Target("short records: auditor / plain reading", short["auditor"] / short["reading"]),
        Target("long records: fastest peer / auditor", times_less(long), at_least=18),
        Target("long records: auditor / plain reading", long["auditor"] / long["reading"]),
        Target("every record leaks / clean", leak_cost, at_most=2.5),
        Target("gzip: tf.data / auditor", times_less(gzip), at_least=4),
        Target("tfrecord package / fallback", short["tfrecord"] / short["fallback"], at_least=3),
        Target("tf.train.Example loop / repair", leaky["example_loop"] / leaky["repair"], at_least=10),
        Target("wall time, 1 worker / 2, 16 shards", on_shards, at_least=1.7),
        Target("wall time, 1 worker / 2, one file", on_one_file, at_least=1.7),
        Target("the same for two separate processes", machine),
        Target("t2t-audit of one small shard, s", start_up_seconds(), at_most=0.3),
    ]
    for name, label in (("short", "clean"), ("leaky", "all bad")):
        small = peak_megabytes(name, 1)
        targets.append(Target(f"peak memory, 600 MB {label}, MB", small, at_most=150))
        targets.append(Target(f"peak memory, 6 GB {label}, MB", peak_megabytes(name, 10), at_most=1.1 * small))
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns of the auditor and of tf.data on each corpus")
    rounds = parser.parse_args().rounds
    print(f"Scanner {chosen_scanner()}, {os.cpu_count()} cores. The corpora are generated once, in {WORK}.", flush=True)
    targets = measure(rounds)
    print()
    for target in targets:
        limit = f"at least {target.at_least:g}" if target.at_least else f"at most {target.at_most:.3g}"
        has_limit = target.at_least or target.at_most < float("inf")
        verdict = f"{limit:15}{'met' if target.is_met else 'MISSED'}" if has_limit else ""
        print(f"{target.name:42}{target.measured:8.2f}  {verdict}")
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
