"""Guards the Embedding layers of a Keras 3 or tf.keras model.

The check goes into Keras's own `Embedding.call`, and acts only on layers of a guarded model. There it
sees the ids that a subclass really looks up, and it leaves nothing on a layer that saving would trip on.
"""

import functools
import inspect
import itertools
import warnings
import weakref
from typing import Any, Dict, Iterable, Optional, Set

from t2t_guard.guards.frameworks import is_keras_own, keras_base
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.guards.keras import asserts
from t2t_guard.rules import PREFIX, guards_enabled

_LOOKUPS = {"gather", "take", "embedding_lookup"}
_OWN_WEIGHTS = ("_trainable_variables", "_non_trainable_variables", "_trainable_weights", "_non_trainable_weights")

_handles_by_model: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def guard(model: Any) -> GuardHandle:
    tables = [layer for layer in _layers(model) if keras_base(layer, "Embedding")]
    if not tables:
        raise ValueError(
            f"{PREFIX}{model.name} has no Embedding layer, so there is nothing to guard. If it makes its "
            "layers in build(), build it first. token_guard checks the input pipeline of any model."
        )
    if getattr(model, "compiled", True) and getattr(model, "jit_compile", False):  # Else it can yet change.
        raise ValueError(asserts.XLA_REFUSAL)
    asserts.guard_built_lookups([table for table in tables if not _is_guarded(table)])
    for table in tables:
        _patch(keras_base(table, "Embedding"))
    for layer in _layers(model):
        reason = _why_unchecked(layer)
        if reason:
            warnings.warn(
                f"{PREFIX}{layer.name} is not checked: {reason}. Put token_guard in the input pipeline.", stacklevel=3
            )
    _handles_by_model[model] = _handles_by_model.get(model, 0) + 1
    _forget_traces(model)
    return GuardHandle(functools.partial(_release, model), functools.partial(_tables, model))


def _release(model: Any) -> None:
    _handles_by_model[model] -= 1
    if not _handles_by_model[model]:
        del _handles_by_model[model]
        _forget_traces(model)


def _layers(model: Any) -> Iterable[Any]:
    if hasattr(model, "_flatten_layers"):
        return model._flatten_layers()
    # TensorFlow 1.15 has no such method, and its `submodules` fails on a compiled model.
    found, pending = {}, [model]
    while pending:
        layer = pending.pop()
        if id(layer) not in found:
            found[id(layer)] = layer
            pending.extend(getattr(layer, "_layers", ()))
    return [layer for layer in found.values() if keras_base(layer, "Layer")]


def _guarded_layers() -> Iterable[Any]:
    """Searches the models each time, and so finds layers that were added after the guard."""
    return (layer for model in list(_handles_by_model) for layer in _layers(model))


def _is_guarded(table: Any) -> bool:
    return any(layer is table for layer in _guarded_layers())


def _forget_traces(model: Any) -> None:
    """`fit`, `evaluate` and `predict` would go on running the graphs that they traced before."""
    for layer in _layers(model):
        for name in ("train_function", "test_function", "predict_function"):
            if getattr(layer, name, None) is not None:
                setattr(layer, name, None)
        getattr(layer, "_distributed_function_cache", {}).clear()  # TensorFlow 1.15, when eager.


@functools.lru_cache(maxsize=None)
def _patch(embedding_class: Any) -> None:
    plain_call, plain_get_config = embedding_class.call, embedding_class.get_config

    @functools.wraps(plain_call)
    def call(self: Any, inputs: Any) -> Any:
        return plain_call(self, _checked(self, inputs))

    @functools.wraps(plain_get_config)
    def get_config(self: Any) -> Dict[str, Any]:  # Saving, cloning and copying all come here.
        if guards_enabled() and _is_guarded(self):
            advice = "until you call guard_embeddings on that"
            warnings.warn(f"{PREFIX}{self.name} is not checked in a saved or copied model, {advice}.", stacklevel=1)
        return plain_get_config(self)

    embedding_class.call, embedding_class.get_config = call, get_config
    if not hasattr(embedding_class, "quantized_call"):
        return
    plain_quantized_call = embedding_class.quantized_call

    @functools.wraps(plain_quantized_call)
    def quantized_call(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        holds_ids = not kwargs.get("reverse")  # ReversibleEmbedding also maps vectors to logits.
        return plain_quantized_call(self, _checked(self, inputs) if holds_ids else inputs, *args, **kwargs)

    embedding_class.quantized_call = quantized_call


def _checked(table: Any, inputs: Any) -> Any:
    return asserts.guard_inputs(table, inputs) if guards_enabled() and _is_guarded(table) else inputs


def _tables(model: Any) -> Dict[str, int]:
    layers = [layer for layer in _layers(model) if keras_base(layer, "Embedding") and not _why_unchecked(layer)]
    tables: Dict[str, int] = {}
    for layer in layers:
        path = asserts.path_of(layer)
        tables[f"{path} ({len(tables)})" if path in tables else path] = asserts.rows_of(layer)  # Names can repeat.
    return tables


def _why_unchecked(layer: Any) -> Optional[str]:
    """The reason, for a layer that seems to look up ids where the guard cannot see them."""
    is_table = keras_base(layer, "Embedding") is not None
    for own_class in itertools.takewhile(lambda base: base is not keras_base(layer, "Embedding"), type(layer).__mro__):
        names = _names_in(own_class, "call")
        if is_table and "call" in vars(own_class) and "call" not in names:
            return f"{own_class.__name__}.call does not use Embedding.call"
        if not is_table and not is_keras_own(own_class) and names & _LOOKUPS and _has_own_weight(layer):
            return f"{own_class.__name__}.call seems to gather from a weight of its own"
    return None


def _has_own_weight(layer: Any) -> bool:
    builds_one = any("add_weight" in _names_in(base, "build") for base in type(layer).__mro__)
    return builds_one or any(getattr(layer, name, None) for name in _OWN_WEIGHTS)


def _names_in(layer_class: type, method: str) -> Set[str]:
    """The attributes and globals that a method of that very class uses."""
    code = getattr(inspect.unwrap(vars(layer_class).get(method, object)), "__code__", None)
    return set() if code is None else set(code.co_names)
