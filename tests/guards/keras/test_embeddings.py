"""Runs on Keras 3 and on tf.keras, which in TensorFlow 1.15 means graphs and sessions."""

import subprocess
import sys

import numpy as np
import pytest

from t2t_guard import guard_embeddings
from tests.support.doc_sessions import assert_page_runs_as_shown, run_last_line
from tests.support.installed import import_or_skip

tf = import_or_skip("tensorflow")
keras = tf.keras
layers = keras.layers

IS_TF1 = tf.__version__.startswith("1.")
needs_tf2 = pytest.mark.skipif(IS_TF1, reason="needs TensorFlow 2")
needs_keras_3 = pytest.mark.skipif(not hasattr(keras, "ops"), reason="needs Keras 3")

GOOD = np.array([[0, 9, 3], [1, 1, 2]])
BAD = np.array([[0, 9, 3], [1, -1, 2]])
TARGETS = np.ones((2, 1))


class Shifted(layers.Embedding):
    def call(self, inputs):
        return super().call(inputs + 1)


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.words = layers.Embedding(10, 4, name="words")
        self.head = keras.Sequential([layers.GlobalAveragePooling1D(), layers.Dense(1)])

    def call(self, inputs):
        return self.head(self.words(inputs))


def sequential():
    table = layers.Embedding(10, 4, name="words", mask_zero=True, **({"input_length": 3} if IS_TF1 else {}))
    return keras.Sequential([table, layers.GlobalAveragePooling1D(), layers.Dense(1)])


def nested_functional():
    ids = keras.Input((3,))  # Floats, as by default.
    return keras.Model(ids, sequential()(ids))


@pytest.fixture(autouse=True)
def fresh_session():
    keras.backend.clear_session()


def guarded(model):
    guard_embeddings(model)
    return model


def look_up(layer, ids):
    """In a graph, through a placeholder: TensorFlow judges constants while it builds."""
    if not IS_TF1:
        return layer(tf.constant(ids)).numpy()
    placeholder = tf.compat.v1.placeholder(ids.dtype, ids.shape)
    return keras.backend.function([placeholder], [layer(placeholder)])([ids])[0]


def raises_on(text=r"words input\[1,1\] = -1 is not in \[0, 10\) \(the word table has 10 rows\)"):
    return pytest.raises(tf.errors.InvalidArgumentError, match=text)


def is_guarded(call):
    try:
        call()
    except tf.errors.InvalidArgumentError as error:
        return "t2t_guard: " in error.message
    return False


@needs_keras_3
def test_minus_one_that_keras_3_reads_as_the_last_row_is_an_error():
    table = layers.Embedding(10, 4, name="words")
    np.testing.assert_array_equal(table(BAD)[1, 1], table.embeddings[9])
    with raises_on():
        guarded(table)(BAD)


@pytest.mark.parametrize("build", [sequential, nested_functional, Classifier])
def test_fit_stops_on_a_bad_id_before_it_changes_the_table(build):
    model = guarded(build())
    model.compile(optimizer="sgd", loss="mse")
    model.fit(GOOD, TARGETS, verbose=0)
    table = model.get_weights()[0]
    with raises_on():
        model.fit(BAD, TARGETS, shuffle=False, verbose=0)
    np.testing.assert_array_equal(model.get_weights()[0], table)
    with raises_on():
        model.predict(BAD, verbose=0)


def test_training_gives_the_same_weights():
    plain, model = nested_functional(), guarded(nested_functional())
    model.set_weights(plain.get_weights())
    for each in (plain, model):
        each.compile(optimizer="sgd", loss="mse")
        each.train_on_batch(GOOD, TARGETS)
    for expected, actual in zip(plain.get_weights(), model.get_weights()):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "value, dtype",
    [(10, "int32"), (2**32 + 5, "int64"), (2**32 + 5, "uint64"), (200, "uint8"), (10, "float32")],
)
def test_id_is_judged_before_keras_narrows_it(value, dtype):
    table = guarded(layers.Embedding(10, 4))
    assert look_up(table, GOOD.astype(dtype)).shape == (2, 3, 4)
    with raises_on(rf"input\[0,1\] = {value} is not in"):
        look_up(table, np.array([[9, value]], dtype))


