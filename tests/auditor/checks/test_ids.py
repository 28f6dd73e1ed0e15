"""Which ids are bad, of what kind, and why."""

import pytest

from t2t_guard import audit
from tests.support.records import SHARD, VOCAB, causes, good_records, places, write


def found(report):
    return [(f.kind, f.feature, f.position, f.value) for f in report.findings]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([0, 99, 1], []),
        ([5, -1, -1], [("padding_leak", 1, -1)]),
        ([5, -1, -1, 1], [("padding_leak", 1, -1)]),
        ([5, 1, -100], [("padding_leak", 2, -100)]),
        ([-1, -1, 5, 1], [("padding_leak", 0, -1)]),
        ([-1], [("padding_leak", 0, -1)]),
        ([5, -1, 7, 1], [("negative_id", 1, -1)]),
        ([5, -1, 1, 1], [("negative_id", 1, -1)]),
        ([5, 6, -2], [("negative_id", 2, -2)]),
        ([100], [("id_too_large", 0, 100)]),
        ([2**32 + 5], [("id_too_large", 0, 2**32 + 5)]),
        ([-(2**63), 5], [("negative_id", 0, -(2**63))]),
        (
            [5, -1, 101, 102, -1],
            [("padding_leak", 4, -1), ("negative_id", 1, -1), ("id_too_large", 2, 101)],
        ),
    ],
)
def test_each_bad_id_gets_its_kind_position_and_value(audit_shard, scanner, ids, expected):
    report = audit_shard([ids])

    assert sorted(found(report)) == sorted((kind, "inputs", *rest) for kind, *rest in expected)
    assert (report.status, report.bad_records) == (("faulty", 1) if expected else ("clean", 0))


def test_without_a_bound_ids_must_still_fit_int32(audit_shard, scanner):
    assert audit_shard([[2**31 - 1]], vocab_size=None).status == "incomplete"
    assert places(audit_shard([[2**31]], vocab_size=None)) == [("id_too_large", 0)]


def test_counts_are_of_records_and_stay_exact_when_findings_are_capped(audit_shard, scanner):
    report = audit_shard([{"inputs": [5, -1], "targets": [100, 5, -1]}] * 300, max_findings=7)

    assert report.counts == {"padding_leak": 300, "id_too_large": 300}
    assert (report.bad_records, len(report.findings)) == (300, 7)


def test_warnings_never_crowd_out_an_error(audit_shard, scanner):
    report = audit_shard([b""] * 20 + [[100]], max_findings=3)
    assert ("id_too_large", 20) in places(report)


def test_minus_one_inside_sequences_is_an_unknown_token(audit_shard):
    report = audit_shard([*good_records(50), [5, -1, 7, 1], [9, 5, -1, 7, 1]])

    assert found(report)[0] == ("negative_id", "inputs", 1, -1)
    assert causes(report) == ["unknown_token"]
    assert "Regenerate" in report.diagnoses[0].fix and "--unknown_id" in report.diagnoses[0].fix


def test_minus_one_up_to_one_length_is_padding(audit_shard):
    report = audit_shard([[4, 2, -1, -1], [4, 2, 3, -1], [4, 2, 3, 5]])
    (diagnosis,) = report.diagnoses

    assert found(report)[0] == ("padding_leak", "inputs", 2, -1)
    assert diagnosis.cause == "padded_with_negative"
    assert "2 of 3 records" in diagnosis.evidence and "all have length 4" in diagnosis.evidence
    assert "Pad with 0" in diagnosis.fix and diagnosis.fix.endswith("--allow inputs=-1")
    assert audit_shard([[4, 2, -1, -1]], allow="inputs=-1").status == "clean"


def test_ids_just_past_the_bound_mean_that_reserved_ids_were_not_counted(audit_shard):
    report = audit_shard([{"targets": [10000]}, {"targets": [10001]}], vocab_size=10000)

    assert (report.counts, causes(report)) == ({"id_too_large": 2}, ["vocab_too_small"])
    assert "10002 is needed" in report.diagnoses[0].fix
    assert "--allow" not in report.diagnoses[0].fix


@pytest.mark.parametrize(
    ("bound", "largest", "cause"),
    [(1000, 1128, "vocab_too_small"), (1000, 1129, "wrong_vocab"), (50000, 50500, "vocab_too_small")],
)
def test_near_means_128_ids_or_one_percent(audit_shard, bound, largest, cause):
    assert causes(audit_shard([[bound, largest]], vocab_size=bound)) == [cause]


def test_ids_spread_far_past_the_bound_come_from_another_vocabulary(audit_shard):
    report = audit_shard([{"input_ids": [101, 164930 - 1649 * i]} for i in range(100)], vocab_size=119547)

    assert causes(report) == ["wrong_vocab"]
    assert "28 of 100 records (28%)" in report.diagnoses[0].evidence


def test_the_ignore_index_belongs_in_labels_only(audit_shard):
    report = audit_shard([{"decoder_input_ids": [0, 9, -100], "labels": [9, -100, -100]}])

    assert found(report) == [("padding_leak", "decoder_input_ids", 2, -100)]
    assert causes(report) == ["ignore_index_in_inputs"]


@pytest.mark.parametrize(
    ("ids", "kind", "evidence"),
    [([3, -(2**31), 1], "negative_id", "NaN"), ([2**32 - 1], "id_too_large", "-1 stored as uint32")],
)
def test_telltale_values_come_from_a_bad_cast(audit_shard, ids, kind, evidence):
    report = audit_shard([ids])

    assert (places(report), causes(report)) == ([(kind, 0)], ["bad_cast"])
    assert evidence in report.diagnoses[0].evidence


def test_evidence_that_fits_no_cause_is_said_to_and_comes_last(audit_shard):
    report = audit_shard([[5, -7, 6], [5, -912, 6], [5, -33, 6], [5, 6, -1]])

    assert causes(report) == ["padded_with_negative", "unknown"]
    assert "fits no known cause" in report.diagnoses[1].evidence


def test_a_line_separator_in_a_vocabulary_is_one_token(tmp_path):
    write(tmp_path / VOCAB, "<pad>\n<EOS>\n\u2028\nlast\n".encode())
    write(tmp_path / SHARD, [[2, 3, 1]])
    assert audit(tmp_path).status == "clean"
    write(tmp_path / SHARD, [[2, 4, 1]])
    assert audit(tmp_path).status == "faulty"
