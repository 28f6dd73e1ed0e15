"""The audit against a model's tables."""

import json
import os
import pickle

import fsspec
import pytest

from t2t_guard import AuditError, audit, load_rules
from t2t_guard.checkpoints import read_model
from t2t_guard.manifest import Manifest, ManifestFeature, vocabulary_hash
from t2t_guard.schema.tables import Checkpoint
from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model, write_wordpieces
from tests.support.records import SHARD, causes, run_audit, write, write_vocab

IDS = [2, 7, 8, 3]
CLASSIFIER = {**BERT, "classifier.weight": (3, 8)}
CLASSIFIER_CONFIG = {**BERT_CONFIG, "architectures": ["BertForSequenceClassification"], "num_labels": 3}
ROBERTA = {
    "roberta.embeddings.word_embeddings.weight": (100, 8),
    "roberta.embeddings.position_embeddings.weight": (18, 8),
}
ROBERTA_CONFIG = {"model_type": "roberta", "vocab_size": 100, "max_position_embeddings": 18, "pad_token_id": 1}


@pytest.fixture
def data(tmp_path):
    return lambda *records: write(tmp_path / "data/train.tfrecord", records).parent


@pytest.fixture
def model(tmp_path):
    return lambda *args, **kwargs: write_model(tmp_path / "model", *args, **kwargs)


def found(report):
    return sorted({(finding.kind, finding.severity, finding.feature) for finding in report.findings})


def bounds(report):
    return {feature.name: feature.vocab_size for feature in report.features}


def t2t_model(folder, rows, hparams=None, classes=None):
    """Only the names and shapes matter. Real ones are audited in tests/t2t."""
    shapes = {f"transformer/symbol_modality_{size}_8/{scope}/weights_0": (size, 8) for scope, size in rows.items()}
    if classes:
        shapes[f"transformer/class_label_modality_{classes}_8/dense/kernel"] = (8, classes)
    write_model(folder, shapes)
    if hparams is not None:
        (folder / "hparams.json").write_text(json.dumps(hparams))
    return folder


def t2t_data(folder, size, *records):
    write_vocab(folder, size)
    return write(folder / SHARD, records or [{"inputs": [5, 1], "targets": [6, 1]}]).parent


@pytest.mark.parametrize("how", ["weights", "config", "bert_config", "vocab_file"])
def test_a_third_segment_is_too_large_for_two_types_by_weights_or_configuration_alike(data, model, how):
    folder = model(BERT) if how == "weights" else model(config=BERT_CONFIG)
    if how == "bert_config":
        (folder / "config.json").unlink()
        (folder / "bert_config.json").write_text(
            '{"vocab_size": 100, "type_vocab_size": 2, "max_position_embeddings": 16}'
        )
    flags = {"vocab_file": folder / "config.json"} if how == "vocab_file" else {"checkpoint": folder}
    assert audit(data({"input_ids": IDS, "segment_ids": [0, 0, 1, 1]}), **flags).status == "clean"
    report = audit(data({"input_ids": IDS, "segment_ids": [0, 1, 2, 2]}, {"input_ids": [5] * 17}), **flags)
    assert found(report) == [("id_too_large", "error", "segment_ids"), ("too_long", "error", "input_ids")]
    assert ("token_type_embeddings" if how == "weights" else "type_vocab_size") in report.findings[0].message


@pytest.mark.parametrize("flags", [{}, {"vocab_size": 100}])
@pytest.mark.parametrize("shapes", [CLASSIFIER, None])
def test_labels_from_one_are_too_large_for_three_classes_even_under_a_bound_for_all(data, model, shapes, flags):
    records = [{"input_ids": IDS, "labels": [1 + n % 3]} for n in range(30)]
    report = audit(data(*records), checkpoint=model(shapes, CLASSIFIER_CONFIG), **flags)
    assert found(report) == [("id_too_large", "error", "labels")] and causes(report) == ["labels_from_one"]


def test_class_labels_are_not_called_checked_by_a_model_without_a_classifier(data, model):
    report = audit(data({"input_ids": IDS, "labels": [2], "label": [7]}), checkpoint=model(BERT))
    assert [feature.name for feature in report.features if feature.checked] == ["input_ids"]
    assert any("Only the lower bound of label and labels" in note for note in report.notes)


