"""The fuzzer's inputs: those that we generate, and those that it found. fuzz_scanner.c gives their form."""

import random
import struct
import tarfile
from pathlib import Path

from tests.support import tfr
from tests.support.records import flipped, framed
from tests.support.spellings import EXAMPLES, SEQUENCE_EXAMPLES, USUAL
from tests.support.strategies import any_payload, readable_payload

FOUND = Path(__file__).with_name("found.tar.xz")
_BOUNDS = [2, 100, 127, 128, 129, 258, 16383, 16384, 16385, 33708, 2**21 - 1, 2**21, 2**21 + 1]


def _input(chance, bound, payloads):
    settings = bytes([_BOUNDS.index(bound), chance.randrange(256), chance.randrange(8)])
    return settings + b"".join(struct.pack("<H", len(payload)) + payload for payload in payloads)


def _lists(chance, bound):
    """Records with the same features, and labels that are mostly -100."""
    features = chance.sample(range(4), chance.randint(1, 3))
    low, longest = chance.choice([0, 1, 2, 101, 200]) % bound, chance.choice([4, 12, 40])
    content = bytes([0xF0 + _BOUNDS.index(bound), chance.randrange(256), chance.randrange(256)])
    for _ in range(30):
        length = chance.randint(1, longest)
        for feature in features:
            ids = [chance.choice([low, bound - 1, chance.randrange(low, bound)]) for _ in range(length)]
            ids = ids[: chance.choice([None] * 9 + [-1])]
            run = b"".join(tfr.varint(-100 if feature == 3 and chance.random() < 0.6 else id_) for id_ in ids)
            if run and chance.random() < 0.05:
                run = flipped(run, chance.randrange(len(run)), 1 << chance.randrange(8))
            content += bytes([feature + 4 * (feature == features[-1]) + 8 * (len(run) >> 8), len(run) % 256]) + run
    return content


def _generated():
    chance = random.Random(0)
    for case in (*EXAMPLES.values(), *SEQUENCE_EXAMPLES.values()):
        yield _input(chance, 33708, [USUAL, case.payload, USUAL, USUAL])
    for _ in range(300):
        bound, make = chance.choice(_BOUNDS), chance.choice([any_payload, readable_payload])
        bad_share = chance.choice([0, 0.1, 1])
        yield _input(chance, bound, [make(chance, bound, bad_share) for _ in range(chance.choice([2, 8, 30]))])
    for _ in range(100):
        yield _lists(chance, chance.choice(_BOUNDS))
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
