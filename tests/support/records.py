"""Writes and reads small shards for the auditor's tests, with none of the auditor's own code."""

import struct
import subprocess
import sys

from tests.support import tfr

SHARD = "p-train-00000-of-00001"
VOCAB = "vocab.p.tokens"
AUDIT_COMMAND = [sys.executable, "-c", "import sys; from t2t_guard.cli import main; sys.exit(main())"]


def framed(*records):
    """Each record is a payload, a dict of features, or a list of ids for `inputs`."""
    examples = ({"inputs": record} if isinstance(record, list) else record for record in records)
    return b"".join(tfr.frame(e if isinstance(e, bytes) else tfr.example(e)) for e in examples)


def good_records(count):
    return [[2 + (i * 7 + j) % 90 for j in range(2 + i % 5)] + [1] for i in range(count)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else framed(*content))
    return path


def write_vocab(folder, size=100, name=VOCAB):
    words = ["<pad>", "<EOS>", *(f"w{i}" for i in range(2, size))]
    return write(folder / name, "".join(f"{word}\n" for word in words).encode())


def split_records(content):
    """Whole records, frames included."""
    records, at = [], 0
    while at < len(content):
        end = at + 16 + struct.unpack_from("<Q", content, at)[0]
        records.append(content[at:end])
        at = end
    return records


def flipped(content, index, mask=0xFF):
    changed = bytearray(content)
    changed[index] ^= mask
    return bytes(changed)


def places(report):
    return [(finding.kind, finding.record) for finding in report.findings]


def causes(report):
    return [diagnosis.cause for diagnosis in report.diagnoses]


def run_audit(*args, **settings):
    command = [*AUDIT_COMMAND, *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **settings)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
