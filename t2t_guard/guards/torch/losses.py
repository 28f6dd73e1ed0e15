"""Checks the class indices that go into cross-entropy or negative log-likelihood."""

import functools
from typing import Any, Optional, Tuple

import torch
from torch import nn
from torch.nn import functional

from t2t_guard.guards import pickled
from t2t_guard.guards.torch import compiling, id_check, wrapping
from t2t_guard.guards.torch.arguments import argument, with_argument
from t2t_guard.guards.torch.watching import watched_call
from t2t_guard.rules import IGNORE_INDEX, PREFIX

_ADVICE = "Number the classes from 0, or give the last layer an output for each of them."
_IGNORE_INDEX_AT = 4  # Of the arguments of both functions.


def guard(loss: Any) -> Any:
    if isinstance(loss, type) or not callable(loss) or _is_another_stock_loss(loss):
        raise TypeError(
            f"{PREFIX}guard_loss takes a loss over class indices, such as CrossEntropyLoss() or nll_loss, not {loss!r}."
        )
    if not isinstance(loss, nn.Module):
        return loss if isinstance(loss, GuardedLoss) else GuardedLoss(loss)
    if not wrapping.is_wrapped(loss):
        wrapping.wrap(loss, LossCheck(type(loss).__name__))
        compiling.forget_unchecked_code()
    return loss


class LossCheck:
    """For a loss that is a module."""

    __module__ = pickled.__name__

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, loss: Any, forward: wrapping.CheckedForward, args: tuple, kwargs: dict) -> Any:
        own = type(loss).forward
        if forward.runs_the_class_forward() and (own is nn.CrossEntropyLoss.forward or own is nn.NLLLoss.forward):
            args, kwargs = _with_checked_target(self._name, args, kwargs, loss.ignore_index)
            return forward.unchecked(args, kwargs)
        return watched_call(_LossCalls(self._name), _unseen(self._name), forward.unchecked, args, kwargs)


class GuardedLoss:
    """For a loss that is a function."""

    __module__ = pickled.__name__

    def __init__(self, loss: Any) -> None:
        named = loss.func if isinstance(loss, functools.partial) else loss
        self.__wrapped__ = loss
        self._is_stock = loss is functional.cross_entropy or loss is functional.nll_loss
        self.__name__ = getattr(named, "__name__", type(named).__name__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_stock:
            args, kwargs = _with_checked_call(self.__name__, args, kwargs)
            return self._unchecked(args, kwargs)
        return watched_call(_LossCalls(self.__name__), _unseen(self.__name__), self._unchecked, args, kwargs)

    def _unchecked(self, args: tuple, kwargs: dict) -> Any:
        return self.__wrapped__(*args, **kwargs)


class _LossCalls:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, func: Any, args: tuple, kwargs: dict) -> Optional[Tuple[tuple, dict]]:
        if func is not functional.cross_entropy and func is not functional.nll_loss:
            return None
        return _with_checked_call(self._name, args, kwargs)


def _with_checked_call(name: str, args: tuple, kwargs: dict) -> Tuple[tuple, dict]:
    ignored = argument(args, kwargs, _IGNORE_INDEX_AT, "ignore_index", IGNORE_INDEX)
    return _with_checked_target(name, args, kwargs, ignored)


def _with_checked_target(name: str, args: tuple, kwargs: dict, ignored: int) -> Tuple[tuple, dict]:
    logits, target = argument(args, kwargs, 0, "input"), argument(args, kwargs, 1, "target")
    if not isinstance(logits, torch.Tensor) or not isinstance(target, torch.Tensor) or target.is_floating_point():
        return args, kwargs
    if logits.dim() == 0 or (logits.dim() > 1 and target.shape != logits.shape[:1] + logits.shape[2:]):
        return args, kwargs  # PyTorch's own error about shapes is the right one.
    classes = logits.shape[0 if logits.dim() == 1 else 1]
    target = id_check.checked_labels(target, classes, ignored, f"{name} target", id_check.CLASSES, _ADVICE)
    return with_argument(args, kwargs, 1, "target", target)


def _unseen(name: str) -> str:
    return f"{name} is not checked: it calls neither cross_entropy nor nll_loss. guard_collate checks any labels."


def _is_another_stock_loss(loss: Any) -> bool:
    code = type(loss).forward if isinstance(loss, nn.Module) else getattr(loss, "func", loss)
    is_stock = getattr(code, "__module__", None) in ("torch.nn.modules.loss", "torch.nn.functional")
    supported = (nn.CrossEntropyLoss.forward, nn.NLLLoss.forward, functional.cross_entropy, functional.nll_loss)
    return is_stock and code not in supported
