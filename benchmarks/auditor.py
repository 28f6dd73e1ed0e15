"""The auditor beside its peers, on generated TFRecord files. docs/benchmarks.md gives the method.

Exits 1 if the contestants disagree on the number of bad ids, or a target is missed by more than the noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator, List, Sequence

from benchmarks.corpus import VOCAB_SIZE, corpus, shards
from benchmarks.timing import WORK, Contestant, Target, Timings, copy_of, fastest, interval, race, ratio, report
from t2t_guard.auditor.formats.compiled import chosen_scanner

_STACK_OF = {"tf_data": "tf222", "example_loop": "tf222", "tfx_bsl": "peers", "tfrecord": "peers"}
_BATCH_SIZES = {"short": 1024, "gzip": 1024, "bert": 256, "long": 32, "masked_lm": 32, "chat": 32}
_COMMAND = "import sys; from t2t_guard.cli import main; sys.exit(main())"
# The process's own peak: the kernel's count for a child includes its parent's.
_PEAK_COMMAND = """
from t2t_guard.cli import main
main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def entry(function: str, name: str, *settings: Any, label: str = "", **how: Any) -> Contestant:
    arguments = [corpus(name), *settings]
    return Contestant(
        label or function, f"benchmarks.contestants:{function}", arguments, _STACK_OF.get(function), **how
    )


def race_on(name: str, contestants: Sequence[Contestant], rounds: int) -> Dict[str, Timings]:
    return race(name, contestants, rounds, shards(corpus(name)))


def size_of(name: str) -> int:
    return sum(shard.stat().st_size for shard in shards(corpus(name)))


def against_peers(name: str, at_least: float, *others: Contestant) -> Iterator[Target]:
    ours = [entry("reading", name), entry("auditor", name), entry("with_page", name)]
    times = race_on(name, [*ours, entry("tf_data", name, _BATCH_SIZES[name]), *others], 9)
    peer = fastest(*(times[peer] for peer in ("tf_data", "tfx_bsl", "tfrecord") if peer in times))
    yield Target(f"{name}: fastest peer / auditor", ratio(peer.cpu, times["auditor"].cpu), at_least=at_least)
    yield Target(f"{name}: with --html / without", ratio(times["with_page"].cpu, times["auditor"].cpu), at_most=3)
    if "fallback" in times:
        yield Target(f"{name}: tfrecord / fallback", ratio(times["tfrecord"].cpu, times["fallback"].cpu), at_least=3)


def peers() -> Iterator[Target]:
    slow = [entry("tfx_bsl", "short", 1024, rounds=1), entry("tfrecord", "short", 4096, rounds=1)]
    yield from against_peers("short", 35, *slow, entry("auditor", "short", 1, "python", label="fallback", rounds=1))
    yield from against_peers("long", 18, entry("tfx_bsl", "long", 32, rounds=1))
    yield from against_peers("masked_lm", 12)
    yield from against_peers("chat", 12)
    yield from against_peers("bert", float("-inf"))
    times = race_on("gzip", [entry("auditor", "gzip"), entry("tf_data", "gzip", _BATCH_SIZES["gzip"], rounds=1)], 3)
    yield Target("gzip: tf.data / auditor", ratio(times["tf_data"].cpu, times["auditor"].cpu), at_least=4)


def shapes() -> Iterator[Target]:
    names = ("long", "masked_lm", "chat", "bert", "short", "leaky")
    contestants = [entry("auditor", name, label=name, is_compared=False) for name in names]
    times = race("shapes", contestants, 21, [shard for name in names for shard in shards(corpus(name))])
    for name in ("masked_lm", "chat", "bert"):
        share = ratio(times["long"].cpu, times[name].cpu).times(size_of(name) / size_of("long"))
        yield Target(f"{name}: bytes a second / long's", share, at_least=2 / 3)
    leak_cost = ratio(times["leaky"].cpu, times["short"].cpu).times(size_of("short") / size_of("leaky"))
    yield Target("every record leaks / clean, byte for byte", leak_cost, at_most=2.5)


