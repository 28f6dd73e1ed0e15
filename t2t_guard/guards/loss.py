"""`guard_loss`: checks class indices before a PyTorch loss reads them. PyTorch is imported when it is called."""

from typing import Any, Callable, TypeVar

from t2t_guard.guards.frameworks import require_torch
from t2t_guard.rules import guards_enabled

Loss = TypeVar("Loss", bound=Callable[..., Any])


def guard_loss(loss: Loss) -> Loss:
    """Returns a loss that raises BadIdError on a label outside the classes, and otherwise changes nothing.

        criterion = guard_loss(torch.nn.CrossEntropyLoss(ignore_index=0))
        nll_loss = guard_loss(torch.nn.functional.nll_loss)

    The number of classes is the width of the logits. The loss's `ignore_index` passes, and so do soft labels.
    It warns once if every label of a batch is ignored. On a GPU, each call waits for the device once.

    Args:
        loss: Cross-entropy, fused linear cross-entropy, negative log-likelihood or CTC, as a module or a function;
            or a loss or model of your own that calls them. A module is guarded in place, and returned.

    Raises:
        TypeError: `loss` is a class, or another of PyTorch's losses, which takes no class indices.
    """
    require_torch("guard_loss")
    from t2t_guard.guards.torch import losses

    return losses.guard(loss) if guards_enabled() else loss
