"""Runs installed commands in processes of their own, forked from one that has imported tensor2tensor.

The import takes longer than the tiny runs do, and absl's flags cannot be parsed twice in one process.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.shared import REPOSITORY

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.t2t_preload"])


class Outcome(NamedTuple):
    status: int
    output: str


def script(name):
    return str(Path(sys.executable).with_name(name))


def run(name, *arguments, typed=""):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_text(typed)
        process = _FORKS.Process(target=_become, args=([script(name), *map(str, arguments)], folder))
        directory = os.getcwd()
        os.chdir(REPOSITORY)  # The fork server finds its preload in the working directory.
        try:
            process.start()
        finally:
            os.chdir(directory)
        process.join()
        return Outcome(process.exitcode, Path(folder, "out").read_text(errors="replace"))


def _become(argv, folder):
    with open(Path(folder, "out"), "w") as output, open(Path(folder, "in")) as sys.stdin:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        sys.argv = argv
        try:
            runpy.run_path(argv[0], run_name="__main__")
        except SystemExit as stop:
            sys.exit(stop.code or 0)  # Python 3.7's multiprocessing takes None for a failure.
