"""The TensorFlow ops that check one Keras Embedding layer's ids."""

import re
import traceback
import warnings
from typing import Any, Sequence

import tensorflow.compat.v1 as tf

from t2t_guard.guards import alternatives, table_roles
from t2t_guard.guards.tensorflow import asserts
from t2t_guard.rules import PREFIX, IdRule

_NO_ASSERTS_IN_XLA = f"{asserts.NONE_IN_XLA}. Compile with jit_compile=False, or keep XLA. {alternatives.FOR_XLA}"
_EXPORTERS = re.compile(r"(tensorflow|keras|tf_keras)\.(.*\.)?(export|saved_model|lite)\.")
XLA_REFUSAL = f"{PREFIX}guard_embeddings would check nothing: {_NO_ASSERTS_IN_XLA}"


def guard_inputs(table: Any, inputs: Any) -> Any:
    """Returns `inputs`, tied to a check against the layer's rows."""
    if asserts.is_traced_for_xla():
        warnings.warn(f"{PREFIX}{path_of(table)} is not checked here: {_NO_ASSERTS_IN_XLA}", stacklevel=1)
        return inputs
    if not tf.executing_eagerly() and _is_being_exported():
        reason = "if this graph is converted to TensorFlow Lite, which strips asserts"
        warnings.warn(f"{PREFIX}{path_of(table)} is not checked {reason}.", stacklevel=1)
    return asserts.after(_assert_in_table(table, inputs), inputs)


def _is_being_exported() -> bool:
    """A converter may read the exported files in another process, so this is the last chance to speak."""
    return any(_EXPORTERS.match(frame.f_globals.get("__name__") or "") for frame, _ in traceback.walk_stack(None))


def guard_built_lookups(tables: Sequence[Any]) -> None:
    """Guards lookups that are already in a TensorFlow 1 graph, which never calls its layers again."""
    if tf.executing_eagerly():
        return
    lookups = [(table, lookup) for table in tables for lookup in _built_lookups(table)]
    for table, _ in lookups:
        if getattr(table.embeddings, "_keras_initialized", False):
            raise ValueError(
                f"{PREFIX}a session is already running the graph of {table.name}, and would ignore the "
                "guard. Call guard_embeddings right after building the model, before loading its weights."
            )
    for table, lookup in lookups:
        with lookup.graph.as_default():
            lookup._add_control_input(_assert_in_table(table, lookup.inputs[1]).op)


def path_of(layer: Any) -> str:
    return getattr(layer, "path", None) or layer.name


def rows_of(table: Any) -> int:
    weight = vars(table).get("embeddings")  # tf.keras lets it be replaced. Keras 3 computes it.
    return int(table.input_dim if weight is None else weight.shape[0])


def _built_lookups(table: Any) -> list:
    handle: Any = getattr(vars(table).get("embeddings"), "handle", None)
    if not hasattr(handle, "op"):  # Not built, or built eagerly.
        return []
    return [op for op in handle.consumers() if op.type == "ResourceGather"]


def _assert_in_table(table: Any, inputs: Any) -> Any:
    # Keras takes ids of any dtype, floats by default. It casts them to 32 bits, which can wrap a bad one.
    ids = inputs if getattr(getattr(inputs, "dtype", None), "is_integer", False) else tf.cast(inputs, tf.int64)
    rows = rows_of(table)
    role = table_roles.role_of(table.name, type(table).__name__)
    rule = IdRule(rows, source=table_roles.describe_table(role, rows))
    advice = table_roles.NEGATIVE_ID_ADVICE, table_roles.advice_for(role)
    return asserts.assert_valid([asserts.Watched(f"{path_of(table)} input", ids, rule, False, *advice)])
