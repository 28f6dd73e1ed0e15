"""Runs each stack's recipes in its own Python, and prints the false alarms and the misses."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any, Collection, Dict, List

from benchmarks.evaluation.recipes.judge import GOOD, Trial, judge
from benchmarks.evaluation.recipes.recipe import Recipe
from benchmarks.evaluation.writers import Writer
from benchmarks.timing import python_of

_STACK_OF = {"with_t2t": "tf222", "with_seqio": "jax", "with_megatron": "formats", "with_images": None}
_RECORDS = 128
_TARGET = 0.95


def run_recipes(writers: Dict[str, Writer], texts: Dict[str, List[str]], folder: Path) -> List[Trial]:
    write_job(writers, texts, folder)
    recipes = [Recipe(*one) for module, stack in _STACK_OF.items() for one in _ask(module, stack, folder)]
    return [*(Trial(*one) for one in _ask("with_torch", "torch", folder)), *(t for one in recipes for t in judge(one))]


def write_job(writers: Dict[str, Writer], texts: Dict[str, List[str]], folder: Path) -> None:
    prose, german = (
        Random(3).sample([t for t in texts[name] if len(t) < 600], _RECORDS) for name in ("prose", "German")
    )
    documents = {name: [[*writers[name].encode(t), writers[name].eos] for t in prose] for name in ("gpt2", "byte-bpe")}
    paths = {name: str(writer.path) for name, writer in writers.items()}
    folder.mkdir()
    job = {"texts": prose, "others": german, "documents": documents, "tokenizers": paths, "folder": str(folder)}
    (folder / "job.json").write_text(json.dumps(job))


def _ask(module: str, stack: Any, folder: Path) -> List[Any]:
    command = [python_of(stack), "-m", f"benchmarks.evaluation.recipes.{module}", folder / "job.json", folder / module]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{module} failed:\n{done.stderr[-3000:]}")
    return json.loads((folder / module).read_text())


def meet_targets(trials: List[Trial], tuned_on: Collection[str]) -> bool:
    good, planted = [one for one in trials if one.mistake == GOOD], [one for one in trials if one.mistake != GOOD]
    alarms, names = [one for one in good if not one.is_right], list(dict.fromkeys(one.recipe for one in good))
    print(f"\nRecipes: {len(alarms)} of {len(good)} good sets have a finding, from {len(names)} recipes:")
    print("  " + "; ".join(names))
    print(f"\nPlanted mistakes\n  {'':32}{'tuned on':>10}{'held out':>10}")
    counts = Counter((one.mistake, one.tokenizer in tuned_on, one.is_right) for one in planted)
    is_met = not alarms
    for mistake in dict.fromkeys(one.mistake for one in planted):
        found, missed = ([counts[mistake, tuned, is_right] for tuned in (True, False)] for is_right in (True, False))
        print(f"  {mistake:32}" + "".join(f"{f'{a} of {a + b}':>10}" for a, b in zip(found, missed)))
        is_met &= sum(found) >= _TARGET * (sum(found) + sum(missed))
    print(f"Found: {sum(one.is_right for one in planted)} of {len(planted)}")
    for one in (one for one in trials if not one.is_right):
        print(
            f"  {'Alarm' if one.mistake == GOOD else f'Missed {one.mistake}'}: {one.recipe}, {one.tokenizer}",
            *one.messages,
            sep="\n    ",
        )
    return is_met
