"""Checks one tensor of ids against a table's rows, eagerly and inside compiled graphs."""

import warnings
from typing import Any

import torch

from t2t_guard.errors import BadIdError
from t2t_guard.guards import table_roles
from t2t_guard.guards.arrays import first_bad_id
from t2t_guard.rules import PREFIX, describe_range, describe_value, guards_enabled

_compiler = getattr(torch, "compiler", None)
is_compiling = getattr(_compiler, "is_compiling", lambda: False)
_is_exporting = getattr(_compiler, "is_exporting", lambda: False)


def checked(ids: Any, rows: int, name: str, role: str, advice: str) -> Any:
    """Returns the ids to look up. `advice` is for an id that is too large."""
    if is_exporting():
        if not is_compiling() or not torch.compiler.is_dynamo_compiling():
            warnings.warn(f"{PREFIX}a traced or exported graph does not check {name}.", stacklevel=2)
        return ids
    if is_compiling():
        return torch.ops.t2t_guard.checked_ids(ids, rows, name, role, advice)
    _check(ids, rows, name, role, advice)
    return ids


def is_exporting() -> bool:
    """Whether the graph being recorded is meant to run elsewhere, where our operator does not exist."""
    return _is_exporting() or torch.jit.is_tracing()


def _check(ids: Any, rows: int, name: str, role: str, advice: str) -> None:
    if guards_enabled():
        with torch._C._DisableFuncTorch():  # Or torch.func would wrap our own results, which we must read.
            _check_stored(_stored(ids), rows, name, role, advice)


def _check_stored(ids: Any, rows: int, name: str, role: str, advice: str) -> None:
    values = ids.values() if ids.is_nested else ids
    if not values.numel() or values.untyped_storage().device.type == "meta":  # Fake tensors are, too.
        return
    low, high = torch.stack(torch.aminmax(values)).tolist()  # The only wait for the device.
    if low >= 0 and high < rows:
        return
    bad = first_bad_id(ids, name, rows)
    assert bad is not None
    found = describe_value(f"{name} input", *bad)
    valid_range = describe_range(rows, source=table_roles.describe_table(role, rows))
    next_step = table_roles.NEGATIVE_ID_ADVICE if bad.value < 0 else f"These ids need {high + 1} rows. {advice}"
    raise BadIdError(f"{PREFIX}{found} {valid_range}.\n{next_step}")


def _stored(ids: Any) -> Any:
    """The tensor that holds the values, beneath the wrappers of torch.func and of distributed tensors."""
    while torch._C._functorch.is_functorch_wrapped_tensor(ids):
        ids = torch._C._functorch.get_unwrapped(ids)
    return ids.to_local() if hasattr(ids, "to_local") else ids


def _checked_copy(ids: Any, rows: int, name: str, role: str, advice: str) -> Any:
    _check(ids, rows, name, role, advice)
    return ids.clone()


# To the compiler the check is one opaque operator, so the graph does not break. The lookup reads its
# result, so it can be neither dropped nor moved. CUDA graphs would replay it without running it.
_LIBRARY = torch.library.Library("t2t_guard", "DEF")
_LIBRARY.define(
    "checked_ids(Tensor ids, SymInt rows, str name, str role, str advice) -> Tensor",
    **({"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}),
)
_LIBRARY.impl("checked_ids", _checked_copy, "CompositeExplicitAutograd")
_LIBRARY.impl("checked_ids", lambda ids, *_: torch.empty_like(ids), "Meta")