def repair() -> Iterator[Target]:
    times = race_on("leaky", [entry("repair", "leaky", rounds=3), entry("example_loop", "leaky", rounds=1)], 3)
    yield Target("tf.train.Example loop / repair", ratio(times["example_loop"].cpu, times["repair"].cpu), at_least=10)
    (masked,) = race_on("bert_leaky", [entry("repair", "bert_leaky", rounds=3)], 3).values()
    yield Target("repair of leaks beside masks, MB a second", ratio([size_of("bert_leaky") / 1e6], masked.cpu))


def workers() -> Iterator[Target]:
    """On `short`, an eighth of the time is the plan, the sample and the report, which no second worker shares."""
    for name in ("short", "large", "one_file"):
        with copy_of(corpus(name)) as copy:
            contestants = [
                entry("auditor", name, 1, label="one worker"),
                entry("auditor", name, 2, label="two workers"),
                entry("auditor", name, 1, label="two processes", twin=[copy, 1]),
            ]
            one, two, separate = (timings.wall for timings in race_on(name, contestants, 21).values())
        machine = ratio(one, separate).times(2)
        least = float("-inf") if name == "short" else min(1.7, machine.low)
        yield Target(f"{name}: speed-up of two workers", ratio(one, two), at_least=least)
        yield Target(f"{name}: the same of two separate processes", machine)


def many_files() -> Iterator[Target]:
    contestants = [entry("auditor", f"{count}_datasets", label=f"{count} datasets") for count in (40, 400)]
    few, many = (timings.cpu for timings in race("datasets", contestants, 3).values())
    yield Target("400 datasets, s", interval(many))
    yield Target("400 datasets / 40", ratio(many, few), at_most=12)
    name = "50000_shards"
    plain, page = race_on(name, [entry("auditor", name, rounds=3), entry("with_page", name, rounds=3)], 3).values()
    yield Target("50,000 shards, s", interval(plain.cpu), at_most=5)
    yield Target("50,000 shards: with --html / without", ratio(page.cpu, plain.cpu), at_most=2)
    peak = peak_megabytes(corpus(name), f"--html={os.devnull}")
    yield Target("50,000 shards: peak memory with --html, MB", interval([peak]), at_most=200)


def start_up() -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small-train-00000-of-00001").write_bytes(shards(corpus("40_datasets"))[0].read_bytes())
        arguments = ["-c", _COMMAND, folder, f"--vocab_size={VOCAB_SIZE}"]
        whole = Contestant("t2t-audit", "benchmarks.contestants:command", arguments, stack="formats")
        times = race("start-up", [whole], 15)
    yield Target("t2t-audit of one small shard, s", interval(times[whole.name].wall), at_most=0.3)


def memory() -> Iterator[Target]:
    for name, label in (("short", "clean"), ("leaky", "all bad")):
        peaks: List[float] = []
        for copies in (2, 20):
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                sources = shards(corpus(name)) * copies
                for index, shard in enumerate(sources):
                    os.link(shard, Path(folder, f"bench-train-{index:05d}-of-{len(sources):05d}"))
                verdict = "FAULTY" if name == "leaky" else "CLEAN"
                peaks.append(peak_megabytes(Path(folder), "--ignore=duplicate_shard", verdict=verdict))
        yield Target(f"peak memory, 600 MB {label}, MB", interval(peaks[:1]), at_most=150)
        yield Target(f"peak memory, 6 GB {label}, MB", interval(peaks[1:]), at_most=1.1 * peaks[0])


def peak_megabytes(folder: Path, *flags: str, verdict: str = "CLEAN") -> float:
    command = [sys.executable, "-c", _PEAK_COMMAND, str(folder), f"--vocab_size={VOCAB_SIZE + 1}", *flags]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert lines[0].startswith(verdict), lines[0]
    return int(lines[-1]) * 1024 / 1e6


def main() -> int:
    parts = {part.__name__: part for part in (peers, shapes, repair, workers, many_files, start_up, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    chosen = parser.parse_args().only
    print(f"Scanner {chosen_scanner()}, {os.cpu_count()} cores. The corpora are generated once, in {WORK}.", flush=True)
    return report([target for name in chosen for target in parts[name]()])


if __name__ == "__main__":
    sys.exit(main())
