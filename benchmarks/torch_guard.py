"""Measures what guard_batches, guard_embeddings and guard_loss together add to a small Transformer's step on the CPU.

Steps of one model, with and without the guards, alternate in pairs of random order, and the figure is the
median of the pairs' ratios. A load that comes and goes therefore hits both sides alike. Exits with 1 only
if the whole 95% interval lies above the budget.
"""

import argparse
import functools
import gc
import itertools
import platform
import random
import statistics
import sys
import time
from typing import Any, Callable, Iterator, List, Tuple

import torch
from torch import nn

from benchmarks.paired import median_with_interval, verdict
from t2t_guard import IdRule, guard_batches, guard_embeddings, guard_loss
from t2t_guard.rules import guards_enabled

Times = List[Tuple[float, float]]

BUDGET = 0.02
VOCABULARY, WIDTH, LAYERS, BATCH, LENGTH = 1000, 64, 2, 8, 32


class Translator(nn.Module):
    """Four lookups per step: words and positions, for the source and for the target."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.body = nn.Transformer(WIDTH, 4, LAYERS, LAYERS, 4 * WIDTH, dropout=0.0, batch_first=True)
        self.logits = nn.Linear(WIDTH, VOCABULARY)

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        return self.words(ids) + self.positions(torch.arange(ids.shape[1]))

    def forward(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        mask = self.body.generate_square_subsequent_mask(target.shape[1])
        return self.logits(self.body(self.embed(source), self.embed(target), tgt_mask=mask))


def seconds(work: Callable[[], object]) -> float:
    # CPU time leaves out the turns of other processes. With more threads it would count their spinning.
    has_cpu_clock = torch.get_num_threads() == 1 and sys.platform != "win32"  # Windows's is too coarse.
    clock = time.process_time if has_cpu_clock else time.perf_counter
    start = clock()
    work()
    return clock() - start


def paired_times(plain: Callable[[], object], guarded: Callable[[], object], model: nn.Module, pairs: int) -> Times:
    """(plain, guarded) seconds. Putting the guard on `model` and taking it off is not timed."""

    def time_plain() -> float:
        guard_embeddings(model).remove()  # So that both sides start with the same caches.
        return seconds(plain)

    def time_guarded() -> float:
        with guard_embeddings(model):
            return seconds(guarded)

    times = []
    for _ in range(pairs):
        taken = {side: side() for side in random.sample([time_plain, time_guarded], 2)}
        times.append((taken[time_plain], taken[time_guarded]))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=800, help="pairs of steps to time")
    parser.add_argument("--threads", type=int, default=1, help="PyTorch's threads")
    options = parser.parse_args()
    if options.pairs < 10:
        parser.error("--pairs must be at least 10")
    if not guards_enabled():
        parser.error("T2T_GUARD=off leaves nothing to measure")
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    random.seed(0)

    model = Translator()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    batch = dict(zip(("source", "target", "labels"), torch.randint(VOCABULARY, (3, BATCH, LENGTH))))
    rules = {"source": VOCABULARY, "target": VOCABULARY, "labels": IdRule(VOCABULARY, allow=(-100,))}

    def step(batches: Iterator[Any], criterion: nn.Module) -> None:
        inputs = next(batches)
        optimizer.zero_grad()
        criterion(model(inputs["source"], inputs["target"]).flatten(0, 1), inputs["labels"].flatten()).backward()
        optimizer.step()

    plain = functools.partial(step, itertools.repeat(batch), nn.CrossEntropyLoss())
    guarded = functools.partial(step, guard_batches(itertools.repeat(batch), rules), guard_loss(nn.CrossEntropyLoss()))
    look_up = functools.partial(model.words.__call__, batch["source"])

    paired_times(plain, guarded, model, 10)  # Warms up.
    gc.freeze()
    steps = paired_times(plain, guarded, model, options.pairs)
    lookups = paired_times(look_up, look_up, model, options.pairs)

    overhead, low, high = median_with_interval([guarded / plain - 1 for plain, guarded in steps])
    plain_ms, guarded_ms = (1e3 * statistics.median(side) for side in zip(*steps))
    lookup_us = 1e6 * statistics.median(guarded - plain for plain, guarded in lookups)
    outcome = verdict(low, high, BUDGET)
    print(f"PyTorch {torch.__version__}, {platform.machine()}, {options.threads} thread(s)")
    print(f"Transformer: {LAYERS}+{LAYERS} layers, width {WIDTH}, batch {BATCH}x{LENGTH}, 4 lookups per step")
    print(f"training step   plain {plain_ms:.2f} ms, guarded {guarded_ms:.2f} ms")
    print(f"overhead        {overhead:+.2%} (95% interval {low:+.2%} to {high:+.2%}, {len(steps)} pairs)")
    print(f"one lookup      {lookup_us:+.0f} us, timed alone")
    print(f"budget of {BUDGET:.0%}    {outcome}")
    return int(outcome == "missed")


if __name__ == "__main__":
    sys.exit(main())
