"""Keras picks its backend once, so each runs in a process of its own."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.support.shared import REPOSITORY

SCRIPT = """
import keras, numpy as np, t2t_guard
from tests.support.doc_sessions import run_last_line

model = keras.Sequential([keras.layers.Embedding(10, 1)])
model.compile("sgd", "mse")
try:
    t2t_guard.guard_embeddings(model)
except ValueError as refusal:
    for last in (9, -1):
        batches = [(np.array([[1, id]]), np.ones((1, 2, 1), "float32")) for id in (0, 1, 2, last)]
        run_last_line(refusal, model=model, batches=batches, vocab_size=10)
        print("trained on", last)
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_line_that_the_refusal_gives_trains_and_stops_a_bad_id(backend):
    if not all(map(importlib.util.find_spec, ["keras", backend])):
        pytest.skip(f"needs Keras and {backend}")
    environment = {**os.environ, "KERAS_BACKEND": backend}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, cwd=REPOSITORY, capture_output=True, text=True
    )
    assert "trained on 9" in result.stdout, result.stderr
    assert "BadIdError: t2t_guard: element[0][0,1] = -1 is not in [0, 10)" in result.stderr
