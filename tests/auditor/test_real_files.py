"""Files that other people wrote. The right answers are TensorFlow's readings."""

import random
import shutil

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.auditor.formats.tfrecord import example
from tests.support.records import flipped, framed, places, run_audit, split_records
from tests.support.shared import shared_data

WMT_SHARD = "translate_ende_wmt32k-train-00511-of-00512"


def ranges(report):
    return {feature.name: (feature.ids, feature.min, feature.max) for feature in report.features}


def test_wmt_is_clean_against_the_true_size_of_its_vocabulary(scanner):
    report = audit(shared_data("t2t-wmt32k"))

    assert (report.status, report.records, report.counts) == ("clean", 5000, {"missing_shard": 1})
    assert ranges(report) == {"inputs": (155844, 1, 33700), "targets": (162748, 1, 33701)}
    assert [feature.vocab_size for feature in report.features] == [33708, 33708]


def test_bert_is_incomplete_until_its_bound_is_given(scanner):
    unbounded = audit(shared_data("bert-pretrain"))
    report = audit(shared_data("bert-pretrain"), vocab_size=30522)

    assert unbounded.status == "incomplete"
    assert "--vocab_size input_ids=N" in [gap.flag for gap in unbounded.unchecked]
    assert (report.status, report.records) == ("clean", 60)
    assert ranges(report)["input_ids"] == (7680, 0, 30397)


def test_deliberate_minus_ones_outside_id_features_raise_no_alarm(scanner):
    report = audit(shared_data("deepconsensus-gzip"))
    named = audit(shared_data("deepconsensus-gzip"), vocab_size={"ccs_base_quality_scores": 100})

    assert (report.status, report.records, report.findings) == ("incomplete", 65, ())
    assert report.files[0].compression == "gzip"
    assert [(f.kind, f.record, f.position) for f in named.findings] == [("padding_leak", 64, 60)]


def test_the_feature_lists_of_sequence_examples_are_read(scanner):
    report = audit(shared_data("gdmix-sequence"), vocab_size={"per_member_indices": 96})

    assert (report.status, report.records) == ("clean", 2)
    assert ranges(report)["per_member_indices"] == (9, 0, 95)
    assert audit(shared_data("gdmix-sequence"), vocab_size={"per_member_indices": 95}).status == "faulty"


def test_a_tensorboard_log_is_passed_over_and_never_clean(scanner):
    folder = shared_data("tfevents")
    with pytest.raises(AuditError, match="only TensorBoard logs"):
        audit(folder)
    by_name = audit(next(folder.iterdir()), vocab_size=100)
    assert by_name.records == 361
    assert by_name.status != "clean"


def _features(record):
    entries = example.parse_example(record[12:-4], set())
    return {
        name.decode(): example.decode_integers(example.open_values(entry.value, False).runs)
        for (name, _), entry in entries.items()
    }


FAULTS = {
    "padding_leak": lambda ids: [*ids, -1, -1],
    "negative_id": lambda ids: [7, -1, 7, *ids],
    "id_too_large": lambda ids: [33708, *ids],
}


@pytest.fixture
def faulty_wmt(tmp_path):
    """Returns what was written where."""
    source, chance = shared_data("t2t-wmt32k"), random.Random(0)
    records, written = split_records((source / WMT_SHARD).read_bytes()), []
    for number in sorted({0, 4999, *chance.sample(range(5000), 200)}):
        kind, name = chance.choice([*FAULTS, "corrupt_record"]), chance.choice(["inputs", "targets"])
        if kind == "corrupt_record":
            records[number] = flipped(records[number], chance.randrange(12, len(records[number])), 0x10)
        else:
            features = _features(records[number])
            records[number] = framed({**features, name: FAULTS[kind](features[name])})
        written.append((kind, number))
    (tmp_path / WMT_SHARD).write_bytes(b"".join(records))
    for vocabulary in source.glob("vocab.*"):
        shutil.copyfile(vocabulary, tmp_path / vocabulary.name)
    return written


def test_exactly_the_faults_written_into_wmt_are_reported(faulty_wmt, tmp_path, scanner):
    report = audit(tmp_path, max_findings=0)

    assert [place for place in places(report) if place[0] != "missing_shard"] == faulty_wmt
    assert (report.records, report.bad_records) == (5000, len(faulty_wmt))


def test_a_shown_wmt_record_reads_as_its_sentence():
    shown = run_audit("--show", shared_data("t2t-wmt32k") / f"{WMT_SHARD}:0")
    texts = [line for line in shown.stdout.splitlines() if line.startswith("  text: ")]

    assert shown.returncode == 0
    assert len(texts) == 2
    assert all(text.endswith("<EOS>") and "_" not in text and len(text.split()) > 4 for text in texts)
