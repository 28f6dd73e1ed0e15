"""Every C kernel against the Python reference, whatever the bytes and however they arrive."""

import gzip
import platform

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_guard.auditor.formats.compiled import scanner_names
from t2t_guard.auditor.formats.tfrecord import values
from tests.support import tfr
from tests.support.records import flipped, framed
from tests.support.scanning import scan, spec_for
from tests.support.strategies import BOUNDS, any_payload, datasets, mangled, seeded

RANDOMS = st.randoms(use_true_random=True)
CHUNKS = st.sampled_from([16, 100, 4096, 2**18])


def assert_all_agree(content, spec, random, chunk):
    expected = scan("python", content, spec, chunk=16)  # So small that each record is parsed alone.
    for name in scanner_names():
        assert scan(name, content, spec) == expected, name
        assert scan(name, content, spec, random, chunk) == expected, name


def test_the_c_extension_is_built_and_uses_the_processor():
    assert scanner_names()[-2:] == ["portable", "python"]
    if platform.system() == "Linux":
        with open("/proc/cpuinfo") as cpuinfo:
            flags = set(cpuinfo.read().split())
        assert ("avx2" in scanner_names()) == ({"avx2", "bmi2"} <= flags)
        assert ("avx512" in scanner_names()) == ({"avx512bw", "vpclmulqdq"} <= flags)


@seeded(100)
@given(datasets(any_payload), RANDOMS, CHUNKS, st.booleans(), st.sampled_from([3, 10**6]))
def test_scanners_agree_on_any_records(dataset, random, chunk, histograms, max_findings):
    bound, payloads = dataset
    assert_all_agree(
        framed(*payloads),
        spec_for(bound, random.choice([1, 2]), random.random() < 0.6, histograms=histograms, max_findings=max_findings),
        random,
        chunk,
    )


@seeded(40)
@given(datasets(any_payload), RANDOMS, CHUNKS, st.booleans())
def test_scanners_agree_on_damaged_files(dataset, random, chunk, compress):
    bound, payloads = dataset
    content = framed(*payloads)
    for _ in range(random.randint(1, 4)):
        content = mangled(random, content)
    assert_all_agree(gzip.compress(content) if compress else content, spec_for(bound), random, chunk)


@seeded(50)
@given(datasets(any_payload), RANDOMS, CHUNKS, st.sampled_from(["drop", "pad", "strip"]), st.sampled_from([None, 0, 1]))
def test_scanners_write_the_same_repair(dataset, random, chunk, mode, unknown_id):
    bound, payloads = dataset
    assert_all_agree(
        framed(*payloads),
        spec_for(bound, random.choice([1, 2]), repair_mode=mode, unknown_id=unknown_id),
        random,
        chunk,
    )


