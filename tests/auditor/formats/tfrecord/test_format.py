"""What is inside a record. test_tensorflow_agrees.py checks the same table against TensorFlow."""

import struct

import pytest

from tests.support import tfr
from tests.support.records import places
from tests.support.spellings import BOUND, EXAMPLES, RAISES, SEQUENCE_EXAMPLES, UNUSUAL, USUAL

CASES = {**EXAMPLES, **{f"sequence, {name}": case for name, case in SEQUENCE_EXAMPLES.items()}}


@pytest.mark.parametrize("name", CASES)
def test_each_spelling_gets_its_answer(audit_shard, scanner, name):
    case = CASES[name]
    report = audit_shard([USUAL] * 3 + [case.payload] + [USUAL] * 100, vocab_size=BOUND, ignore="empty_sequence")

    assert set(places(report)) == ({(case.kind, 3)} if case.kind else set())
    assert report.status == ("clean" if case.kind in (None, UNUSUAL) else "faulty")
    assert report.records == 104
    values = case.tensorflow if case.counted is None else case.counted
    (inputs,) = (feature for feature in report.features if feature.name == "inputs")
    assert inputs.ids == 309 + (0 if values == RAISES else len(values))


@pytest.mark.parametrize(
    "stored", [struct.pack("<3q", 1, 2, -1), b"\x08\x02\x12\x04\x12\x02\x08\x01\x22\x08" + bytes(8)]
)
def test_bytes_of_no_known_integer_type_are_unchecked(audit_shard, scanner, stored):
    report = audit_shard([{"inputs": [stored], "targets": [4, 1]}] * 3)

    assert report.status == "incomplete"
    assert [(gap.feature, gap.flag) for gap in report.unchecked] == [("inputs", "--features targets")]
    assert [(feature.name, feature.checked) for feature in report.features] == [("inputs", False), ("targets", True)]


def test_a_name_that_is_not_utf8_is_listed_escaped(audit_shard):
    report = audit_shard([{"inputs": [4], b"caf\xe9": [1]}])
    assert [feature.name for feature in report.features] == ["caf\\xe9", "inputs"]


def test_an_id_feature_without_ids_is_not_clean(audit_shard):
    assert audit_shard([{"inputs": []}, {"inputs": tfr.Feature(None)}]).status == "incomplete"


def test_endless_feature_names_do_not_hide_an_id_feature(audit_shard, scanner):
    report = audit_shard([{f"f{i}": [i] for i in range(4200)}, {"x" * 2000: [1], "target_ids": [4, 100]}])

    assert places(report) == [("id_too_large", 1)]
    assert len(report.features) == 4097
    assert ["past the limit of 4,096 names" in gap.reason for gap in report.unchecked] == [True]
