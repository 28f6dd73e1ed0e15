"""Whatever works on a Keras model works guarded. A bad id then raises our error, or the guard says that it is off."""

import copy
import pickle
import warnings

import numpy as np
import pytest

from t2t_guard import guard_embeddings
from tests.guards.keras.test_embeddings import BAD, GOOD, TARGETS, is_guarded, keras, layers, needs_tf2, tf

pytestmark = needs_tf2


def build():
    ids = keras.Input((3,), dtype="int64")
    words = layers.Embedding(10, 4, name="words", embeddings_initializer=keras.initializers.RandomNormal(seed=0))
    return keras.Model(ids, layers.Dense(1, kernel_initializer="ones")(layers.Flatten()(words(ids))))


def clone(model, _):
    twin = keras.models.clone_model(model)
    twin.set_weights(model.get_weights())
    return twin


def save_and_load(model, folder):
    model.save(f"{folder}/model.keras")
    return keras.models.load_model(f"{folder}/model.keras")


def export(model, folder):
    model.export(f"{folder}/model")
    loaded = tf.saved_model.load(f"{folder}/model")
    return lambda ids: loaded.serve(ids)


def lite(model, folder):
    model.export(f"{folder}/model")
    return converted(tf.lite.TFLiteConverter.from_saved_model(f"{folder}/model"))


def lite_directly(model, _):
    return converted(tf.lite.TFLiteConverter.from_keras_model(model))


def converted(converter):
    run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner("serving_default")
    (name,) = run.get_input_details()
    return lambda ids: next(iter(run(**{name: ids}).values()))


def train(model, **options):
    model.compile(optimizer="sgd", loss="mse", **options)
    return lambda ids: model.fit(ids, TARGETS, epochs=2, shuffle=False, verbose=0).history["loss"]


# Each turns a model into a function of ids.
OPERATIONS = {
    "copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "clone": clone,
    "save and load": save_and_load,
    "export": export,
    "TensorFlow Lite": lite,
    "TensorFlow Lite, directly": lite_directly,
    "XLA": lambda model, _: train(model, jit_compile=True),
    "MirroredStrategy": lambda model, _: train(model),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation(operation, tmp_path_factory):
    is_mirrored = operation == "MirroredStrategy"
    strategy = tf.distribute.MirroredStrategy(["CPU:0"]) if is_mirrored else tf.distribute.get_strategy()
    with strategy.scope(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expected = OPERATIONS[operation](build(), tmp_path_factory.mktemp("plain"))(GOOD)
        model = build()
        with guard_embeddings(model):
            run = OPERATIONS[operation](model, tmp_path_factory.mktemp("guarded"))
            np.testing.assert_array_equal(run(GOOD), expected)
            has_warned = any("words is not checked" in str(warning.message) for warning in caught)
            keeps_the_guard = operation in ("export", "MirroredStrategy")
            assert is_guarded(lambda: run(BAD)) if keeps_the_guard else has_warned
            assert not (is_mirrored and has_warned)
