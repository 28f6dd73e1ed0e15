"""Imports a framework that the user may not have, and recognises its objects without importing it."""

import importlib
import sys
from typing import Any

from t2t_guard.rules import PREFIX

_KERAS_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.")  # One process can hold several.
_INSTALL = {
    "tensorflow": "pip install tensorflow",
    "torch": "pip install torch",
    # Later DGL releases import only beside certain old releases of PyTorch.
    "dgl": "pip install dgl==1.1.3 packaging",
}


def require(package: str, user: str) -> Any:
    """Returns the package. A missing one raises a one-line hint, and a broken one its own error."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
    raise ImportError(f"{PREFIX}{user} needs {package}. Install it with: {_INSTALL[package]}", name=package)


def require_torch(user: str) -> None:
    version = require("torch", user).__version__
    if version.startswith(("1.", "2.0.")):
        raise ImportError(f"{PREFIX}{user} needs PyTorch 2.1 or later, not {version}. guard_collate does not.")


def is_keras_own(layer_class: type) -> bool:
    return layer_class.__module__.startswith(_KERAS_PACKAGES)


def keras_base(instance: object, name: str) -> Any:
    """Keras's own class of that name among the bases of `instance`, or None."""
    for base in type(instance).__mro__:
        if base.__name__ == name and is_keras_own(base):
            return base
    return None


def keras_backend(layer: object) -> str:
    is_keras_3 = keras_base(layer, "Operation") is not None
    return sys.modules["keras"].backend.backend() if is_keras_3 else "tensorflow"
