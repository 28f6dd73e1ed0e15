"""Times contestants in turns, and compares an interval around each result with its target.

A contestant is a function that does its imports and set-up, and returns the work to be timed. The work returns a
count, on which all must agree, or None. Each contestant lives in a process of its own, in any environment.
"""

import contextlib
import importlib
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence

REPOSITORY = Path(__file__).resolve().parents[1]
WORK = REPOSITORY / ".work/bench"
Work = Callable[[], Optional[int]]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


class Contestant(NamedTuple):
    name: str
    function: str  # As `module:name`.
    arguments: Sequence[Any] = ()  # Numbers, or text; a path arrives as text.
    stack: Optional[str] = None  # Its environment under .venvs, if not this one.
    rounds: Optional[int] = None  # For one too slow to run in every round. It gets no warm-up.
    twin: Optional[Sequence[Any]] = None  # The arguments of a second process that works at once. The slower counts.
    is_compared: bool = True  # False for one that reads other data than the rest, and so gives another count.


class Timings(NamedTuple):
    cpu: List[float]  # Seconds in each round, over all threads.
    wall: List[float]


class Interval(NamedTuple):
    median: float
    low: float
    high: float

    def times(self, factor: float) -> "Interval":
        return Interval(*(value * factor for value in self))


class Target(NamedTuple):
    name: str
    measured: Interval
    at_least: float = -math.inf
    at_most: float = math.inf
    is_known_gap: bool = False  # docs/benchmarks.md says why it is missed. It does not fail the run.

    @property
    def is_missed(self) -> bool:
        return self.measured.high < self.at_least or self.measured.low > self.at_most

    def __str__(self) -> str:
        median, low, high = self.measured
        line = f"{self.name:58}{median:8.3g}  {f'{low:.3g} to {high:.3g}' if low < high else '':18}"
        if math.isinf(self.at_least) and math.isinf(self.at_most):
            return line.rstrip()
        limit = f"at least {self.at_least:.3g}" if math.isinf(self.at_most) else f"at most {self.at_most:.3g}"
        is_met = self.at_least <= low and high <= self.at_most
        missed = "missed, as known" if self.is_known_gap else "MISSED"
        return f"{line}{limit:16}{'met' if is_met else missed if self.is_missed else 'within noise'}"


def interval(values: Iterable[float]) -> Interval:
    """The median, and its 95% interval by the sign test. Up to eight values, that is their whole range."""
    ordered = sorted(values)
    count, skipped = len(ordered), 0
    while sum(_ways(count, below) for below in range(skipped + 2)) <= 0.025 * 2**count:
        skipped += 1
    return Interval(statistics.median(ordered), ordered[skipped], ordered[-1 - skipped])


def _ways(count: int, chosen: int) -> int:
    return math.factorial(count) // math.factorial(chosen) // math.factorial(count - chosen)


def ratio(above: Sequence[float], below: Sequence[float]) -> Interval:
    """Round by round, so that a slow spell cancels. One that ran fewer rounds is paired with each in turn."""
    return interval(above[i % len(above)] / below[i % len(below)] for i in range(max(len(above), len(below))))


def fastest(*timings: Timings) -> Timings:
    return min(timings, key=lambda timing: statistics.median(timing.cpu))


def slowest(*timings: Timings) -> Timings:
    return max(timings, key=lambda timing: statistics.median(timing.cpu))


def race(title: str, contestants: Sequence[Contestant], rounds: int, files: Sequence[Path] = ()) -> Dict[str, Timings]:
    """Prints and returns each contestant's timings. `files` are brought into the cache first."""
    size = sum(_read_through(path) for path in files)
    os.sync()  # Writing them back would take a core from a contestant.
    timings = {contestant.name: Timings([], []) for contestant in contestants}
    counts: Dict[Optional[int], str] = {}
    with contextlib.ExitStack() as running:
        teams = [list(map(running.enter_context, _start(each))) for each in contestants]
        for contestant, team in zip(contestants, teams):
            _answers(contestant, team)  # All are set up before any is timed.
        for round_ in range(-1, rounds):
            for contestant, team in zip(contestants, teams):
                if contestant.rounds is not None and not 0 <= round_ < contestant.rounds:
                    continue
                for process in team:
                    print(file=process.stdin, flush=True)
                cpu, wall, count = max(_answers(contestant, team), key=lambda answer: answer[1])
                counts[count if contestant.is_compared else None] = contestant.name
                if round_ >= 0:
                    timings[contestant.name].cpu.append(cpu)
                    timings[contestant.name].wall.append(wall)
    counts.pop(None, None)
    if len(counts) > 1:
        sys.exit(f"{title}: the contestants disagree: {counts}")
    print(f"\n{title}" + (f", {size / 1e6:.0f} MB" if size else "") + "".join(f"; all count {n}" for n in counts))
    for name, (cpus, walls) in timings.items():
        median, low, high = interval(cpus)
        spread = f"({low:.3f} to {high:.3f}, {len(cpus)} runs)" if len(cpus) > 1 else ""
        print(f"  {name:26}{median:8.3f} s CPU {spread:30}{statistics.median(walls):8.3f} s wall", flush=True)
    return timings


def report(targets: Sequence[Target]) -> int:
    """Prints them, and returns the exit code: 1 only if a whole interval lies on the wrong side of its target."""
    print("", *targets, sep="\n", flush=True)
    return int(any(target.is_missed and not target.is_known_gap for target in targets))


@contextlib.contextmanager
def copy_of(folder: Path) -> Iterator[Path]:
    """For a twin. Two processes that read one file in step share the processor's cache, as two workers cannot."""
    with tempfile.TemporaryDirectory(dir=WORK) as copy:
        for path in folder.iterdir():
            with open(path, "rb") as source, open(Path(copy, path.name), "wb") as target:
                shutil.copyfileobj(source, target, 2**24)  # Small writes leave pages that are slower to read.
        yield Path(copy)


def python_of(stack: Optional[str]) -> str:
    return str(REPOSITORY / ".venvs" / stack / "bin/python") if stack else sys.executable


def _read_through(path: Path) -> int:
    with open(path, "rb") as stream:
        return sum(map(len, iter(lambda: stream.read(2**22), b"")))


def _start(contestant: Contestant) -> Iterator["subprocess.Popen[str]"]:
    command = [python_of(contestant.stack), "-m", "benchmarks.timing", contestant.function]
    environment = {**os.environ, **_ONE_THREAD, "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    pipe = subprocess.PIPE
    for arguments in (contestant.arguments, *([contestant.twin] if contestant.twin else [])):
        line = [*command, json.dumps(list(arguments), default=str)]
        yield subprocess.Popen(line, cwd=REPOSITORY, env=environment, stdin=pipe, stdout=pipe, text=True)


def _answers(contestant: Contestant, team: Sequence[Any]) -> List[Any]:
    lines = [process.stdout.readline() for process in team]
    if not all(lines):
        sys.exit(f"{contestant.name} failed")
    return [json.loads(line) for line in lines]


def _serve(function: str, arguments: str) -> None:
    """In the contestant's process: one run for each line of input."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the contestant prints is no answer.
    module, _, name = function.partition(":")
    work = getattr(importlib.import_module(module), name)(*json.loads(arguments))
    print("null", file=answers)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        count = work()
        figures = time.process_time() - cpu, time.perf_counter() - wall, None if count is None else int(count)
        print(json.dumps(figures), file=answers)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
