"""Grain feeding a Flax model, which itself raises nothing on a bad id."""

import numpy as np
import pytest

from t2t_guard import BadIdError, guard_batches, guard_embeddings
from tests.support.doc_sessions import assert_page_runs_as_shown, run_last_line
from tests.support.installed import import_or_skip

jax = import_or_skip("jax")
grain = import_or_skip("grain")
import_or_skip("flax")

from flax import linen, nnx  # noqa: E402

RULES = {"input_ids": 10}


def dataset(*last_ids):
    return grain.MapDataset.source([{"input_ids": np.array([1, last])} for last in last_ids]).batch(2)


def train(batches):
    model = linen.Embed(10, 4)
    weights = model.init(jax.random.key(0), np.zeros(1, int))
    gradient = jax.jit(jax.grad(lambda weights, ids: (model.apply(weights, ids) ** 2).sum()))
    for batch in batches:
        weights = jax.tree.map(lambda old, step: old - 0.1 * step, weights, gradient(weights, batch["input_ids"]))
    return weights["params"]["embedding"]


def test_good_batches_train_the_same_weights_in_every_epoch():
    plain = dataset(2, 9, 0, 3)
    guarded = guard_batches(plain, RULES)
    assert len(guarded) == 2
    np.testing.assert_array_equal(train([*guarded, *guarded]), train([*plain, *plain]))


@pytest.mark.parametrize("bad", [-1, 10])
def test_id_that_jax_takes_in_silence_stops_the_loop(bad):
    train(dataset(2, 9, 0, bad))
    with pytest.raises(BadIdError, match=rf"input_ids\[1,1\] = {bad} is not in \[0, 10\)\. It is in batch 1"):
        train(guard_batches(dataset(2, 9, 0, bad).to_iter_dataset(), RULES))


def test_iterator_of_grain_can_still_save_and_restore_its_place():
    batches = iter(guard_batches(dataset(2, 9, 0, 3).to_iter_dataset(), RULES))
    next(batches)
    place, second = batches.get_state(), next(batches)
    batches.set_state(place)
    np.testing.assert_array_equal(next(batches)["input_ids"], second["input_ids"])


def test_method_that_would_return_an_unguarded_dataset_is_refused():
    with pytest.raises(AttributeError, match=r"no repeat\(\)\. Call it first"):
        guard_batches(dataset(2, 9), RULES).repeat(2)


def test_arrays_of_jax_are_checked():
    with pytest.raises(BadIdError, match=r"input_ids\[1\] = 10 "):
        list(guard_batches([{"input_ids": jax.numpy.array([9, 10])}], RULES))


@pytest.mark.parametrize("build", [lambda: linen.Embed(10, 4), lambda: nnx.Embed(10, 4, rngs=nnx.Rngs(0))])
def test_line_that_the_refusal_of_flax_gives_does_stop_a_bad_id(build):
    with pytest.raises(TypeError, match="cannot check a JAX model") as refusal:
        guard_embeddings(build())
    train(run_last_line(refusal.value, batches=dataset(2, 9), vocab_size=10)["batches"])
    with pytest.raises(BadIdError, match="= 10 is not in"):
        train(run_last_line(refusal.value, batches=dataset(2, 10), vocab_size=10)["batches"])


def test_page_on_batches_runs_as_shown():
    assert_page_runs_as_shown("guards.md", "JAX, and any loader")
