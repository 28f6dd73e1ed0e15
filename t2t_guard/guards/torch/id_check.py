"""Checks one tensor of ids or labels, eagerly and inside compiled graphs."""

import warnings
from typing import Any, List, Set

import torch

from t2t_guard.causes import is_just_past
from t2t_guard.errors import BadIdError
from t2t_guard.guards import table_roles
from t2t_guard.guards.advice import are_few_classes, likely_cause
from t2t_guard.guards.arrays import first_bad_id, host_extremes
from t2t_guard.guards.torch import compiling, tables
from t2t_guard.rules import PREFIX, describe_range, describe_value, guards_enabled

CLASSES, TOKENS, POSITIONS = "classes", "tokens", "positions"

_warned_of_no_labels: Set[str] = set()


def checked(ids: Any, rows: int, built_rows: int, name: str, role: str, resizable: bool) -> Any:
    """Returns the ids to look up. `built_rows` is what the table says it has, and `rows` what its weight has."""
    return run(_check_ids, _IDS_OPERATOR, name, ids, rows, built_rows, name, role, resizable)


def checked_labels(labels: Any, classes: int, ignored: int, name: str, kind: str, advice: str) -> Any:
    """Returns the labels to give the loss. `kind` is what they number, and `advice` is for a label too large."""
    return run(_check_labels, _LABELS_OPERATOR, name, labels, classes, ignored, name, kind, advice)


def run(check: Any, operator: Any, name: str, ids: Any, *details: Any) -> Any:
    """Checks `ids` now, or in the graph that is being compiled, and returns those to go on with."""
    if _is_left_unchecked(name):
        return ids
    if compiling.is_compiling():
        return operator(ids, *details)
    check(ids, *details)
    return ids


@compiling.while_tracing
def _is_left_unchecked(name: str) -> bool:
    exporting = compiling.is_exporting()
    if exporting:
        warnings.warn(f"{PREFIX}a traced or exported graph does not check {name}.", stacklevel=2)
    return exporting


def _check_ids(ids: Any, rows: int, built_rows: int, name: str, role: str, resizable: bool) -> None:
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


def _check_labels(labels: Any, classes: int, ignored: int, name: str, kind: str, advice: str) -> None:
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


def define_operator(name: str, arguments: str, check: Any) -> Any:
    """To the compiler a check is one opaque operator, so the graph does not break.

    The model reads its result, so it can be neither dropped nor moved. CUDA graphs would replay it without running it.
    """

    def checked_copy(ids: Any, *details: Any) -> Any:
        check(ids, *details)
        return ids.clone()

    tags = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
    _LIBRARY.define(f"{name}({arguments}) -> Tensor", **tags)
    _LIBRARY.impl(name, checked_copy, "CompositeExplicitAutograd")
    _LIBRARY.impl(name, lambda ids, *_: torch.empty_like(ids), "Meta")
    return getattr(torch.ops.t2t_guard, name)


_LIBRARY = torch.library.Library("t2t_guard", "DEF")
_IDS_OPERATOR = define_operator(
    "checked_ids", "Tensor ids, SymInt rows, SymInt built_rows, str name, str role, bool resizable", _check_ids
)
_LABELS_OPERATOR = define_operator(
    "checked_labels", "Tensor labels, SymInt classes, int ignored, str name, str kind, str advice", _check_labels
)
