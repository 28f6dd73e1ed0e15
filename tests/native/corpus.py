"""The fuzzer's inputs: those that we generate, and those that it found. fuzz_scanner.c gives their form."""

import random
import struct
import tarfile
from pathlib import Path

from tests.support.records import framed
from tests.support.spellings import EXAMPLES, SEQUENCE_EXAMPLES, USUAL
from tests.support.strategies import any_payload, readable_payload

FOUND = Path(__file__).with_name("found.tar.xz")
_BOUNDS = [2, 100, 127, 128, 129, 258, 16383, 16384, 16385, 33708, 2**21 - 1, 2**21, 2**21 + 1]


def _input(chance, bound, payloads):
    settings = bytes([_BOUNDS.index(bound), chance.randrange(256), chance.randrange(8)])
    return settings + b"".join(struct.pack("<H", len(payload)) + payload for payload in payloads)


def _generated():
    chance = random.Random(0)
    for case in (*EXAMPLES.values(), *SEQUENCE_EXAMPLES.values()):
        yield _input(chance, 33708, [USUAL, case.payload, USUAL, USUAL])
    for _ in range(300):
        bound, make = chance.choice(_BOUNDS), chance.choice([any_payload, readable_payload])
        bad_share = chance.choice([0, 0.1, 1])
        yield _input(chance, bound, [make(chance, bound, bad_share) for _ in range(chance.choice([2, 8, 30]))])
    yield bytes(3) + framed(USUAL, USUAL) + bytes(100) + framed(USUAL)


def write_corpus(folder):
    """Returns the files."""
    folder.mkdir(parents=True, exist_ok=True)
    inputs = list(_generated())
    with tarfile.open(FOUND) as archive:
        inputs += [archive.extractfile(member).read() for member in archive if member.isfile()]
    for number, content in enumerate(inputs):
        (folder / f"seed-{number:04d}").write_bytes(content)
    return sorted(folder.glob("seed-*"))
