"""Checks the class indices that go into cross-entropy, negative log-likelihood or CTC."""

import functools
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from t2t_guard.guards import pickled
from t2t_guard.guards.torch import ctc, hooks, id_check, watching
from t2t_guard.guards.torch.arguments import argument, with_argument
from t2t_guard.rules import IGNORE_INDEX, PREFIX

_ADVICE = "Number the classes from 0, or give the last layer an output for each of them."
_FUSED = getattr(functional, "linear_cross_entropy", functional.cross_entropy)  # Older releases lack it.
_FUNCTIONS = (functional.cross_entropy, functional.nll_loss, functional.ctc_loss, _FUSED)
_MODULES = ("CrossEntropyLoss", "NLLLoss", "CTCLoss", "LinearCrossEntropyLoss")


def guard(loss: Any) -> Any:
    if isinstance(loss, type) or not callable(loss) or _is_another_stock_loss(loss):
        raise TypeError(
            f"{PREFIX}guard_loss takes a loss over class indices, such as CrossEntropyLoss() or nll_loss, not {loss!r}."
        )
    if not isinstance(loss, nn.Module):
        return loss if isinstance(loss, GuardedLoss) else GuardedLoss(loss)
    hooks.attach(loss, LossHook(type(loss).__name__))
    return loss


class LossHook(hooks.Hook):
    """For a loss that is a module, or a model that computes one."""

    key = hooks.LOSS
    may_watch = True

    def __init__(self, name: str) -> None:
        self._name = name

    def check(self, loss: Any, args: tuple, kwargs: dict) -> hooks.Call:
        own = type(loss).forward
        if (own is nn.CrossEntropyLoss.forward or own is nn.NLLLoss.forward) and self.sees_what_forward_gets(loss):
            return _with_checked_target(self._name, args, kwargs, loss.ignore_index)
        if own is nn.CTCLoss.forward and self.sees_what_forward_gets(loss):
            return _with_checked_ctc(self._name, args, kwargs, loss.zero_infinity)
        # A model that is given no labels computes no loss.
        is_idle = hooks.find(loss) is not None and kwargs.get("labels") is None
        watching.start(loss, self._name, _LossCalls(self._name), "" if is_idle else _unseen(self._name))
        return args, kwargs


@pickled.stable
class GuardedLoss:
    """For a loss that is a function."""

    def __init__(self, loss: Any) -> None:
        named = loss.func if isinstance(loss, functools.partial) else loss
        self.__wrapped__ = loss
        self._is_stock = any(loss is known for known in _FUNCTIONS)
        self.__name__ = getattr(named, "__name__", type(named).__name__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_stock:
            args, kwargs = _with_checked_call(self.__name__, self.__wrapped__, args, kwargs)
            return self.__wrapped__(*args, **kwargs)
        return watching.watched_call(_LossCalls(self.__name__), _unseen(self.__name__), self.__wrapped__, args, kwargs)


class _LossCalls:
    """Not a `functools.partial`, which the oldest Dynamo cannot trace."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, func: Any, args: tuple, kwargs: dict) -> Any:
        return _with_checked_call(self._name, func, args, kwargs)


def _with_checked_call(name: str, func: Any, args: tuple, kwargs: dict) -> Any:
    """None if `func` is no loss."""
    if func is functional.cross_entropy or func is functional.nll_loss:
        return _with_checked_target(name, args, kwargs, argument(args, kwargs, 4, "ignore_index", IGNORE_INDEX))
    if func is functional.ctc_loss:
        return _with_checked_ctc(name, args, kwargs, argument(args, kwargs, 6, "zero_infinity", False))
    if func is not _FUSED:
        return None
    target, ignored = argument(args, kwargs, 2, "target"), kwargs.get("ignore_index")
    classes = argument(args, kwargs, 1, "linear_weight").shape[0]
    target = _checked(target, classes, IGNORE_INDEX if ignored is None else ignored, name)
    return with_argument(args, kwargs, 2, "target", target)


def _with_checked_ctc(name: str, args: tuple, kwargs: dict, zero_infinity: bool) -> hooks.Call:
    log_probs, targets = argument(args, kwargs, 0, "log_probs"), argument(args, kwargs, 1, "targets")
    if not isinstance(log_probs, torch.Tensor) or not isinstance(targets, torch.Tensor) or log_probs.dim() < 2:
        return args, kwargs
    frames = torch.as_tensor(argument(args, kwargs, 2, "input_lengths"))
    lengths = torch.as_tensor(argument(args, kwargs, 3, "target_lengths"))
    targets = ctc.checked_targets(targets, name, frames, lengths, log_probs.shape[-1], zero_infinity)
    return with_argument(args, kwargs, 1, "targets", targets)


def _with_checked_target(name: str, args: tuple, kwargs: dict, ignored: int) -> hooks.Call:
    logits, target = argument(args, kwargs, 0, "input"), argument(args, kwargs, 1, "target")
    if not isinstance(logits, torch.Tensor) or not isinstance(target, torch.Tensor):
        return args, kwargs
    if logits.dim() == 0 or (logits.dim() > 1 and target.shape != logits.shape[:1] + logits.shape[2:]):
        return args, kwargs  # PyTorch's own error about shapes is the right one.
    classes = logits.shape[0 if logits.dim() == 1 else 1]
    return with_argument(args, kwargs, 1, "target", _checked(target, classes, ignored, name))


def _checked(target: Any, classes: int, ignored: int, name: str) -> Any:
    if not isinstance(target, torch.Tensor) or target.is_floating_point():
        return target
    return id_check.checked_labels(target, f"{name} target", classes, ignored, id_check.CLASSES, _ADVICE)


def _unseen(name: str) -> str:
    return f"{name} is not checked: it calls no loss that the guard knows. guard_collate checks any labels."


def _is_another_stock_loss(loss: Any) -> bool:
    code = type(loss).forward if isinstance(loss, nn.Module) else getattr(loss, "func", loss)
    is_stock = getattr(code, "__module__", None) in ("torch.nn.modules.loss", "torch.nn.functional")
    supported = (*_FUNCTIONS, *(getattr(nn, name).forward for name in _MODULES if hasattr(nn, name)))
    return is_stock and code not in supported