@pytest.mark.parametrize("config", [{"architectures": ["BertForMultipleChoice"]}, {}])
def test_a_head_of_one_row_bounds_no_label(data, model, config):
    report = audit(
        data({"input_ids": IDS, "labels": [3]}), checkpoint=model({**BERT, "classifier.weight": (1, 8)}, config)
    )
    assert report.status == "incomplete" and not report.findings and report.unchecked[0].flag == "--vocab_size labels=N"


def test_seventeen_tokens_are_too_long_for_roberta_with_eighteen_positions(data, model):
    folder = model(ROBERTA, ROBERTA_CONFIG)
    assert audit(data({"input_ids": [5] * 16}), checkpoint=folder).status == "clean"
    (finding,) = audit(data({"input_ids": [5] * 17}), checkpoint=folder).findings
    assert (finding.kind, finding.severity) == ("too_long", "error")
    assert " 16 " in finding.message and "position_embeddings.weight in model.safetensors" in finding.message
    assert audit(data({"input_ids": [5] * 17}), checkpoint=folder, max_length=17).status == "clean"


def test_without_a_configuration_a_length_within_two_of_the_rows_is_unchecked(data, model):
    statuses = [audit(data({"input_ids": [5] * n}), checkpoint=model(ROBERTA)).status for n in (16, 17, 18, 19)]
    assert statuses == ["clean", "incomplete", "incomplete", "faulty"]


def test_a_length_is_only_a_warning_where_the_model_may_not_see_it_whole(data, model):
    packed = {"input_ids": [5] * 20, "position_ids": [*range(10)] * 2}
    assert found(audit(data(packed), checkpoint=model(BERT))) == [("too_long", "warning", "input_ids")]
    assert found(audit(data({"tokens": [5] * 20}), checkpoint=model(BERT))) == [("too_long", "error", "tokens")]


def test_an_unknown_architectures_length_is_said_to_be_unchecked(data, model):
    config = {"model_type": "new", "vocab_size": 100, "max_position_embeddings": 2}
    report = audit(data({"input_ids": IDS}), checkpoint=model(config=config))
    assert report.status == "clean" and any("No longest length" in note for note in report.notes)


def test_a_larger_tokenizer_is_a_warning_until_a_stored_id_is_past_the_table(data, model):
    folder = model(BERT, BERT_CONFIG, tokens=103)
    report = audit(data({"input_ids": [2, 99, 3]}), checkpoint=folder)
    assert report.status == "clean" and found(report) == [("table_mismatch", "warning", "input_ids")]
    assert all(part in report.findings[0].message for part in ("is 99", "103 ids", "100 rows", "resize_token_emb"))
    for flags in ({}, {"vocab_file": folder}, {"vocab_size": 103}):
        report = audit(data({"input_ids": [2, 100, 3]}), checkpoint=folder, **flags)
        assert report.status == "faulty" and ("table_mismatch", "error", "input_ids") in found(report)


def test_a_larger_table_is_normal_but_an_id_past_the_tokenizer_is_a_warning(data, model):
    folder = model(BERT, BERT_CONFIG, tokens=90)
    report = audit(data({"input_ids": [2, 89, 3]}), checkpoint=folder)
    assert not report.findings and any("is 89; vocab.txt gives 90 ids; the table" in note for note in report.notes)
    assert ("vocab_mismatch", "warning", "input_ids") in found(
        audit(data({"input_ids": [2, 90, 3]}), checkpoint=folder)
    )


def test_another_tokenizer_of_the_same_size_than_the_models_is_a_warning(data, model, tmp_path):
    folder, other = model(BERT, BERT_CONFIG, tokens=100), write_wordpieces(tmp_path / "vocab.txt", 100)
    assert not audit(data({"input_ids": IDS}), checkpoint=folder, vocab_file=other).findings
    other.write_text(other.read_text().replace("w", "v"))
    report = audit(data({"input_ids": IDS}), checkpoint=folder, vocab_file=other)
    assert found(report) == [("table_mismatch", "warning", "input_ids")]


def test_the_tokenizer_or_configuration_beside_the_weights_gives_the_pad_id_for_a_repair(data, model, tmp_path):
    folder = data({"input_ids": [0, 5, 2, -1, -1]}, {"input_ids": [0, 5, 6, 7, 2]})
    audit(folder, checkpoint=model(ROBERTA, {**ROBERTA_CONFIG, "eos_token_id": 2}), repair_dir=tmp_path / "out")
    expected = write(tmp_path / "expected", [{"input_ids": [0, 5, 2, 1, 1]}, {"input_ids": [0, 5, 6, 7, 2]}])
    assert (tmp_path / "out/train.tfrecord").read_bytes() == expected.read_bytes()


