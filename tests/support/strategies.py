"""Generated records for property-based tests."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.support import tfr

ID_FEATURES = ("inputs", "targets", "decoder_input_ids", "labels")
BOUNDS = st.sampled_from([2, 100, 127, 128, 129, 258, 16383, 16384, 16385, 33708, 2**21 - 1, 2**21, 2**21 + 1, 2**31])
_EDGES = [0, 1, 2, 127, 128, 16383, 16384, 2**21 - 1, 2**21, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1]
_NEGATIVES = [-1, -1, -100, -2, -101, -(2**31), -(2**63)]


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def random_ids(random, bound, bad_share):
    """Drawn with `random`, since hypothesis is too slow for the hundreds of lists that warm the fast paths."""
    low = random.choice([0, 0, 1, 1, 2, 200, 20000]) % bound
    length = random.choice([0, 1, 2, 3, 8, 15, 16, 17, 31, 33, 40, 64, 65, 150])
    ids = [min(bound - 1, low + int(bound ** random.random()) - 1) for _ in range(length)]
    if random.random() < bad_share:
        for _ in range(random.randint(1, 2)):
            if ids and random.random() < 0.4:
                ids[random.randrange(len(ids))] = random.choice([bound - 1, bound, bound + 1, *_EDGES, *_NEGATIVES])
            else:
                run = [random.choice([-1, -1, -100])] * random.randint(1, 4)
                ids = run + ids if random.random() < 0.3 else ids + run
                ids = [*ids, 1, *run, *ids] if random.random() < 0.1 else ids
    return [*ids, 1] if random.random() < 0.5 else ids


def random_features(random, bound, bad_share):
    features = [(name, random_ids(random, bound, bad_share)) for name in ID_FEATURES if random.random() < 0.8]
    others = [
        ("mask", random_ids(random, 70000, 0.2)),
        ("masked_lm_positions", random_ids(random, 40, 0.1)[:3]),
        ("score", [0.5, 1.5]),
        ("text", [b"a\x00b", b""]),
    ]
    features += [other for other in others if random.random() < 0.5]
    if random.random() < 0.2:
        random.shuffle(features)
    return features


def readable_payload(random, bound, bad_share):
    """An Example, in a spelling that every TensorFlow reads in full."""
    spelling = tfr.CANONICAL
    if random.random() < 0.25:
        spelling = tfr.Spelling(
            runs=((random.random() < 0.5, None),),
            value_width=random.choice([0, 0, 2, 3, 4, 10]),
            length_width=random.choice([0, 0, 2, 3, 5]),
            unknown_in=random.choice([(), ("example",), ("feature",)]),
        )
    return tfr.example([("number", [random.randrange(9)]), *random_features(random, bound, bad_share)], spelling)


def any_payload(random, bound, bad_share):
    """Also SequenceExamples, odd spellings, and records mangled under a right checksum."""
    choice = random.random()
    features = random_features(random, bound, bad_share)
    if choice < 0.7:
        payload = readable_payload(random, bound, bad_share)
    elif choice < 0.8:
        lists = {name: [values[:2], values[2:3], values[3:]] for name, values in features}
        payload = tfr.sequence_example(features[:1], lists, random.choice([tfr.CANONICAL, tfr.UNPACKED]))
    else:
        odd = {
            "runs": ((random.random() < 0.5, 2), (random.random() < 0.5, None)),
            "empty_run": True,
            "split_kind": True,
            "value_first": True,
            "omit_empty": True,
            "length_width": 6,
            "tag_width": 2,
            "unknown_in": (random.choice(["features", "entry", "list"]),),
        }
        name = random.choice(sorted(odd))
        extra = random.choice(
            [[], features[:1], [("inputs", tfr.Feature(None))], [(b"\xff", [1])], [("labels", [1.0])]]
        )
        payload = tfr.example(features + extra, tfr.Spelling(**{name: odd[name]} if random.random() < 0.6 else {}))
    return mangled(random, payload) if random.random() < 0.1 else payload


def mangled(random, content):
    at = random.randrange(len(content) + 1)
    patch = bytes(random.choice([0, 0x0A, 0x12, 0x1A, 0x80, 0xFF, random.randrange(256)]) for _ in range(2))
    return content[:at] + patch[: random.randrange(3)] + content[at + random.choice([0, 1, 1, 2, 50]) :]


@st.composite
def datasets(draw, make_payload):
    """A bound, and payloads."""
    random, bound = draw(st.randoms(use_true_random=True)), draw(BOUNDS)
    bad_share = draw(st.sampled_from([0, 0.02, 0.3, 1]))
    return bound, [make_payload(random, bound, bad_share) for _ in range(draw(st.sampled_from([1, 5, 40, 120])))]
