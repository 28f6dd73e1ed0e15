"""The AVX-512 scanner on an emulated Ice Lake, for a machine that lacks the instructions.

Usage: python -m benchmarks.avx512 KERNEL REVISION, with the path of a Linux kernel's image and an earlier commit.
It needs Debian's bochs, bochs-term, bochsbios, vgabios, busybox-static, cpio, genisoimage, isolinux and
syslinux-common.

It replays the fuzzer's corpus, and compares the instructions of an audit with that commit's. They are not its time.
"""

import glob
import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, List

from benchmarks.corpus import VOCAB_SIZE, corpus, shards
from benchmarks.timing import REPOSITORY, Target, ratio, report
from tests.native.corpus import write_corpus
from tests.native.toolchain import build_replay

_SHARD = "bench-train-00000-of-00001"
_PYTHON = os.path.realpath(sys.executable)
# The emulator's clock moves by one step for each instruction.
_AUDIT = f"""
import sys, time
sys.path[:0] = [sys.argv[1], "/packages"]
from t2t_guard import audit
def steps(folder):
    start = time.perf_counter()
    found = audit(folder, vocab_size={VOCAB_SIZE}, workers=1)
    assert found.scanner == "avx512"
    return time.perf_counter() - start
steps("/one")
print("steps", steps("/short") - steps("/one"))
"""
_INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin; mount -t proc proc /proc; mount -t devtmpfs dev /dev
for version in /before /now; do {_PYTHON} -S /audit.py $version; done
/replay /corpus/* > /replayed && echo replayed $(cat /replayed)
sleep 1; poweroff -f
"""
# Bochs gets some of these features wrong.
_BOOT = "default /kernel initrd=/initrd console=ttyS0 quiet mitigations=off clearcpuid=pku,xsaves,xsavec,fsrm"
_BOCHS = """
megs: 1024
cpu: model=corei7_icelake_u, ips=100000000
clock: sync=none
ata0-master: type=cdrom, path=guest.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
display_library: term
sound: driver=dummy
log: bochs.log
"""


def _run(*command: Any, **how: Any) -> str:
    return str(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, errors="replace", **how).stdout)


def _copy_python(root: Path) -> None:
    library = sysconfig.get_path("stdlib")
    shutil.copytree(library, f"{root}{library}", ignore=shutil.ignore_patterns("test", "site-packages", "config-*"))
    for name in ("fsspec", "google_crc32c", "isal", "rich"):
        package = Path(str(importlib.import_module(name).__file__)).parent
        for folder in package.parent.glob(f"{name}*"):
            shutil.copytree(folder, root / "packages" / folder.name)
    binaries = [_PYTHON, *glob.glob(f"{library}/lib-dynload/*.so"), *root.glob("packages/**/*.so*")]
    needed = re.findall(r"(/\S+) \(0x", _run("ldd", *binaries))
    _run("cp", "--parents", "-L", _PYTHON, *{path for path in needed if not path.startswith(str(root))}, root)


def _copy_versions(root: Path, revision: str) -> None:
    built = root.parent / "before"
    _run("git", "clone", "-q", REPOSITORY, built)
    _run("git", "checkout", "-q", revision, cwd=built)
    _run(sys.executable, "setup.py", "-q", "build_ext", "--inplace", cwd=built)
    for name, source in (("before", built), ("now", REPOSITORY)):
        shutil.copytree(source / "t2t_guard", root / name / "t2t_guard")


def _boot(work: Path, kernel: str) -> str:
    """Returns what the guest printed."""
    disc = work / "disc"
    disc.mkdir()
    _run("sh", "-c", "find . | cpio --quiet -o -H newc | gzip -1 > ../disc/initrd", cwd=work / "root")
    shutil.copy(kernel, disc / "kernel")
    for loader in ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32"):
        shutil.copy(loader, disc)
    for name, text in (("disc/isolinux.cfg", _BOOT), ("settings", _BOCHS), ("commands", "continue")):
        (work / name).write_text(f"{text}\n")
    flags = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    _run("genisoimage", "-quiet", "-o", work / "guest.iso", *flags, disc)
    bochs = ["script", "-qc", "bochs -q -f settings -rc commands", os.devnull]  # It wants a terminal.
    _run(*bochs, cwd=work, env={**os.environ, "TERM": "xterm"}, stdin=subprocess.DEVNULL, timeout=1800)
    return (work / "serial.txt").read_text(errors="replace")


def main(kernel: str, revision: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        root, records = Path(folder, "root"), shards(corpus("short"))[0].read_bytes()
        for name in ("bin", "dev", "proc", "one", "short"):
            (root / name).mkdir(parents=True)
        (root / "short" / _SHARD).write_bytes(records)
        (root / "one" / _SHARD).write_bytes(records[: int.from_bytes(records[:8], "little") + 16])
        (root / "audit.py").write_text(_AUDIT)
        (root / "init").write_text(_INIT)
        (root / "init").chmod(0o755)
        shutil.copy("/bin/busybox", root / "bin")
        _copy_python(root)
        _copy_versions(root, revision)
        inputs = write_corpus(root / "corpus")
        here: List[str] = _run(build_replay("gcc", root / "replay", "-static"), *inputs).split()[: len(inputs)]
        printed = _boot(Path(folder), kernel)
    steps = [float(number) for number in re.findall(r"steps (\S+)", printed)]
    if len(steps) != 2 or f"replayed {' '.join(here)} avx512" not in printed:
        sys.exit(f"The guest failed, or found something else than this machine:\n{printed[-3000:]}")
    print(f"All kernels agree with this machine's on {len(inputs)} inputs.")
    return report([Target(f"short records: instructions / {revision}'s", ratio(steps[1:], steps[:1]), at_most=1.1)])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
