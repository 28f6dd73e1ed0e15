"""`guard_embeddings`: picks the guard for a model's framework, and imports no other."""

from typing import Any

from t2t_guard.guards import alternatives
from t2t_guard.guards.frameworks import keras_backend, keras_base, require_torch
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.rules import PREFIX, guards_enabled

_JAX_LIBRARIES = ("flax.", "equinox.", "haiku.")


def guard_embeddings(model: Any) -> GuardHandle:
    """Checks the ids of every embedding lookup in a PyTorch or Keras model, before the lookup runs.

        guard_embeddings(model)

        with guard_embeddings(model):
            model(batch)

    A bad id raises BadIdError in PyTorch, and `tf.errors.InvalidArgumentError` in Keras. Tables that are
    later resized, replaced or added are followed. On a GPU, each lookup waits for the device once.
    In a transformers model, `labels` are checked against the head, and the length against the positions.
    A table that is seen but cannot be guarded gets a warning.

    Args:
        model: A `torch.nn.Module`, or a Keras model or layer that runs on TensorFlow.

    Returns:
        A handle. Its `tables` maps the path of each guarded table to its rows. Its `remove()` takes the
        guard off, as does the end of a `with` block.

    Raises:
        TypeError: `model` is neither.
        ValueError: The guard would check nothing: the model has no table, XLA compiles it, or Keras runs
            it on another backend.
    """
    if not guards_enabled():
        return GuardHandle()
    # Keras comes first, because on its PyTorch backend a layer is a Module too.
    if keras_base(model, "Layer"):
        if keras_backend(model) != "tensorflow":
            raise ValueError(
                f"{PREFIX}guard_embeddings needs Keras's TensorFlow backend, not {keras_backend(model)}. "
                + alternatives.FOR_OTHER_KERAS_BACKENDS
            )
        from t2t_guard.guards.keras import embeddings as keras_embeddings

        return keras_embeddings.guard(model)
    if any(base.__module__ == "torch.nn.modules.module" for base in type(model).__mro__):
        require_torch("guard_embeddings")
        from t2t_guard.guards.torch import embeddings as torch_embeddings

        return torch_embeddings.guard(model)
    if any(base.__module__.startswith(_JAX_LIBRARIES) for base in type(model).__mro__):
        raise TypeError(
            f"{PREFIX}guard_embeddings cannot check a JAX model, whose compiled code raises nothing. "
            + alternatives.FOR_FLAX
        )
    raise TypeError(f"{PREFIX}guard_embeddings takes a torch.nn.Module or a Keras model, not {type(model).__name__}.")
