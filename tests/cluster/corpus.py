"""Data for comparing one way of auditing with another."""

import gzip
import json
import subprocess
import sys
import zlib

from tests.support import tfr

GOOD = tfr.frame(tfr.example({"inputs": [5, 6, 7, 1], "targets": [8, 9, 1]}))
LEAK = tfr.frame(tfr.example({"inputs": [5, 6, -1, -1], "targets": [8, 9, 1]}))
TOO_LARGE = tfr.frame(tfr.example({"inputs": [5, 1], "targets": [5000, 1]}))
VOCABULARY = "".join(f"'{token}'\n" for token in ["<pad>_", "<EOS>_", *(f"w{i}_" for i in range(98))]).encode()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_troubled_corpus(folder):
    """Bad ids, damage, compression, and the two cases whose rules change once all is read."""
    long = GOOD * 3000 + LEAK + GOOD * 3000 + TOO_LARGE + GOOD * 100
    flipped = bytearray(long)
    flipped[len(long) // 3] ^= 1
    label = tfr.frame(tfr.example({"inputs": [5, 1], "targets": [700]}))
    as_bytes = tfr.frame(tfr.example({"inputs": [b"text"], "targets": [8, 1]}))
    files = {
        "p-train-00000-of-00006": long,
        "p-train-00001-of-00006": bytes(flipped),
        "p-train-00002-of-00006": long[:-7],
        "p-train-00003-of-00006": gzip.compress(long),
        "p-train-00005-of-00006": b"",
        "p-dev-00000-of-00001": GOOD * 10 + LEAK,
        "vocab.p.100.subwords": VOCABULARY,
        "labels/c-train-00000-of-00001": label * 20,
        "labels/vocab.c.100.subwords": VOCABULARY,
        "mixed/m-train-00000-of-00002": GOOD * 20,
        "mixed/m-train-00001-of-00002": as_bytes * 3,
        "mixed/vocab.m.100.subwords": VOCABULARY,
        "other/cut.tfrecord.gz": gzip.compress(long)[:-40],
        "other/deflated.tfrecord": zlib.compress(GOOD * 5 + LEAK),
        "other/found by content #1": GOOD * 4,
        "other/text.tfrecord": b"These are not records.\n",
        "other/notes.txt": b"Nor are these.\n",
    }
    return write_files(folder, files)


def report_json(report, root=None):
    """With `root` masked, so that copies in two places compare equal."""
    text = json.dumps(report.to_dict())
    return json.loads(text.replace(str(root), "ROOT") if root else text)


def run_audit(*flags, before=""):
    """`t2t-audit` in a process of its own, which first runs the Python code `before`."""
    program = f"{before}\nimport sys\nfrom t2t_guard.cli import main\nsys.exit(main())"
    return subprocess.run([sys.executable, "-c", program, *map(str, flags)], capture_output=True, text=True)
