"""What each feature is for, and what it must then hold."""

import pytest

from t2t_guard import audit
from t2t_guard.manifest import Manifest, ManifestFeature
from tests.support.records import SHARD, causes, places, write
from tests.support.special_ids import BERT

IDS = [5, 60, 7]


def roles(report):
    return {feature.name: feature.role for feature in report.features}


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("chosen_input_ids", [5, -1, -1], "token"),
        ("prompt_token_ids", [5, 100], "token"),
        ("input_ids_chosen", [5, -1], "token"),
        ("rejected_ids", [5, 100], "token"),
        ("segment_ids", [0, 1, -1], "type"),
        ("masked_lm_positions", [-1], "position"),
        ("masked_lm_positions", [1, 3], "position"),
        ("position_ids", [0, -2, 2], "position"),
        ("next_sentence_labels", [-1], "label"),
        ("label_ids", [0, -1, 2], "label"),
    ],
)
@pytest.mark.parametrize("good_before", [0, 50])  # Past the first records, the plan has not seen the name.
def test_a_bad_value_beside_clean_input_ids_is_an_error(audit_shard, scanner, name, values, role, good_before):
    report = audit_shard([*[{"input_ids": IDS}] * good_before, {"input_ids": IDS, name: values}])

    assert (report.status, report.bad_records, roles(report)[name]) == ("faulty", 1, role)
    assert (report.findings[0].feature, report.findings[0].record) == (name, good_before)


GOOD_DATA = {
    "bert": lambda i: {
        "input_ids": [5, 60, 7, 0],
        "input_mask": [1, 1, 1, 0],
        "segment_ids": [0, 0, 1, 0],
        "masked_lm_positions": [1, 0],
        "masked_lm_ids": [9, 0],
        "masked_lm_weights": [1.0, 0.0],
        "next_sentence_labels": [i % 2],
    },
    "ner": lambda i: {
        "input_ids": IDS,
        "attention_mask": [1, 1, 1],
        "labels": [-100, i % 5, -100],
        "tokens": [b"New", b"York"],
        "word_ids": [-1, 0, -1],
    },
    "translation": lambda i: {
        "input_ids": [5] * (2 + i % 3),
        "attention_mask": [1] * (2 + i % 3),
        "labels": [70] * (2 + i % 4),
    },
    "speech": lambda i: {"inputs": [0.25, -0.5 * i], "targets": IDS},
    "speech with a mask": lambda i: {"input_values": [0.25] * 9, "attention_mask": [1] * 9, "labels": IDS},
    "regression": lambda i: {"input_ids": IDS, "labels": [float(i)]},
    "regression targets": lambda i: {"inputs": IDS, "targets": [float(i)]},
    "question answering": lambda i: {"input_ids": IDS, "context": [b"Once upon a time."], "start_position": [i % 3]},
    "many classes": lambda i: {"input_ids": IDS, "label": [5000 + i]},
    "a square mask": lambda i: {"input_ids": IDS, "attention_mask": [1] * 9},
    "a float mask": lambda i: {"input_ids": IDS, "attention_mask": [1.0] * 3},
    "packed": lambda i: {"targets": IDS, "targets_segmentation": [1, 1, 2], "targets_position": [0, 1, 0]},
}


@pytest.mark.parametrize("name", GOOD_DATA)
def test_good_data_raises_no_alarm(audit_shard, scanner, name):
    report = audit_shard([GOOD_DATA[name](i) for i in range(40)])
    assert (report.status, report.counts) == ("clean", {})


@pytest.mark.parametrize(
    "record",
    [
        {"inputs": [5.0, 6.0], "targets": IDS},
        {"input_ids": [0.5], "labels": IDS},
        {"input_ids": IDS, "labels": [-100.0, 7.0] * 8},
    ],
)
def test_ids_stored_as_floats_are_still_of_the_wrong_kind(audit_shard, record):
    assert audit_shard([record]).counts == {"wrong_kind": 1}


def test_ids_spelled_as_a_string_of_numbers_are_not_taken_for_text(audit_shard):
    assert audit_shard([{"inputs": IDS, "targets": [b"5 -1 7"]}]).status == "incomplete"


def test_a_bound_for_all_features_is_not_that_of_types_or_classes(audit_shard):
    records = [{"input_ids": IDS, "segment_ids": [0, 1, 200], "labels": [2]}]
    report = audit_shard(records)

    assert (report.status, [feature.name for feature in report.features if feature.checked]) == ("clean", ["input_ids"])
    assert report.notes[0].endswith("--vocab_size labels=N --vocab_size segment_ids=N")
    assert audit_shard(records, vocab_size=[100, {"segment_ids": 2, "labels": 2}]).counts == {"id_too_large": 1}


def test_labels_alone_without_a_bound_are_not_clean(audit_shard):
    assert audit_shard([{"text": [b"good film"], "label": [1]}], vocab_size=None).status == "incomplete"


