"""The checks that every record gets beyond the range of its ids."""

import pytest

from t2t_guard import audit
from tests.support.records import SHARD, causes, places, write
from tests.support.special_ids import BERT


def padded(length=128, words=20, **changes):
    mask = [1] * words + [0] * (length - words)
    return {"input_ids": [7 * bit for bit in mask], "input_mask": mask, **changes}


def test_a_mask_of_another_length_than_its_ids_is_an_error(audit_shard, scanner):
    report = audit_shard([*[padded()] * 30, padded(input_mask=[1] * 127), padded()])

    assert (places(report), causes(report)) == ([("length_mismatch", 30)], ["misaligned_features"])
    assert report.findings[0].message == "input_mask has 127 values, but input_ids has 128."
    assert [(f.min_length, f.max_length) for f in report.features] == [(128, 128), (127, 128)]


def test_labels_must_match_their_ids_only_if_most_do(audit_shard, scanner):
    tagged = [{"input_ids": [70] * (2 + i % 5), "labels": [1] * (2 + i % 5)} for i in range(40)]
    odd = {"input_ids": [70, 70], "labels": [1, 1, 1]}

    assert places(audit_shard([*tagged, odd])) == [("length_mismatch", 40)]
    assert audit_shard([*tagged, *[odd] * 40]).counts == {}


def test_a_sequence_past_max_length_is_an_error(audit_shard, scanner):
    records = [{"inputs": [5] * length, "targets": [5] * 9} for length in (3, 8, 9)]
    report = audit_shard(records, max_length="inputs=8")

    assert (places(report), causes(report)) == ([("too_long", 2)], ["not_truncated"])
    assert report.findings[0].message == "inputs has 9 ids, and the limit is 8 (--max_length)."
    assert audit_shard(records, max_length=8).bad_records == 3


def chat(labels):
    return {"input_ids": [5, 6, 70], "labels": labels}


def test_labels_that_are_all_ignored_warn_once_and_are_an_error_in_every_record(audit_shard, scanner):
    some = audit_shard([chat([-100, 6, 70])] * 90 + [chat([-100] * 3)] * 10)
    every = audit_shard([chat([-100] * 3)] * 100)

    assert (some.status, places(some)) == ("clean", [("nothing_to_learn", 90)])
    assert "10 of 100 records (10%)" in some.findings[0].message and f"{SHARD}:92" in some.findings[0].message
    assert (every.status, every.counts, causes(every)) == ("faulty", {"nothing_to_learn": 1}, ["labels_all_ignored"])


def test_a_test_split_may_have_nothing_to_learn(tmp_path):
    write(tmp_path / "test.tfrecord", [chat([-100] * 3)] * 5)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.counts) == ("clean", {"nothing_to_learn": 1})


def test_a_sequence_of_special_ids_is_empty_only_if_they_are_known(audit_shard, scanner, tmp_path):
    records = [{"input_ids": [101, 7, 102, 0]}] * 5 + [{"input_ids": [101, 102, 0, 0]}, {"input_ids": [0, 0, 1, 0]}]

    assert audit_shard(records, vocab_size=200).counts == {}
    report = audit_shard(records, vocab_size=200, vocab_file=BERT.write(tmp_path))
    assert ("empty_sequence", 5) in places(report) and report.ok


def test_one_fixed_length_in_some_shards_and_another_elsewhere_is_a_warning(tmp_path):
    for index, length in enumerate([20, 76, 20]):
        write(tmp_path / f"p-train-{index:05d}-of-00003", [padded(masked_lm_ids=[9] * length)] * 10)
    report = audit(tmp_path, vocab_size=100)

    assert (report.status, report.counts) == ("clean", {"mixed_lengths": 1})
    assert report.findings[0].message == "masked_lm_ids always has 76 ids here, but 20 in 2 other shards."


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([padded()] * 50 + [padded(100)] + [padded()] * 50, [50]),
        ([[5] * 64] * 50 + [[5] * 65] + [[5] * 64] * 50, [50]),
        ([[5] * 64] * 50 + [[5] * 63] + [[5] * 64] * 50, [50]),
        ([[5, 6] + [0] * 62] * 50 + [[5, 6] + [0] * 30] + [[5, 6] + [0] * 62] * 50, [50]),
        ([[5] * 64] * 50 + [[5] * 30] + [[5] * 64] * 50, []),  # The one text that was short enough.
        ([[5] * 64] * 100 + [[5] * 17], []),  # The rest of a stream.
        ([padded(128, 128)] * 50 + [padded(90, 90)] + [padded(128, 128)] * 50, []),  # Cut, but not padded.
        ([[5] * 64] * 80 + [[5] * (10 + i) for i in range(20)], []),
    ],
)
def test_a_few_records_that_break_a_fixed_length_are_a_warning(audit_shard, scanner, records, expected):
    assert places(audit_shard(records)) == [("mixed_lengths", record) for record in expected]


def test_examples_have_the_same_numbers_when_a_file_is_cut_into_parts(tmp_path, monkeypatch):
    write(tmp_path / SHARD, [chat([-100] * 3 if i in (700, 1500, 1900) else [5, 6, 70]) for i in range(2000)])
    whole = audit(tmp_path, vocab_size=100, workers=1)
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 1000)

    assert audit(tmp_path, vocab_size=100, workers=3) == whole
    assert whole.findings[0].message.endswith(f"{SHARD}:1500 and {SHARD}:1900.")
