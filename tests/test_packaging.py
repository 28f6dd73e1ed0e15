"""The package, built and installed as a user would, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.requirements import Requirement

from tests.support.records import SHARD, write, write_vocab
from tests.support.shared import REPOSITORY


def run(*command, **settings):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree, as a repository of its own."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    git = ["git", "-c", "user.name=tests", "-c", "user.email=tests@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sources(clone):
    run("scripts/make-dist", sys.executable, cwd=clone)
    (wheel,), (sdist,) = clone.glob("dist/*manylinux*.whl"), clone.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize(
    ("source", "has_compiler"), [("wheel", False), ("sdist", True), ("git", True), ("sdist", False)]
)
def test_the_installed_command_audits(sources, tmp_path, source, has_compiler):
    scripts, environment = tmp_path / "venv" / "bin", {**os.environ, **({} if has_compiler else {"CC": "no-such-cc"})}
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    # pip would reuse the wheel that it built from the same sdist.
    run(scripts / "pip", "install", "-q", "--no-cache-dir", "--no-compile", sources[source], env=environment)
    write(tmp_path / "data" / SHARD, [[5, -1, 1]])
    write_vocab(tmp_path / "data")
    command = [scripts / "t2t-audit", "--data_dir=data", "--json=report.json", "--html=report.html"]
    outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    report = json.loads((tmp_path / "report.json").read_text())

    assert (outcome.returncode, outcome.stderr, report["counts"]) == (1, "", {"padding_leak": 1})
    has_c = has_compiler or source == "wheel"
    assert (report["scanner"] != "python") == has_c
    for text in (outcome.stdout, " ".join(report["notes"]), (tmp_path / "report.html").read_text("utf-8")):
        assert ("50 times slower" in text) != has_c
    assert "padding_leak" in (tmp_path / "report.html").read_text("utf-8")
    assert "usage" in run(scripts / "t2t-guard", "--help", cwd=tmp_path).lower()
    assert not list(tmp_path.glob("venv/lib/*/site-packages/problems"))


PYTHONS = [f"3.{minor}" for minor in range(7, 15)]


def releases(name, python):
    command = [
        sys.executable,
        "-m",
        "pip",
        "index",
        "versions",
        name,
        f"--python-version={python}",
        "--only-binary=:all:",
    ]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    return re.findall(r"[^ ,\n]+", "".join(re.findall(r"Available versions: (.*)", listing)))


def test_each_extra_has_wheels_for_the_oldest_and_newest_python_that_it_admits(sources):
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        (metadata,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("METADATA"))
    pythons_of = {}
    for line in re.findall(r"^Requires-Dist: (.*)", metadata, re.MULTILINE):
        requirement, extra = Requirement(line), "".join(re.findall(r'extra == "(.*?)"', line))
        admitted = [
            v
            for v in PYTHONS
            if not requirement.marker or requirement.marker.evaluate({"python_version": v, "extra": extra})
        ]
        if extra == "tensor2tensor":  # Its pins are the stacks that the other suites install, on these two Pythons.
            assert admitted in (["3.7"], ["3.11"])
        elif admitted:
            pythons_of[requirement.name, requirement.specifier] = {admitted[0], admitted[-1]}
    wanted = [(name, versions, python) for (name, versions), pythons in pythons_of.items() for python in pythons]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda one: list(one[1].filter(releases(one[0], one[2]))), wanted))

    assert len(wanted) > 30
    assert [one for one, matching in zip(wanted, found) if not matching] == []
