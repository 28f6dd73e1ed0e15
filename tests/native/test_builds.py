"""The C scanner under sanitizers, on Arm and for Windows. scripts/install-system-packages brings the tools."""

import subprocess
from pathlib import Path

import pytest

from tests.native.corpus import write_corpus
from tests.native.toolchain import BINDING, build, build_fuzzer, build_replay
from tests.support.shared import REPOSITORY


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def test_the_corpus_replays_under_the_sanitizers(corpus, tmp_path):
    outcome = subprocess.run([build_fuzzer(tmp_path / "fuzzer"), *corpus], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr[-4000:]
    assert outcome.stderr.count("Executed ") == len(corpus)


@pytest.mark.parametrize("compiler", [["aarch64-linux-gnu-gcc"], ["clang", "--target=aarch64-linux-gnu"]], ids=str)
def test_neon_finds_what_this_machine_finds(corpus, tmp_path, compiler):
    here = output_of(build_replay("gcc", tmp_path / "here"), *corpus)[: len(corpus)]
    arm = output_of("qemu-aarch64", build_replay(compiler[0], tmp_path / "arm", *compiler[1:], "-static"), *corpus)

    assert arm == [*here, "neon", "portable"]
    assert len(set(here)) > len(corpus) / 2


@pytest.mark.parametrize("compiler", [["x86_64-w64-mingw32-gcc"], ["clang", "--target=x86_64-w64-mingw32"]], ids=str)
def test_the_module_links_against_python_for_windows(tmp_path, compiler):
    python = REPOSITORY / ".venvs/windows-python"
    libgcc = Path(*output_of("x86_64-w64-mingw32-gcc", "-print-libgcc-file-name")).parent
    flags = ["-O3", "-shared", "-DMS_WIN64", f"-I{python}/include", f"-L{libgcc}", *BINDING, python / "python311.dll"]
    module = build(compiler[0], tmp_path / "_native.pyd", *compiler[1:], *flags)

    assert "PyInit__native" in output_of("x86_64-w64-mingw32-objdump", "-p", module)
    assert ("vpcmpgtb" in output_of("x86_64-w64-mingw32-objdump", "-d", module)) == (compiler[0] == "clang")
