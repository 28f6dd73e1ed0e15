"""Tells eager code from compiled and exported code, in the ways that each release of PyTorch needs."""

import sys
from typing import Any, Callable

import torch

RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])

# Dynamo knows both of these by identity, and takes them as true.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


def while_tracing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has Dynamo call `function` once, while it traces, and keep the result.

    This is `torch.compiler.assume_constant_result`, without its slow import of Dynamo.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


@while_tracing
def is_exporting() -> bool:
    """Whether the graph being recorded is meant to run elsewhere, where our operators do not exist."""
    # Not torch.compiler.is_exporting(): in PyTorch 2.7 to 2.10, Dynamo takes that as true under torch.compile too.
    return getattr(torch.compiler, "_is_exporting_flag", False) or torch.jit.is_tracing()


def forget_unchecked_code() -> None:
    """Older releases do not notice a new `forward`, and would go on running what they compiled without it."""
    if RELEASE < (2, 7) and "torch._dynamo" in sys.modules:
        torch._dynamo.reset()


@torch._disable_dynamo
def eagerly(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` outside the compiled graph, which it splits in two."""
    return function(*args)
