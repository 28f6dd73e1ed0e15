"""Real files that other people wrote. They are not ours to ship, so tests skip where ../shared is absent."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = REPOSITORY.parent / "shared"


def shared_path(name):
    """Where ../shared exists, a missing file fails the test: a skip would hide it."""
    if not SHARED.exists():
        pytest.skip("no real files at ../shared")
    if not (SHARED / name).exists():
        pytest.fail(f"../shared lacks {name}")
    return SHARED / name


def shared_data(folder):
    return shared_path(f"data/{folder}")
