"""`load_rules` gives the guards what the audit uses."""

import numpy as np
import pytest

from t2t_guard import AuditError, BadIdError, guard_collate, load_rules
from t2t_guard.manifest import Manifest, ManifestFeature
from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model, write_wordpieces

CLASSIFIER = {**BERT, "classifier.weight": (3, 8)}


def sizes(rules, *names):
    return [rules[name].vocab_size if name in rules else None for name in names]


def test_a_checkpoint_gives_each_feature_its_own_table(tmp_path):
    rules = load_rules(write_model(tmp_path, CLASSIFIER, BERT_CONFIG, tokens=90))
    names = ("input_ids", "token_type_ids", "position_ids", "labels", "attention_mask", "masked_lm_positions")
    assert sizes(rules, *names) == [100, 2, 16, 3, None, None]
    assert rules["labels"].allow == (-100,) and rules["input_ids"].allow == ()


def test_a_guard_takes_the_rules_whole_and_names_the_table(tmp_path):
    rules = load_rules(write_model(tmp_path, CLASSIFIER))
    collate, good = guard_collate(rules, dict), {"input_ids": np.array([[99]]), "labels": np.array([2])}
    assert collate(good) == good
    with pytest.raises(BadIdError, match=r"labels\[0\] = 3 is not in \[0, 3\).*classifier.weight in model.safetensors"):
        collate({**good, "labels": np.array([3])})


def test_a_configuration_gives_what_it_states(tmp_path):
    write_model(tmp_path, config=BERT_CONFIG)
    for path in (tmp_path, tmp_path / "config.json"):
        assert sizes(load_rules(path), "input_ids", "segment_ids", "labels", "label") == [100, 2, 100, None]


def test_a_vocabulary_bounds_words_only(tmp_path):
    for path in (write_wordpieces(tmp_path / "vocab.txt", 90), tmp_path):
        assert (
            sizes(load_rules(path), "input_ids", "targets", "labels", "label", "segment_ids") == [90] * 3 + [None] * 2
        )


def test_a_manifest_gives_its_own_features_and_outranks_the_vocabulary_beside_it(tmp_path):
    write_wordpieces(tmp_path / "vocab.txt", 90)
    manifest = Manifest("p", {"inputs": ManifestFeature(90), "targets": ManifestFeature(3, (-1,))}, {}, {})
    (tmp_path / "manifest.p.json").write_bytes(manifest.to_bytes())
    for path in (tmp_path, tmp_path / "manifest.p.json"):
        rules = load_rules(path)
        assert {name: (rule.vocab_size, rule.allow) for name, rule in rules.items()} == {
            "inputs": (90, ()),
            "targets": (3, (-1,)),
        }
    (tmp_path / "manifest.q.json").write_text("{")
    with pytest.raises(AuditError, match=r"name one of manifest.p.json, manifest.q.json"):
        load_rules(tmp_path)
    with pytest.raises(AuditError, match="not valid JSON"):
        load_rules(tmp_path / "manifest.q.json")


def test_tables_whose_names_do_not_tell_are_listed_and_can_be_named(tmp_path):
    write_model(tmp_path, {"user_embedding.weight": (50, 4), "item_embedding.weight": (70, 4)})
    with pytest.raises(
        AuditError, match=r"user_embedding.weight \(50 rows\), item_embedding.weight \(70 rows\).*table="
    ):
        load_rules(tmp_path)
    assert sizes(load_rules(tmp_path, table={"item": "item_embedding"}), "item", "input_ids") == [70, None]


def test_a_path_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(AuditError, match="absent: No such file"):
        load_rules(tmp_path / "absent")