def test_tables_that_cannot_be_told_apart_are_listed_until_one_is_named(data, model):
    folder = model({"net.a_embedding.weight": (50, 4), "net.b_embedding.weight": (70, 4), "net.out.weight": (9, 4)})
    shards = data({"input_ids": [60, 5]})
    for flags in ({}, {"vocab_size": 100}):
        report = audit(shards, checkpoint=folder, **flags)
        (gap,) = report.unchecked
        assert "net.a_embedding.weight (50 rows), net.b_embedding.weight (70 rows)" in gap.reason
        assert report.status == "incomplete" and gap.flag == "--table input_ids=NAME"
    assert audit(shards, checkpoint=folder, table={"input_ids": "b_embedding"}).status == "clean"
    assert audit(shards, checkpoint=folder, table="input_ids=a_embedding.weight").status == "faulty"
    for ending, cause in (("embedding", "several tables"), ("c_embedding", "no table")):
        with pytest.raises(AuditError, match=cause):
            audit(shards, checkpoint=folder, table={"input_ids": ending})


def test_a_named_table_makes_any_feature_an_id_feature_and_a_flag_for_it_outranks_the_table(data, model):
    folder, shards = model({**BERT, "item_emb.weight": (7, 4)}, tokens=100), data({"input_ids": IDS, "item": [6]})
    report = audit(shards, checkpoint=folder, table={"item": "item_emb"}, vocab_size={"input_ids": 50})
    assert bounds(report) == {"input_ids": 50, "item": 7} and not report.findings


def test_another_feature_with_a_size_of_its_own_is_not_held_to_the_word_table(data, model):
    folder, shards = model(BERT, BERT_CONFIG), data({"input_ids": IDS, "item": [500]})
    report = audit(shards, checkpoint=folder, vocab_size={"item": 1000}, write_manifest=True)
    assert report.status == "clean" and not report.findings
    assert bounds(audit(shards, checkpoint=folder)) == {"input_ids": 100, "item": 1000}


def test_a_table_with_an_unknown_name_is_found_by_the_configurations_size(data, model):
    folder = model({"w.weight": (100, 4), "other.weight": (200, 4)}, {"vocab_size": 100})
    assert bounds(audit(data({"input_ids": IDS}), checkpoint=folder)) == {"input_ids": 100}


def test_the_weights_outrank_the_configuration_and_a_vision_towers_positions_limit_no_text(data, model):
    shapes = {
        "language_model.model.embed_tokens.weight": (108, 4),
        "language_model.lm_head.weight": (100, 4),
        "vision_model.embeddings.position_embedding.weight": (2, 4),
    }
    folder = model(shapes, {"text_config": {"vocab_size": 100, "rope_theta": 1}})
    report = audit(data({"input_ids": [5, 107, 6], "labels": [5, -100, 6]}), checkpoint=folder)
    assert bounds(report) == {"input_ids": 108, "labels": 100} and not report.findings


def test_the_audit_and_load_rules_give_the_same_bounds(data, model):
    folder = model(CLASSIFIER, CLASSIFIER_CONFIG)
    record = {"input_ids": IDS, "token_type_ids": [0] * 4, "position_ids": [0, 1, 2, 3], "labels": [1]}
    rules = load_rules(folder)
    assert bounds(audit(data(record), checkpoint=folder)) == {name: rules[name].vocab_size for name in record}


def test_a_manifest_keeps_the_models_bounds_for_audits_without_it(data, model):
    shards = data({"input_ids": IDS, "labels": [2]})
    audit(shards, checkpoint=model(CLASSIFIER, CLASSIFIER_CONFIG, tokens=100), write_manifest=True)
    assert bounds(audit(shards)) == {"input_ids": 100, "labels": 3}
    assert bounds(audit(shards, checkpoint=model(BERT, BERT_CONFIG))) == {"input_ids": 100, "labels": 3}


def test_a_remote_checkpoint_is_read(data, model, tmp_path):
    store = fsspec.filesystem("memory")
    for file in model(BERT, BERT_CONFIG, tokens=103).iterdir():
        store.pipe(f"/{tmp_path.name}/{file.name}", file.read_bytes())
    report = audit(data({"input_ids": IDS}), checkpoint=f"memory://{tmp_path.name}")
    assert found(report) == [("table_mismatch", "warning", "input_ids")]


