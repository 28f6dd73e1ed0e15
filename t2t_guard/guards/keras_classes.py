"""Recognises Keras objects without importing Keras, of which one process can hold several copies."""

import sys
from typing import Any

_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.")


def keras_base(instance: object, name: str) -> Any:
    """Keras's own class of that name among the bases of `instance`, or None."""
    for base in type(instance).__mro__:
        if base.__name__ == name and base.__module__.startswith(_PACKAGES):
            return base
    return None


def keras_backend(layer: object) -> str:
    is_keras_3 = keras_base(layer, "Operation") is not None
    return sys.modules["keras"].backend.backend() if is_keras_3 else "tensorflow"
