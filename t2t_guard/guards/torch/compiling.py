"""Tells eager code from compiled and exported code, in the ways that each release of PyTorch needs."""

from typing import Any, Callable, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

_FRAMES: Any = torch._C._dynamo.eval_frame
RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])
TRACES_MODES = RELEASE >= (2, 7) and hasattr(_FRAMES, "set_code_exec_strategy")

# Dynamo knows both of these by identity, and takes them as true.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


def while_tracing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has Dynamo call `function` once, while it traces, and keep the result. This is `assume_constant_result`."""
    vars(function)["_dynamo_marked_constant"] = True
    # Dynamo stores the result in a global that is named after the code, which would overwrite the function.
    function.__code__ = function.__code__.replace(co_name=f"_t2t_guard_{function.__name__}")
    return function


@while_tracing
def is_exporting() -> bool:
    """Whether the graph being recorded is meant to run elsewhere, where our operators do not exist."""
    # Not torch.compiler.is_exporting(): in PyTorch 2.7 to 2.10, Dynamo takes that as true under torch.compile too.
    return getattr(torch.compiler, "_is_exporting_flag", False) or torch.jit.is_tracing()


def is_dynamo_on() -> bool:
    """Also true between two graphs, where Dynamo would compile whatever is called next."""
    if is_compiling():
        return True
    callback = _FRAMES.set_eval_frame(None)
    _FRAMES.set_eval_frame(callback)
    return callback is not None


def never_alone(function: Function) -> Function:
    """Lets Dynamo trace `function` as part of a model's graph. If the caller is not being traced, it runs eagerly.

    Otherwise the hooks of the outermost module would each get a graph, which no watcher can outlive.
    """
    if TRACES_MODES:
        skip = _FRAMES._FrameAction.SKIP
        _FRAMES.set_code_exec_strategy(function.__code__, _FRAMES._FrameExecStrategy(skip, skip))
    return function


def notice_hooks() -> None:
    """By default, Dynamo runs code that it compiled for a module without hooks on one that has them."""
    from torch import _dynamo

    if _dynamo.config.skip_nnmodule_hook_guards:
        _dynamo.config.skip_nnmodule_hook_guards = False
        _dynamo.reset()


@torch._disable_dynamo
def eagerly(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` outside the compiled graph, which it splits in two."""
    return function(*args)