@seeded(40)
@given(datasets(any_payload), st.sampled_from([None, 1, 20]))
def test_c_decodes_a_record_as_python_does(dataset, limit):
    quickly = [values.decode_example(payload, limit) for payload in dataset[1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "native", lambda: None)
        slowly = [values.decode_example(payload, limit) for payload in dataset[1]]
    assert list(map(repr, quickly)) == list(map(repr, slowly))  # As text, since NaN differs from itself.


@seeded(20)
@given(datasets(any_payload), st.sampled_from(["pad", "strip"]))
def test_a_record_is_mended_alike_with_and_without_c(dataset, mode):
    content, spec = framed(*dataset[1]), spec_for(dataset[0], repair_mode=mode, unknown_id=1)
    quickly = scan("python", content, spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "native", lambda: None)
        assert scan("python", content, spec) == quickly


def steady_payloads(random, bound):
    """Records of one shape, as real datasets have, so that the quickest paths run. A few have one thing odd."""
    names = ["inputs", "targets", "labels", "mask", "masked_lm_positions", "n" * random.choice([1, 22, 23, 29, 30])]
    names = random.sample(names, random.choice([1, 2, 2, 3, 6]))
    low, lengths = random.choice([0, 1, 2, 101, 1000]) % bound, random.choice([[1], [16], range(2, 20), range(20, 90)])
    ignored_share, shuffled_share = random.choice([0, 0.5, 0.9]), random.choice([0, 0.2, 1])
    pools = {"mask": [0, 1], "masked_lm_positions": [0, 1, 2], "labels": [low, bound - 1, (low + bound) // 2]}
    for _ in range(150):
        length, features = random.choice(lengths), []
        for name in names:
            ids = random.choices(pools.get(name, [*pools["labels"], random.randrange(low, bound)]), k=length)
            ids = [-100 if name == "labels" and random.random() < ignored_share else id_ for id_ in ids]
            if random.random() < 0.03:
                odd = random.choice([bound, low - 1, length, -1, -100, -101, -100 - 2**35, 2**63 - 100])
                at = random.randrange(length)
                ids = random.choice([[*ids[:at], odd, *ids[at + 1 :]], ids[1:], ids * 5, [0] * length, [0.5], []])
            features.append((name, ids))
        if random.random() < shuffled_share:
            random.shuffle(features)
        features = random.choices([features, features[1:], features[:1] + features[:-1]], [98, 1, 1])[0]
        yield tfr.example(features, tfr.Spelling(value_width=2) if random.random() < 0.01 else tfr.CANONICAL)


@seeded(100)
@given(BOUNDS, RANDOMS, st.sampled_from([1, 4, 64]), st.booleans(), st.sampled_from([None, "pad"]))
def test_scanners_agree_on_records_of_one_shape(bound, random, step, histograms, mode):
    content = framed(*steady_payloads(random, bound))
    spec = spec_for(bound, signs=random.random() < 0.7, histograms=histograms, sample_step=step, repair_mode=mode)
    assert_all_agree(mangled(random, content) if random.random() < 0.3 else content, spec, random, 2**18)


def test_a_changed_bit_is_seen_anywhere_in_a_familiar_record(scanner):
    record = framed({"inputs": [5, 300, 20000, 1] * 4, "targets": [7, 1]})
    for index in range(len(record)):
        result = scan(scanner, record * 3 + flipped(record, index, 1 << index % 8) + record * 9, spec_for(33708))[0]
        assert (result.corrupt_records, result.tally.features["inputs"].records) == (1, 12)


@pytest.mark.parametrize("bound", [100, 300, 33708])
@pytest.mark.parametrize("odd", [-1, -101, -100 - 2**7, -100 - 2**30, -100 - 2**56, 2**63 - 100, 40000])
def test_a_value_that_is_nearly_the_ignored_one_is_seen_at_every_position(scanner, bound, odd):
    usual = [bound - 1 if i % 4 == 3 else -100 for i in range(40)]
    for position in range(len(usual)):
        lists = [[2, *usual], usual, [*usual[:position], odd, *usual[position + 1 :]], usual]
        tally = scan(scanner, framed(*({"labels": ids} for ids in lists)), spec_for(bound))[0].tally
        assert [(found.record, found.position, found.value) for found in tally.findings] == [(2, position, odd)]
        assert tally.features["labels"].ids == 161


@pytest.mark.parametrize("odd", [-101, 33708])
def test_an_odd_label_is_seen_anywhere_in_a_very_long_list(scanner, odd):
    usual = [[2, 200, 33707][i % 3] if i % 7 == 3 else -100 for i in range(2000)]
    for position in (*range(920, 945), 1999):
        lists = [usual, usual, [*usual[:position], odd, *usual[position + 1 :]], usual]
        tally = scan(scanner, framed(*({"labels": ids} for ids in lists)), spec_for(33708))[0].tally
        assert [(found.record, found.position, found.value) for found in tally.findings] == [(2, position, odd)]
        assert tally.features["labels"].ids == 8000


@pytest.mark.parametrize("bound", [100, 128, 300, 16384, 33708, 2**21])
def test_one_odd_id_is_seen_at_every_position_of_a_familiar_list(scanner, bound):
    for odd in (bound, 1, -1, 2**28 + 5):
        for length in (1, 31, 32, 33, 70):
            usual = [bound - 1 if i % 3 else 2 for i in range(length)]
            for position in range(length):
                odd_list = [*usual[:position], odd, *usual[position + 1 :]]
                content = framed([2, bound - 1], usual, odd_list, [2] * 70)
                tally = scan(scanner, content, spec_for(bound))[0].tally
                stats = tally.features["inputs"]
                assert (stats.ids, stats.low, stats.high) == (72 + 2 * length, min(2, odd), max(bound - 1, odd))
                assert [(e.record, e.position) for e in tally.findings] == ([] if odd == 1 else [(2, position)])


def test_checksums_are_right_at_every_length(scanner):
    lengths = [*range(800), *range(8180, 8240), 16392, 16393, 30000]
    content = b"".join(tfr.frame(bytes(i * 37 % 251 for i in range(length))) for length in lengths)
    result = scan(scanner, content, spec_for(100))[0]
    assert (result.records, result.damage) == (len(lengths), {})
