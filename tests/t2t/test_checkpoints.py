"""Checkpoints that tensor2tensor's modalities write: their tables, and the check before a run."""

from tests.support import t2t_stack as t2t  # isort: skip

import json

import pytest
from tensor2tensor.utils import hparams_lib

from t2t_guard import audit, load_rules
from t2t_guard.checkpoints import read_model
from t2t_guard.schema.tables import Checkpoint
from tests.checkpoints.samples import shapes_of
from tests.support.tf_stack import HAS_MODELS, tf

needs_models = pytest.mark.skipif(not HAS_MODELS, reason="this TensorFlow has no Estimator, so no models")
SHARED, SEPARATE = ({"shared_embedding_and_softmax_weights": value} for value in (True, False))


def hparams_for(data_dir, **overrides):
    return t2t.model_hparams(data_dir, hidden_size=4, symbol_modality_num_shards=3, **overrides)


def save_checkpoint(problem, data_dir, folder, **overrides):
    """Of a model with no body, with the optimiser's slots and the hparams.json that the trainer adds."""
    from tensor2tensor.utils import t2t_model

    hparams = hparams_for(data_dir, **overrides)
    folder.mkdir(exist_ok=True)
    (folder / "hparams.json").write_text(json.dumps({"vocab_divisor": hparams.vocab_divisor}))
    hparams_lib.add_problem_hparams(hparams, problem)
    with tf.Graph().as_default(), tf.Session() as session:
        model = t2t_model.T2TModel(hparams, "train", hparams.problem_hparams)
        features = {name: tf.ones((1, 1, 1, 1), tf.int32) for name in hparams.problem_hparams.modality}
        with tf.variable_scope("transformer"):
            embedded = model.bottom(features)
            logits = model.top(sum(embedded[name] for name in features), features)
        with tf.variable_scope("training"):
            tf.train.AdamOptimizer().minimize(tf.reduce_sum(logits))
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(folder / "model.ckpt"), global_step=1, write_meta_graph=False)
    return folder


def bind(problem, data_dir, model_dir, **overrides):
    """What the trainer does before it builds a graph."""
    hparams = hparams_for(data_dir, model_dir=str(model_dir), **overrides)
    hparams_lib.add_problem_hparams(hparams, problem)
    return hparams


def start_training(problem, data_dir, model_dir, **overrides):
    hparams = bind(problem, data_dir, model_dir, **overrides)
    with tf.Graph().as_default():
        problem.input_fn(t2t.TRAIN, hparams)


def swap_two_words(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:2], lines[3], lines[2], *lines[4:]]))


def generate(data_dir, parent=t2t.TinyText):
    t2t.guarded(parent).generate_data(str(data_dir), str(data_dir))


@needs_models
@pytest.mark.parametrize(
    ("problem", "overrides", "inputs", "targets"),
    [
        (t2t.TinyText, SHARED, "symbol_modality_20_4/shared", "symbol_modality_20_4/shared"),
        (t2t.TinyTwoVocabs, SEPARATE, "symbol_modality_20_4/input_emb", "symbol_modality_10_4/target_emb"),
        (t2t.TinyTwoVocabs, {"shared_embedding": True}, None, None),
        (t2t.TinyClass, SHARED, "symbol_modality_20_4/input_emb", "class_label_modality_3_4/class_label_modality_3_4"),
        (t2t.TinyText, {**SHARED, "vocab_divisor": 8}, "symbol_modality_24_4/shared", "symbol_modality_24_4/shared"),
    ],
)
def test_each_feature_gets_the_table_that_it_indexes(data_dir, tmp_path, problem, overrides, inputs, targets):
    folder = save_checkpoint(problem(), data_dir, tmp_path / "model", **overrides)
    listed = {name: tuple(shape) for name, shape in tf.train.list_variables(str(folder))}
    assert shapes_of(folder) == listed
    model = read_model(str(folder))
    for feature, name in (("inputs", inputs), ("targets", targets)):
        table = Checkpoint(model).table_for(feature, "token")
        assert (table and table.name) == (name and f"transformer/{name}")
    for table in model.tables:
        parts = [shape for name, shape in listed.items() if name.startswith(f"{table.name}/") and len(shape) == 2]
        assert table.rows == sum(shape["class" in table.name] for shape in parts)


