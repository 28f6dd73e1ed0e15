"""Real files that other people wrote. They are not ours to ship, so tests skip without them."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def shared_data(folder):
    path = REPOSITORY.parent / "shared" / "data" / folder
    if not path.exists():
        pytest.skip(f"no real data at ../shared/data/{folder}")
    return path