@pytest.mark.parametrize("name", ["text", "ids", "input", "target"])
def test_a_plainly_named_list_is_checked_if_it_is_the_only_one_and_a_bound_is_given(audit_shard, name):
    assert audit_shard([{name: IDS}]).status == "clean"
    assert audit_shard([{name: [5, 100]}]).status == "faulty"
    assert audit_shard([{name: [5, 100], "input_ids": IDS}]).status == "clean"
    assert audit_shard([{name: [5, -1]}], vocab_size=None).status == "incomplete"


def labelled(labels):
    return [{"input_ids": IDS, "label": [label]} for label in labels]


def test_a_label_of_minus_one_is_an_error_unless_the_whole_split_is_unlabelled(tmp_path, scanner):
    write(tmp_path / SHARD, labelled([0, 1, 2] * 5))
    write(tmp_path / "p-test-00000-of-00001", labelled([-1] * 200))
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.counts) == ("clean", {"unlabelled_split": 1})

    write(tmp_path / SHARD, labelled([0, 1, 2, -1]))
    assert places(audit(tmp_path, vocab_size=100, max_findings=2)) == [("unlabelled_split", None), ("padding_leak", 3)]
    write(tmp_path / SHARD, labelled([-1] * 4))
    assert audit(tmp_path, vocab_size=100).status == "faulty"


def test_a_label_of_only_minus_one_and_one_is_a_warning(audit_shard):
    report = audit_shard(labelled([-1, 1] * 20))
    assert (report.status, [f.severity for f in report.findings]) == ("clean", ["warning"])
    assert audit_shard(labelled([-1, 1] * 20), allow="label=-1").findings == ()
    assert audit_shard(labelled([-1, 1] * 20 + [0])).bad_records == 20


@pytest.mark.parametrize("record", [{"inputs": IDS}, {"inputs": IDS, "target": IDS}, {"inputs": IDS, "targets": []}])
def test_a_shard_that_lacks_a_feature_of_its_split_is_faulty(tmp_path, record):
    write(tmp_path / "p-train-00000-of-00002", [{"inputs": IDS, "targets": IDS}])
    write(tmp_path / "p-test-00000-of-00001", [{"inputs": IDS}])
    write(tmp_path / "p-train-00001-of-00002", [record])
    report = audit(tmp_path, vocab_size=100)
    (finding,) = (finding for finding in report.findings if finding.severity == "error")

    assert (finding.kind, finding.feature, finding.file[-14:]) == ("missing_feature", "targets", "00001-of-00002")
    assert causes(report) == ["feature_not_written"]
    (tmp_path / "p-train-00001-of-00002").unlink()
    assert audit(tmp_path, vocab_size=100).status == "clean"


def test_training_data_without_a_feature_of_its_manifest_is_faulty(tmp_path):
    write(tmp_path / SHARD, [{"inputs": IDS}])
    features = {name: ManifestFeature(100) for name in ("inputs", "targets")}
    write(tmp_path / "manifest.p.json", Manifest("p", features, {}, {SHARD: 1}).to_bytes())
    assert audit(tmp_path).counts == {"missing_feature": 1}


@pytest.mark.parametrize("ids", [[101, 7, -1, -1, 102], [7, 102, -1, -1, 8, 9, 102, -1, 7, 102]])
def test_padding_is_told_by_the_tokenizers_own_eos(audit_shard, scanner, tmp_path, ids):
    vocabulary = BERT.write(tmp_path)
    for flags in ({"vocab_file": vocabulary, "vocab_size": None}, {"eos_id": 102, "vocab_size": 200}):
        report = audit_shard([{"input_ids": ids}], **flags)
        assert (report.counts, causes(report)) == ({"padding_leak": 1}, ["padded_with_negative"])


@pytest.mark.parametrize(
    ("records", "note"),
    [
        ([{"input_ids": IDS, "attention_mask": [1, 1, 7000]}], "odd for a mask"),
        ([{"input_ids": IDS, "label": [b"entailment"]}], "text or one number: label"),
        ([{"input_ids": IDS, "labels": [1, 2]}] * 4, "differ in length in 4 of 4 records"),
        ([{"input_ids": IDS, "label": [1]}] * 3 + [{"input_ids": IDS}], "label is absent from 1 of 4 records"),
    ],
)
def test_what_may_be_right_or_wrong_gets_a_note(audit_shard, records, note):
    report = audit_shard(records)
    assert report.ok and note in " ".join(report.notes)


def test_records_with_a_mask_and_no_ids_are_faulty(audit_shard):
    report = audit_shard([{"input_ids": IDS, "attention_mask": [1] * 3}] * 3 + [{"attention_mask": [1] * 3}])
    assert report.counts == {"missing_feature": 1}


def test_berts_predictions_must_be_as_many_as_their_positions(audit_shard, scanner):
    report = audit_shard([{"input_ids": IDS, "masked_lm_ids": [9], "masked_lm_positions": [1, 2]}])
    assert report.counts == {"length_mismatch": 1}
