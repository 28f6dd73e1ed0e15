"""Checks that set a record's features beside each other. Every module here is found, and runs on every store.

A module has a function `checks(schema)`, which yields a RowCheck for each place where it applies. It is called in
every audit, so it imports NumPy only where it works on columns.
"""

import importlib
import pkgutil
from functools import lru_cache
from typing import Any, List, Tuple

from t2t_guard.auditor.results.spec import RowCheck
from t2t_guard.schema.resolve import Schema


def row_checks(schema: Schema) -> Tuple[RowCheck, ...]:
    return tuple(check for module in _modules() for check in module.checks(schema))


@lru_cache(maxsize=1)
def _modules() -> List[Any]:
    return [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