def test_subclass_is_judged_by_the_ids_it_looks_up():
    table = guarded(Shifted(10, 4))
    assert look_up(table, np.array([[-1]])).shape == (1, 1, 4)
    with raises_on("= 10 is not in"):
        look_up(table, np.array([[9]]))


def test_subclass_with_its_own_lookup_is_said_to_be_unchecked():
    class Gathering(layers.Embedding):
        def call(self, inputs):
            return tf.gather(self.embeddings, inputs)

    with pytest.warns(UserWarning, match=r"own is not checked: Gathering\.call"):
        assert guard_embeddings(Gathering(10, 4, name="own")).tables == {}


def test_layer_that_gathers_from_its_own_weight_is_said_to_be_unchecked():
    class Gathering(layers.Layer):
        def build(self, shape):
            self.table = self.add_weight(name="table", shape=(10, 4))

        def call(self, inputs):
            return tf.gather(self.table, inputs)

    model = Classifier()
    model.tags = Gathering(name="tags")
    with pytest.warns(UserWarning, match=r"tags is not checked: Gathering\.call seems to gather"):
        assert guard_embeddings(model).tables == {"words": 10}


@pytest.mark.filterwarnings("error:t2t_guard")
def test_handle_lists_the_tables_that_are_guarded_now():
    model = Classifier()
    with guard_embeddings(model) as handle:
        model.tags = Shifted(3, 4, name="tags")
        assert handle.tables == {"words": 10, "tags": 3}
    assert handle.tables == {}


def test_bad_cast_is_named_in_place_of_a_larger_table():
    with raises_on(r"rows\)\. The data has 4294967295 \(-1 stored as uint32\)\. (?!.*Enlarge)"):
        look_up(guarded(layers.Embedding(10, 4)), np.array([[2**32 - 1]]))


def test_position_table_says_to_truncate():
    with raises_on("position table has 3 rows.*truncate"):
        look_up(guarded(layers.Embedding(3, 4, name="position_embedding")), np.array([[0, 1, 2, 3]]))


def test_replaced_layer_is_followed_and_other_models_are_left_alone():
    model = guarded(Classifier())
    model.words = layers.Embedding(5, 4)
    with raises_on(r"= 9 is not in \[0, 5\)"):
        look_up(model, GOOD)
    assert not is_guarded(lambda: look_up(Classifier(), BAD))


def test_layers_kept_in_lists_and_dicts_are_found():
    model = Classifier()
    model.extras = [{"tags": layers.Embedding(10, 4, name="words")}]
    with raises_on():
        look_up(guarded(model).extras[0]["tags"], BAD)


def test_guard_stays_until_its_last_handle_is_removed():
    table = layers.Embedding(10, 4)
    with guard_embeddings(table):
        guard_embeddings(table).remove()
        assert is_guarded(lambda: look_up(table, BAD))
    assert not is_guarded(lambda: look_up(table, BAD))


@needs_tf2
def test_model_that_has_already_run_is_guarded_and_freed():
    model = nested_functional()
    model.predict(GOOD, verbose=0)
    with guard_embeddings(model):
        assert is_guarded(lambda: model.predict(BAD, verbose=0))
    assert not is_guarded(lambda: model.predict(BAD, verbose=0))


@pytest.mark.skipif(not IS_TF1, reason="needs TensorFlow 1")
def test_model_whose_session_has_started_is_refused():
    model = nested_functional()
    model.predict(GOOD)
    with pytest.raises(ValueError, match="right after building the model"):
        guard_embeddings(model)