@needs_models
def test_a_vocabulary_of_another_size_is_refused_with_both_sizes(data_dir, tmp_path):
    t2t.write_vocab(data_dir / "vocab.tiny", 1503)
    folder = save_checkpoint(t2t.TinyText(), data_dir, tmp_path / "model")
    bind(t2t.guarded(t2t.TinyText), data_dir, folder)
    t2t.write_vocab(data_dir / "vocab.tiny", 1450)
    generate(data_dir)
    finding, _ = (found for found in audit(data_dir, checkpoint=folder).findings if found.severity == "error")
    assert finding.kind == "table_mismatch" and "1,450 ids" in finding.message and "1,503 rows" in finding.message
    with pytest.raises(ValueError, match=r"vocab.tiny has 1,450 ids for inputs, but .* \(1,503 rows\)"):
        bind(t2t.guarded(t2t.TinyText), data_dir, folder)


@needs_models
@pytest.mark.parametrize(
    ("parent", "was_reversed", "overrides"),
    [
        (t2t.TinyText, False, {"vocab_divisor": 8}),
        (t2t.TinyTwoVocabs, True, SEPARATE),
        (t2t.TinyTwoVocabs, False, SHARED),
        (t2t.TinyClass, False, SHARED),
        (t2t.TinyLm, False, SEPARATE),
        (t2t.TinyMixture, False, SHARED),
    ],
)
def test_training_resumes_with_the_vocabulary_that_it_began_with(data_dir, tmp_path, parent, was_reversed, overrides):
    generate(data_dir, parent)
    folder = save_checkpoint(parent(was_reversed=was_reversed), data_dir, tmp_path / "model", **overrides)
    for _ in range(2):
        start_training(t2t.guarded(parent, was_reversed), data_dir, folder, **overrides)
    assert json.loads((folder / "trained_vocabularies.json").read_text())["vocabularies"]
    report = audit(data_dir, checkpoint=folder)
    assert report.status == "clean", str(report)
    if parent is not t2t.TinyMixture:
        rules = load_rules(folder)
        assert all(feature.vocab_size == rules[feature.name].vocab_size for feature in report.features)


@needs_models
def test_a_checkpoint_notices_a_reordered_vocabulary_even_after_the_shards_were_written_again(data_dir, tmp_path):
    generate(data_dir)
    start_training(t2t.guarded(t2t.TinyText), data_dir, tmp_path / "model")
    folder = save_checkpoint(t2t.TinyText(), data_dir, tmp_path / "model")
    swap_two_words(data_dir / "vocab.tiny")
    for shard in data_dir.glob("tiny_text-*"):
        shard.unlink()
    generate(data_dir)
    with pytest.raises(ValueError, match=r"is not the vocabulary that the model in .* was trained with for inputs"):
        bind(t2t.guarded(t2t.TinyText), data_dir, folder)
    assert "table_mismatch" in audit(data_dir, checkpoint=folder).counts
    (folder / "checkpoint").unlink()  # Now training would start afresh.
    start_training(t2t.guarded(t2t.TinyText), data_dir, folder)


@pytest.mark.parametrize("parent", [t2t.TinyText, t2t.TinyTwoVocabs, t2t.TinyMixture])
def test_shards_are_not_read_with_a_reordered_vocabulary_unless_overridden(data_dir, monkeypatch, parent):
    generate(data_dir, parent)
    swap_two_words(data_dir / "vocab.tiny")
    with pytest.raises(ValueError, match=r"not the vocabulary that the shards were written with.*T2T_GUARD_VOCAB=off"):
        t2t.examples(t2t.guarded(parent), data_dir, limit=1)
    monkeypatch.setenv("T2T_GUARD_VOCAB", "off")
    assert t2t.examples(t2t.guarded(parent), data_dir, limit=1)


def test_shards_are_not_read_with_a_vocabulary_of_another_name_and_content(data_dir):
    generate(data_dir)
    (data_dir / "vocab.new").write_bytes((data_dir / "vocab.tiny").read_bytes())
    members = {"vocab_filename": "vocab.new", "dataset_filename": lambda _: "tiny_text"}
    assert t2t.examples(t2t.guarded(t2t.TinyText, **members), data_dir)
    swap_two_words(data_dir / "vocab.new")
    with pytest.raises(ValueError, match=r"vocab.new is not the vocabulary"):
        t2t.examples(t2t.guarded(t2t.TinyText, **members), data_dir)


def test_new_line_endings_and_words_added_at_the_end_change_no_id(data_dir):
    generate(data_dir)
    path = data_dir / "vocab.tiny"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"new\r\n")
    assert t2t.examples(t2t.guarded(t2t.TinyText), data_dir)


def test_an_unreadable_manifest_is_a_warning(data_dir):
    generate(data_dir)
    (data_dir / "manifest.tiny_text.json").write_text("{")
    with t2t.guard_log() as lines:
        assert t2t.examples(t2t.guarded(t2t.TinyText), data_dir)
    assert any("so no vocabulary is compared with it" in line for line in lines)
