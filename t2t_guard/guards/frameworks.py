"""Imports a framework that the user may not have."""

import importlib
from typing import Any

from t2t_guard.rules import PREFIX

_INSTALL = {
    "torch": "pip install torch",
    # Later DGL releases import only beside certain old releases of PyTorch.
    "dgl": "pip install dgl==1.1.3 packaging setuptools==69.5.1",
}


def require(package: str, user: str) -> Any:
    """Returns the package. A missing one raises a one-line hint, and a broken one its own error."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
    raise ImportError(f"{PREFIX}{user} needs {package}. Install it with: {_INSTALL[package]}", name=package)
