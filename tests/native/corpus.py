"""The fuzzer's inputs: those that we generate, and those that it found. The files fuzz_*.c give their form."""

import json
import random
import struct
import tarfile
from itertools import accumulate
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


def _values(chance, count, type_, bound):
    width, choices = 1 << type_ % 4, [0, 1, 1, min(bound, 128) - 1, *[-100] * (type_ & 48 == 48)]
    values = [chance.choice(choices) if chance.random() < 0.998 else chance.getrandbits(64) for _ in range(count)]
    return b"".join((value % 256**width).to_bytes(width, "little") for value in values)


def _batch(chance, types, bound):
    lengths, nodes, buffers, body = [chance.choice([0, 3, 8, 30]) for _ in range(chance.randint(1, 4))], [], [], b""
    for type_ in types:
        kind = type_ >> 2 & 3
        own = lengths if kind in (1, 2) else [kind or 1] * len(lengths)
        offsets = struct.pack(f"<{len(own) + 1}{'q' if kind == 2 else 'i'}", 0, *accumulate(own))
        nodes += [len(own), 0, sum(own), 0]
        for buffer in (offsets, _values(chance, sum(own), type_, bound)):
            buffers += [len(body), len(buffer)]
            body += buffer + bytes(-len(buffer) % 8)
    return struct.pack("<19q", 2**32 - 1, len(body), len(lengths), *nodes, *buffers) + body


def _columns(chance, bound):
    types = [chance.randrange(32), chance.randrange(64)]
    content = bytes([_BOUNDS.index(bound), chance.randrange(256), chance.randrange(256), *types])
    if chance.random() < 0.5:
        return content + b"".join(_batch(chance, types, bound) for _ in range(3))
    lengths = [chance.choice([0, 1, 8, 8, 21, 127]) for _ in range(6)]
    return content + bytes([len(lengths), *lengths]) + _values(chance, sum(lengths), chance.choice(types), bound)


def _packed(chance):
    """For a tensor of int32, floats, and bytes."""
    records = []
    for length in [chance.choice([0, 1, 5, 40]) for _ in range(6)]:
        shape = tfr.delimited(2, tfr.delimited(2, b"\x08" + tfr.varint(length)))
        content = tfr.delimited(*chance.choice([(4, _values(chance, length, 2, 100))] * 5 + [(7, b"\5")]))
        features = {"inputs": [b"\x08\x03" + shape + content], "labels": [_values(chance, length, 48 + 3, 100)]}
        records.append(tfr.example({**features, "decoder_input_ids": [1.0, 0.0, -1.0][:length]}))
    return b"\x71" + _input(chance, 100, records)[1:]


def _json(chance):
    ids = [chance.randrange(-9, 10 ** chance.randrange(21)) for _ in range(12)]
    values = [0, -100, [], [7], ids, [None, 1], [[0, 3], []], "é\n and more [1]", -0.5, 1e20, float("nan"), True, None]
    values += [{"a": chance.choice(values)}, [{"a": chance.choice(values), "b": 1}] * 2]
    is_bare = chance.random() < 0.3
    rows = [[ids, []] if is_bare else {key: chance.choice(values) for key in chance.sample("abc", 2)} for _ in range(3)]
    text = "".join(json.dumps(row, ensure_ascii=chance.random() < 0.5) + "\n" for row in rows)
    return bytes([0, is_bare, 0]) + text.encode()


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
    for _ in range(200):
        yield _columns(chance, chance.choice(_BOUNDS))
    for _ in range(60):
        yield _json(chance)
        yield _packed(chance)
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
