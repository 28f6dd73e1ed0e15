"""Imports a framework for a test module."""

import importlib
import importlib.util

import pytest


def import_or_skip(package):
    """Skips where the package is absent. Unlike pytest.importorskip, it lets a broken one fail."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed", allow_module_level=True)
    return importlib.import_module(package)
