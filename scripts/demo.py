"""The whole story on real tensor2tensor: a leak is generated, found, stopped, and repaired."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, Iterator

REPOSITORY = Path(__file__).resolve().parents[1]
WORK = Path(".work/demo")
DATA, REPAIRED = WORK / "data", WORK / "repaired"
TRAINING_EXAMPLES = 1000


def main() -> None:
    os.chdir(REPOSITORY)
    os.environ.pop("T2T_GUARD", None)
    shutil.rmtree(WORK, ignore_errors=True)
    DATA.mkdir(parents=True)

    step(f"1. tensor2tensor generates example_leaky, which pads with -1, into {DATA}")
    with quiet():
        sys.path.insert(0, str(REPOSITORY))
        import tensorflow as tf

        from problems.examples import ExampleLeaky, ExampleLeakyGuarded

        ExampleLeaky().generate_data(str(DATA), str(WORK))
    print(*sorted(path.name for path in DATA.iterdir()), sep="\n")

    step("2. t2t-audit finds the leak")
    audit("--data_dir", str(DATA), expected_status=1)

    step("3. TokenGuardMixin stops the input pipeline before a model sees it")
    try:
        count_examples(ExampleLeakyGuarded(), DATA)
    except tf.errors.InvalidArgumentError as error:
        _, found, rest = error.message.partition("t2t_guard: ")
        expect(bool(found), f"the pipeline failed, but not on the guard: {error.message}")
        print(found + rest.splitlines()[0].rstrip("]"))
    else:
        expect(False, "the guard let the leak through")

    step("4. t2t-audit writes a repaired copy")
    audit("--data_dir", str(DATA), "--repair_dir", str(REPAIRED), expected_status=0)

    step("5. The guarded pipeline reads the copy to its end")
    count = count_examples(ExampleLeakyGuarded(), REPAIRED)
    expect(count == TRAINING_EXAMPLES, f"{count:,} of {TRAINING_EXAMPLES:,} examples were read")
    print(f"{count:,} training examples, every id in range.")


def count_examples(problem: Any, data_dir: Path) -> int:
    with quiet():
        return sum(1 for _ in problem.dataset("train", str(data_dir), shuffle_files=False))


def audit(*flags: str, expected_status: int) -> None:
    print("$ t2t-audit", *map(shlex.quote, flags), flush=True)
    status = subprocess.run(
        [sys.executable, "-c", "import sys; from t2t_guard.cli import main; sys.exit(main())", *flags]
    ).returncode
    expect(status == expected_status, f"t2t-audit exited with {status}, not {expected_status}")


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def expect(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"The demo failed: {failure}.")


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """TensorFlow's native code writes straight to the descriptor. A traceback is printed later, so it shows."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as noise, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        os.dup2(noise.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr, 2)
            os.close(stderr)


if __name__ == "__main__":
    main()