def test_what_travels_to_a_cluster_leaves_the_other_matrices_behind(model):
    shapes = {**BERT, **{f"bert.encoder.layer.{n}.dense.weight": (8, 8) for n in range(5000)}}
    checkpoint = Checkpoint.of(read_model(str(model(shapes))), {})
    assert len(pickle.dumps(checkpoint)) < 5000 and checkpoint.has_word_table


def test_the_command_names_the_table_and_refuses_a_cut_checkpoint_in_one_line(data, model):
    shards, folder = data({"input_ids": IDS}), model(BERT)
    process = run_audit(shards, "--checkpoint", folder)
    assert process.returncode == 0 and "bert.embeddings.word_embeddings.weight" in process.stdout
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-1])
    process = run_audit(shards, "--checkpoint", folder)
    assert process.returncode == 2 and process.stderr.count("\n") == 1 and "is cut short" in process.stderr


@pytest.mark.parametrize("hparams", [None, {"vocab_divisor": 1}])
@pytest.mark.parametrize(("size", "rows"), [(1450, 1503), (1503, 1450)])
def test_a_tensor2tensor_vocabulary_of_any_other_size_is_a_mismatch(tmp_path, size, rows, hparams):
    report = audit(t2t_data(tmp_path / "data", size), checkpoint=t2t_model(tmp_path / "out", {"shared": rows}, hparams))
    (finding,) = report.findings
    assert (finding.kind, report.status, causes(report)) == ("table_mismatch", "faulty", ["wrong_checkpoint"])
    assert f"{size:,} ids" in finding.message and f"{rows:,} rows" in finding.message


def test_rows_that_vocab_divisor_added_are_no_mismatch_and_hold_no_id(tmp_path):
    folder = t2t_model(tmp_path / "out", {"shared": 128}, {"vocab_divisor": 128})
    assert audit(t2t_data(tmp_path / "data", 100), checkpoint=folder).status == "clean"
    report = audit(t2t_data(tmp_path / "data", 100, {"inputs": [100, 1], "targets": [6, 1]}), checkpoint=folder)
    assert found(report) == [("id_too_large", "error", "inputs")]


def test_a_reversed_problems_tables_are_swapped_back(tmp_path):
    folder = t2t_model(tmp_path / "out", {"input_emb": 10, "target_emb": 20})
    shards = write(tmp_path / "data" / SHARD, [{"inputs": [19, 1], "targets": [9, 1]}]).parent
    assert bounds(audit(shards, checkpoint=folder)) == {"inputs": 10, "targets": 20}
    (folder / "flags.txt").write_text("--model=transformer\r\n--problem=p_rev\r\n")
    assert bounds(audit(shards, checkpoint=folder)) == {"inputs": 20, "targets": 10}


@pytest.mark.parametrize("flags", [{}, {"vocab_size": 100}])
def test_tensor2tensor_classes_take_their_bound_from_the_checkpoint(tmp_path, flags):
    shards = t2t_data(tmp_path / "data", 100, {"inputs": [5, 1], "targets": [3]}, {"inputs": [5, 1], "targets": [0]})
    report = audit(shards, checkpoint=t2t_model(tmp_path / "out", {"input_emb": 100}, classes=3), **flags)
    assert found(report) == [("id_too_large", "error", "targets")]


def test_a_vocabulary_that_was_reordered_since_training_is_a_mismatch(tmp_path):
    shards, folder = t2t_data(tmp_path / "data", 100), t2t_model(tmp_path / "out", {"shared": 100})
    path = shards / "vocab.p.tokens"
    features = dict.fromkeys(("inputs", "targets"), ManifestFeature(100, (), path.name))
    record = Manifest("p", features, {path.name: vocabulary_hash(path.read_bytes())}, {})
    (folder / "trained_vocabularies.json").write_bytes(record.to_bytes())
    assert audit(shards, checkpoint=folder).status == "clean"
    path.write_bytes(path.read_bytes().replace(b"w2\nw3\n", b"w3\nw2\n"))
    report = audit(shards, checkpoint=folder)
    assert report.status == "faulty" and "trained with other words" in report.findings[0].message


def test_an_audit_without_a_checkpoint_does_not_import_its_readers(data):
    process = run_audit(
        data({"input_ids": IDS}), "--vocab_size=100", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert "t2t_guard.auditor.plan.sources" in process.stderr and "t2t_guard.checkpoints" not in process.stderr
