"""Files that Keras writes. Run it in a process where TensorFlow 2 behaviour is on."""

import sys

import numpy as np
import pytest

from t2t_guard.checkpoints import model_of, read_model
from t2t_guard.vocab import vocabulary_of
from tests.checkpoints import samples
from tests.checkpoints.samples import refusal, rows_of, shapes_of
from tests.support.installed import import_or_skip

tf = import_or_skip("tensorflow")
keras = tf.keras


@pytest.fixture(autouse=True)
def tensorflow_2():
    if tf.__version__.startswith("1.") or not tf.executing_eagerly():
        pytest.skip("needs TensorFlow 2 behaviour, which prepare_t2t() turns off")


class TokensAndPositions(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.token_emb, self.pos_emb = keras.layers.Embedding(100, 4), keras.layers.Embedding(16, 4)

    def call(self, ids):
        return self.token_emb(ids) + self.pos_emb(tf.range(tf.shape(ids)[1]))


def built(*layers):
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *layers])
    model.compile("adam", "mse")
    model.train_on_batch(np.ones((1, 2), "int32"), model(np.ones((1, 2), "int32")))
    return model


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_a_keras_file_has_the_shapes_of_its_weights(tmp_path, name):
    model = built(keras.layers.Embedding(100, 4), keras.layers.Dense(3))
    (model.save_weights if "weights" in name else model.save)(str(tmp_path / name))
    saved = [shape for name, shape in shapes_of(tmp_path / name).items() if "optimizer" not in name and shape]
    assert sorted(saved) == sorted(tuple(weight.shape) for weight in model.weights)
    assert rows_of(tmp_path / name) == 100
    assert read_model(str(tmp_path / name)).named("kernel").rows == 3


def test_tables_inside_a_custom_layer_are_told_apart_by_their_attributes(tmp_path):
    built(TokensAndPositions()).save(str(tmp_path / "m.keras"))
    assert rows_of(tmp_path) == 100
    assert read_model(str(tmp_path)).positions["source"].max_length == 16


def test_two_unnamed_tables_are_not_guessed_between(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    keras.Model(ids, keras.layers.Embedding(100, 4)(ids) + keras.layers.Embedding(7, 4)(ids)).save(
        str(tmp_path / "m.keras")
    )
    assert rows_of(tmp_path) is None
    assert sorted(table.rows for table in read_model(str(tmp_path)).likely_tables()) == [7, 100]


def test_an_object_checkpoint_and_a_saved_model_have_the_shapes_that_tensorflow_lists(tmp_path):
    module = tf.Module()
    module.embedding = tf.Variable(tf.zeros((100, 4)))
    model = keras.Sequential([keras.Input((None,)), keras.layers.Embedding(100, 4), keras.layers.Dense(3)])
    tf.saved_model.save(module, str(tmp_path / "saved"))
    tf.train.Checkpoint(model=model).save(str(tmp_path / "objects/ckpt"))
    for folder, prefix in (("saved", "saved/variables/variables"), ("objects", "objects")):
        listed = tf.train.list_variables(str(tmp_path / prefix))
        assert shapes_of(tmp_path / folder) == {name: tuple(shape) for name, shape in listed}
        assert rows_of(tmp_path / folder) == 100


def test_a_cut_file_is_refused_and_a_missing_h5py_is_named(tmp_path, monkeypatch):
    model = built(keras.layers.Embedding(100, 4))
    model.save(str(tmp_path / "m.keras"))
    model.save_weights(str(tmp_path / "m.weights.h5"))
    samples.assert_every_cut_is_refused(tmp_path / "m.keras")
    samples.assert_every_cut_is_refused(tmp_path / "m.weights.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install h5py" in refusal(tmp_path / "m.keras")


class Tagger(keras.Model):
    def __init__(self, use_bias=False, **kwargs):
        super().__init__(**kwargs)
        self.embedding, self.classifier = TokensAndPositions(), keras.layers.Dense(90, use_bias=use_bias)

    def call(self, ids):
        return self.classifier(self.embedding(ids))


def subclassed(**settings):
    model = Tagger(**settings)
    model(np.ones((1, 2), "int32"))
    return model


def needs_keras_3():
    if not hasattr(keras.Model, "quantize"):
        pytest.skip("needs Keras 3")


@pytest.mark.parametrize("mode", [None, "int8", "int4"])
@pytest.mark.parametrize("use_bias", [False, True])
def test_a_head_without_a_bias_and_a_quantized_table_keep_their_sizes(tmp_path, mode, use_bias):
    needs_keras_3()
    head = keras.layers.Dense(90, use_bias=use_bias, name="lm_head")
    in_a_list = keras.Sequential([keras.Input((None,), dtype="int32"), keras.layers.Embedding(100, 4), head])
    for model in (in_a_list, subclassed(use_bias=use_bias)):
        if mode:
            model.quantize(mode)
        model.save_weights(str(tmp_path / "m.weights.h5"))
        assert (rows_of(tmp_path), rows_of(tmp_path, "labels", "label")) == (100, 90)
        assert samples.facts(model_of(model)) == samples.facts(read_model(str(tmp_path)))


def test_a_model_in_memory_has_the_tables_of_its_file(tmp_path):
    model = built(TokensAndPositions(), keras.layers.Dense(3, name="classifier"))
    assert samples.facts(model_of(model))[:4] == ([{100}] * 2, {3}, [set()] * 2, [(16, 16)] * 2)


def test_sharded_weights_have_the_shapes_of_the_whole_file(tmp_path):
    needs_keras_3()
    model = subclassed(use_bias=True)
    model.save_weights(str(tmp_path / "whole.weights.h5"))
    (tmp_path / "shards").mkdir()
    model.save_weights(str(tmp_path / "shards/m.weights.json"), max_shard_size=1700 / 2**30)
    assert len(list((tmp_path / "shards").glob("*.h5"))) > 1
    for path in ("shards", "shards/m.weights.json"):
        assert shapes_of(tmp_path / path) == shapes_of(tmp_path / "whole.weights.h5")


def test_a_text_vectorization_layer_is_a_vocabulary():
    layer = keras.layers.TextVectorization(vocabulary=["the", "cat"])
    vocabulary = vocabulary_of(layer)
    assert (vocabulary.size, vocabulary.decode(layer("the dog cat").numpy().tolist())) == (4, "the [UNK] cat")
