"""Every C kernel against the Python reference, whatever the bytes and however they arrive."""

import gzip
import platform

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_guard.auditor.formats.tfrecord.engine import scanner_names
from tests.support import tfr
from tests.support.records import framed
from tests.support.scanning import scan, spec_for
from tests.support.strategies import any_payload, datasets, mangled, seeded

RANDOMS = st.randoms(use_true_random=True)
CHUNKS = st.sampled_from([16, 100, 4096, 2**18])


def assert_all_agree(content, spec, random, chunk):
    expected = scan("python", content, spec, chunk=16)  # So small that the reference runs without numpy.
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
    content = b"".join(tfr.frame(bytes(i * 37 % 251 for i in range(length))) for length in range(800))
    result = scan(scanner, content, spec_for(100))[0]
    assert (result.records, result.damage) == (800, {})
