"""Checks one tensor of ids or labels, eagerly and inside compiled graphs."""

import warnings
from typing import Any, Callable, List, Set

import torch

from t2t_guard.causes import is_just_past
from t2t_guard.errors import BadIdError
from t2t_guard.guards import table_roles
from t2t_guard.guards.advice import are_few_classes, likely_cause
from t2t_guard.guards.arrays import first_bad_id, host_extremes
from t2t_guard.guards.torch import compiling, tables
from t2t_guard.rules import PREFIX, describe_range, describe_value, guards_enabled

CLASSES, TOKENS, POSITIONS = "classes", "tokens", "positions"

_LIBRARY = torch.library.Library("t2t_guard", "DEF")
_warned_of_no_labels: Set[str] = set()


def in_any_mode(operator_name: str, details: str) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Makes `check(ids, name, *details)` work eagerly and in compiled graphs, and return the ids to go on with.

    To the compiler a check is one opaque operator, so the graph does not break. The model reads its result, so it
    can be neither dropped nor moved. CUDA graphs would replay it without running it.
    """

    def decorate(check: Callable[..., None]) -> Callable[..., Any]:
        def checked_copy(ids: Any, *arguments: Any) -> Any:
            check(ids, *arguments)
            return ids.clone()

        tags = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
        _LIBRARY.define(f"{operator_name}(Tensor ids, str name, {details}) -> Tensor", **tags)
        _LIBRARY.impl(operator_name, checked_copy, "CompositeExplicitAutograd")
        _LIBRARY.impl(operator_name, lambda ids, *_: torch.empty_like(ids), "Meta")
        operator = getattr(torch.ops.t2t_guard, operator_name)

        def run(ids: Any, name: str, *arguments: Any) -> Any:
            if _is_left_unchecked(name):
                return ids
            if compiling.is_compiling():
                return operator(ids, name, *arguments)
            check(ids, name, *arguments)
            return ids

        return run

    return decorate


@compiling.while_tracing
def _is_left_unchecked(name: str) -> bool:
    exporting = compiling.is_exporting()
    if exporting:
        warnings.warn(f"{PREFIX}a traced or exported graph does not check {name}.", stacklevel=2)
    return exporting


@in_any_mode("checked_ids", "SymInt rows, SymInt built_rows, str role, bool resizable")
def checked(ids: Any, name: str, rows: int, built_rows: int, role: str, resizable: bool) -> None:
    """`built_rows` is what the table says it has, and `rows` what its weight has."""
    extremes = host_extremes(ids)
    if (extremes is not None and extremes[0] >= 0 and extremes[1] < rows) or not guards_enabled():
        return
    with torch._C._DisableFuncTorch():  # Or torch.func would wrap our own results, which we must read.
        ids = _stored(ids)
        values = ids.values() if ids.is_nested else ids
        if not has_values(values):
            return
        low, high = _read(*torch.aminmax(values))
        if low >= 0 and high < rows:
            return
        bad = first_bad_id(ids, name, rows)
        cause = likely_cause(ids, rows)
    assert bad is not None
    found = describe_value(f"{name} input", *bad)
    valid_range = describe_range(rows, source=table_roles.describe_table(role, rows))
    if bad.value < 0:
        cause = cause or table_roles.NEGATIVE_ID_ADVICE
    elif rows < built_rows:
        cause = table_roles.describe_lost_rows(rows, built_rows, tables.tied_to(rows, built_rows))
    advice = cause or table_roles.advice_past_the_end(role, rows, high, resizable)
    raise BadIdError(f"{PREFIX}{found} {valid_range}.\n{advice}")


@in_any_mode("checked_labels", "SymInt classes, int ignored, str kind, str advice")
def checked_labels(labels: Any, name: str, classes: int, ignored: int, kind: str, advice: str) -> None:
    """`kind` is what they number, and `advice` is for a label too large."""
    extremes = host_extremes(labels)
    if (extremes is not None and ignored < 0 <= extremes[0] and extremes[1] < classes) or not guards_enabled():
        return
    with torch._C._DisableFuncTorch():
        labels = _stored(labels).long()
        if not has_values(labels):
            return
        is_ignored = labels == ignored
        low, high, all_ignored = _read(*torch.aminmax(labels.masked_fill(is_ignored, 0)), is_ignored.all())
        if all_ignored:
            _warn_of_no_labels(name, ignored)
        if low >= 0 and high < classes:
            return
        bad = first_bad_id(labels, name, classes, (ignored,))
        cause = likely_cause(labels, classes, (ignored,), kind == CLASSES and are_few_classes(classes))
    assert bad is not None
    if kind == POSITIONS:
        cause, valid_range = None, describe_range(classes, source=f"the input has {classes} tokens")
    else:
        valid_range = describe_range(classes, (ignored,), f"the model predicts {classes} {kind}")
    if kind == TOKENS and not is_just_past(high, classes):
        advice = table_roles.advice_past_the_end(table_roles.WORD, classes, high, resizable=True)
    if bad.value < 0:
        advice = f"The loss ignores only {ignored}: give that value to padding and to examples with no label."
    raise BadIdError(f"{PREFIX}{describe_value(name, *bad)} {valid_range}.\n{cause or advice}")


def _warn_of_no_labels(name: str, ignored: int) -> None:
    if name not in _warned_of_no_labels:
        _warned_of_no_labels.add(name)
        warnings.warn(
            f"{PREFIX}{name} holds only the ignored {ignored} in this batch, so there is nothing to learn from it, "
            "and a mean loss is NaN. Check that truncation or masking leaves some labels. This is said only once.",
            stacklevel=2,
        )


def has_values(tensor: Any) -> bool:
    return tensor.numel() > 0 and tensor.untyped_storage().device.type != "meta"  # Fake tensors are on meta, too.


def _read(*scalars: Any) -> List[int]:
    """The only wait for the device."""
    return torch.stack(scalars).tolist()


def _stored(ids: Any) -> Any:
    """The tensor that holds the values, beneath the wrappers of torch.func and of distributed tensors."""
    while torch._C._functorch.is_functorch_wrapped_tensor(ids):
        ids = torch._C._functorch.get_unwrapped(ids)
    return ids.to_local() if hasattr(ids, "to_local") else ids
