"""The terms of the drop policy, shared by pipelines and by data generation. Imports no framework."""

import numbers

from t2t_guard.rules import PREFIX

DEFAULT_MAX_DROP_SHARE = 0.01
# Before the data ends, the share is taken of at least this many, or one early bad example would be 100%.
SMALLEST_SAMPLE = 10_000
# This many drops are each logged. After them, a line comes whenever the count doubles.
ALWAYS_LOGGED = 10


def check_policy(on_bad_id: str, max_drop_share: float) -> None:
    if on_bad_id not in ("raise", "drop"):
        raise ValueError(f'{PREFIX}on_bad_id must be "raise" or "drop", not {on_bad_id!r}.')
    is_number = isinstance(max_drop_share, numbers.Real) and not isinstance(max_drop_share, bool)
    if not is_number or not 0 <= max_drop_share < 1:
        raise ValueError(f"{PREFIX}max_drop_share must be at least 0 and below 1, not {max_drop_share!r}.")
