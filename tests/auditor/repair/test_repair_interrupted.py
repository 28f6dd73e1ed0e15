"""A repair that is killed, or runs out of disk, loses nothing and can be run again."""

import os
import random
import signal
import subprocess
import sys

import pytest

from t2t_guard import AuditError, audit
from tests.support.records import AUDIT_COMMAND, contents, flipped, framed, good_records, write, write_vocab

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and a small file system")


@pytest.fixture
def source(tmp_path):
    for index in range(3):
        content = framed(*good_records(300), [100], *[[5, 6, -1, 1]] * 300)
        write(tmp_path / "in" / f"p-train-{index:05d}-of-00003", flipped(content, 5000))
    write_vocab(tmp_path / "in")
    return tmp_path / "in"


def repair(source, out):
    return audit(source, repair_dir=out, workers=1)


# A process of its own, since forking one that has run TensorFlow's threads can hang.
KILLED_REPAIR = """
import os, signal, sys, threading
from t2t_guard import audit

source, out, fatal = sys.argv[1], sys.argv[2], int(sys.argv[3])
calls = 0

def count(frame, event, function):
    global calls
    if event == "c_return" and function.__name__ in ("mkdir", "open", "write", "fsync", "rename", "rmdir"):
        calls += 1
        if calls == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(count)
threading.setprofile(count)
audit(source, repair_dir=out, workers=1)
print(calls)
"""


def test_a_kill_after_any_file_operation_leaves_nothing_or_the_finished_copy(source, tmp_path):
    def run(out, fatal):
        return subprocess.run([sys.executable, "-c", KILLED_REPAIR, source, out, str(fatal)], stdout=subprocess.PIPE)

    original, calls = contents(source), int(run(tmp_path / "whole" / "out", 0).stdout)
    finished, outcomes = contents(tmp_path / "whole" / "out"), set()
    for fatal in sorted({*random.Random(0).sample(range(1, calls), 25), *range(calls - 6, calls + 1)}):
        out = tmp_path / str(fatal) / "out"
        assert run(out, fatal).returncode == -signal.SIGKILL
        outcomes.add((out.exists(), out.parent.exists()))
        if not out.exists():
            with pytest.raises(AuditError, match=r"no record files|no such"):
                audit(out.parent)
            repair(source, out)
        assert (os.listdir(out.parent), contents(out), contents(source)) == (["out"], finished, original)
    assert outcomes >= {(False, True), (True, True)}


FULL_DISK = """
disk=$1 source=$2 size=$3; shift 3
mount -t tmpfs -o size=$size none "$disk" || exit
"$@" "$source" --workers=1 --repair_dir "$disk/out" >/dev/null
echo "first $? [$(ls -A "$disk")]"
mount -o remount,size=10m "$disk"
"$@" "$source" --workers=1 --repair_dir "$disk/out" >/dev/null
echo "second $?"
cp -r "$disk/out" "$disk.$size"
"""


@pytest.mark.parametrize("size", ["4k", "20k", "60k", "100k", "170k"])
def test_a_full_disk_leaves_nothing_and_a_second_run_finishes(source, tmp_path, size):
    own_mounts = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    disk, original = tmp_path / "disk", contents(source)
    disk.mkdir()
    if subprocess.run([*own_mounts, "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("this user cannot mount a private tmpfs")
    command = [*own_mounts, "sh", "-c", FULL_DISK, "sh", disk, source, size, *AUDIT_COMMAND]
    outcome = subprocess.run(command, capture_output=True, text=True)
    repair(source, tmp_path / "whole")

    assert outcome.stdout == "first 2 []\nsecond 0\n"
    assert (
        outcome.stderr == f"t2t-audit: error: cannot write {disk}/out: No space left on device. Nothing was changed\n"
    )
    assert (contents(tmp_path / f"disk.{size}"), contents(source)) == (contents(tmp_path / "whole"), original)