@pytest.mark.skipif(not IS_TF1, reason="needs TensorFlow 1")
def test_fit_is_guarded_in_the_eager_mode_of_tensorflow_1():
    script = (
        "import numpy as np, tensorflow as tf, t2t_guard\n"
        "tf.enable_eager_execution()\n"
        "model = tf.keras.Sequential([tf.keras.layers.Embedding(10, 1)])\n"
        "model.compile('sgd', 'mse')\n"
        "model.fit(np.array([[1]]), np.ones((1, 1, 1)))\n"
        "t2t_guard.guard_embeddings(model)\n"
        "model.fit(np.array([[-1]]), np.ones((1, 1, 1)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert b"t2t_guard: embedding input[0,0] = -1" in result.stderr


@needs_tf2
def test_traced_function_is_checked_on_every_call():
    traced = tf.function(guarded(Classifier()), input_signature=[tf.TensorSpec([None, None], tf.int64)])
    assert traced(GOOD).shape == (2, 1)
    with raises_on():
        traced(BAD)


@needs_tf2
def test_ragged_ids_are_checked():
    table = guarded(layers.Embedding(10, 4, name="words"))
    assert table(tf.ragged.constant([[1], [2, 9]])).flat_values.shape == (3, 4)
    with raises_on():
        table(tf.ragged.constant([[1], [2, -1]]))


@needs_tf2
def test_model_compiled_for_xla_is_refused_or_warned_of_if_the_guard_came_first():
    earlier, later = sequential(), guarded(sequential())
    for model in (earlier, later):
        model.compile(optimizer="sgd", loss="mse", jit_compile=True)
    with pytest.raises(ValueError, match=r"(?s)XLA.*token_guard"):
        guard_embeddings(earlier)
    with pytest.warns(UserWarning, match=r"(?s)not checked.*XLA.*token_guard"):
        later.fit(GOOD, TARGETS, verbose=0)


@needs_tf2
def test_line_that_the_refusal_of_xla_gives_does_stop_a_bad_id():
    model = sequential()
    model.compile(optimizer="sgd", loss="mse", jit_compile=True)
    with pytest.raises(ValueError, match="XLA") as refusal:
        guard_embeddings(model)

    def fit(ids):
        dataset = tf.data.Dataset.from_tensors((ids, TARGETS))
        model.fit(run_last_line(refusal.value, dataset=dataset, vocab_size=10)["dataset"], verbose=0)

    fit(GOOD)
    with raises_on(r"\[1,1\] = -1 is not in"):
        fit(BAD)


def test_guarded_layer_inside_an_xla_function_warns_that_it_is_unchecked():
    table = guarded(layers.Embedding(10, 4))
    table.build((None, 3))
    with pytest.warns(UserWarning, match=r"(?s)not checked.*XLA.*token_guard"):
        if IS_TF1:
            tf.xla.experimental.compile(table, [tf.constant(GOOD)])
        else:
            tf.function(tf.function(table), jit_compile=True)(GOOD)


@needs_keras_3
def test_quantized_table_is_checked():
    table = guarded(layers.Embedding(10, 4, name="words"))
    table.build()
    table.quantize("int8")
    assert table(GOOD).shape == (2, 3, 4)
    with raises_on():
        table(BAD)


@needs_keras_3
@pytest.mark.parametrize("quantized", [False, True])
def test_reversible_table_checks_ids_and_not_vectors(quantized):
    table = guarded(layers.ReversibleEmbedding(10, 4, name="words"))
    table.build()
    if quantized:
        table.quantize("int8")
    assert table(np.full((1, 4), -50.0, "float32"), reverse=True).shape == (1, 10)
    with raises_on():
        table(BAD)


def test_guarded_model_saves_as_a_plain_one(tmp_path):
    model = guarded(nested_functional())
    path = str(tmp_path / ("model.h5" if IS_TF1 else "model.keras"))
    with pytest.warns(UserWarning, match="words is not checked in a saved or copied model"):
        model.save(path)
    loaded = keras.models.load_model(path)
    np.testing.assert_array_equal(loaded.predict(GOOD, verbose=0), model.predict(GOOD, verbose=0))
    assert not is_guarded(lambda: loaded.predict(BAD, verbose=0))


def test_model_without_a_table_is_refused():
    with pytest.raises(ValueError, match="head has no Embedding layer"):
        guard_embeddings(layers.Dense(1, name="head"))


def test_switch_turns_the_guard_off(monkeypatch):
    table = guarded(layers.Embedding(10, 4))
    monkeypatch.setenv("T2T_GUARD", "off")
    assert not is_guarded(lambda: look_up(table, BAD))


def test_keras_page_runs_as_shown():
    assert_page_runs_as_shown("tensorflow.md", section="Keras")
