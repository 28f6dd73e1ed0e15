"""Builds the C scanner outside Python."""

import subprocess
from pathlib import Path

from tests.support.shared import REPOSITORY

HERE, NATIVE = Path(__file__).parent, REPOSITORY / "t2t_guard/auditor/formats/native"
BINDING = sorted(NATIVE.glob("module*.c"))
SCANNER = sorted(set(NATIVE.glob("*.c")) - set(BINDING))
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE}"]
# Small pieces, so that a short input has many.
TARGET = ["-DPIECE_BYTES=96", *sorted(HERE.glob("fuzz_*.c"))]


def build(compiler, output, *flags):
    subprocess.run([compiler, *STRICT, *SCANNER, *flags, "-o", output], check=True)
    return output


def build_fuzzer(output):
    sanitizers = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    return build("clang", output, "-O1", "-g", *sanitizers, *TARGET)


def build_replay(compiler, output, *flags):
    return build(compiler, output, "-O3", *TARGET, HERE / "replay.c", *flags)
