"""Imports a framework for a test module."""

import importlib
import importlib.util

import pytest


def import_or_skip(package):
    """Skips where the package is absent. Unlike pytest.importorskip, it lets a broken one fail."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed", allow_module_level=True)
    return importlib.import_module(package)


def needs_torch(*release):
    """A mark for a test of something that older releases of PyTorch lack."""
    return pytest.mark.skipif(import_or_skip("torch").__version__ < release, reason=f"needs PyTorch {release}")
