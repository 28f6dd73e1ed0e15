"""Checks the `labels` of a transformers model against its head, before the model runs."""

import re
from typing import Any, Optional

import torch
from torch import nn

from t2t_guard.guards import pickled, table_roles
from t2t_guard.guards.torch import id_check, wrapping
from t2t_guard.guards.torch.arguments import argument, parameters_of, with_argument
from t2t_guard.guards.torch.watching import warn_unchecked
from t2t_guard.rules import IGNORE_INDEX

_CLASSES, _CHOICES, _PAIR, _TOKENS, _UNKNOWN = "classes", "choices", "pair", "tokens", "unknown"
# By the name of the class. Other heads have conventions of their own: CTC ignores every negative label,
# and segmentation ignores 255. Any other model with an output table predicts tokens.
_HEADS = (
    (_CLASSES, r"For(Sequence|Token|Image|Audio|Video)Classification"),
    (_CHOICES, r"ForMultipleChoice$"),
    (_PAIR, r"ForNextSentencePrediction$"),
    (_UNKNOWN, r"ForCTC$|Segmentation$"),
)
_ADVICE = {
    _CLASSES: "Number the classes from 0, and load the model with num_labels set to how many there are.",
    _CHOICES: "A label is the index of the right choice, from 0.",
    _PAIR: "A label is 0 if the second sentence follows the first, and 1 if it does not.",
    _TOKENS: table_roles.RESIZE_ADVICE,
}


def takes_labels(module: nn.Module) -> bool:
    is_model = any(base.__module__ == "transformers.modeling_utils" for base in type(module).__mro__)
    return is_model and "labels" in parameters_of(module)


class LabelCheck:
    __module__ = pickled.__name__

    def __init__(self, model: nn.Module, name: str) -> None:
        self._name = f"{name} labels"
        self._at = parameters_of(model).index("labels")
        self._head = _head_of(model)

    def __call__(self, model: Any, forward: wrapping.CheckedForward, args: tuple, kwargs: dict) -> Any:
        labels = argument(args, kwargs, self._at, "labels")
        if not isinstance(labels, torch.Tensor) or labels.is_floating_point() or self._holds_no_classes(model):
            return forward.unchecked(args, kwargs)
        width = self._width(model, args, kwargs)
        if width is None:
            warn_unchecked(
                f"{self._name} are not checked: the guard does not know this model's loss. "
                "Use guard_loss on the loss, or guard_collate."
            )
            return forward.unchecked(args, kwargs)
        kind = id_check.TOKENS if self._head == _TOKENS else id_check.CLASSES
        ignored = kwargs.get("ignore_index", IGNORE_INDEX)
        labels = id_check.checked_labels(labels, width, ignored, self._name, kind, _ADVICE[self._head])
        args, kwargs = with_argument(args, kwargs, self._at, "labels", labels)
        return forward.unchecked(args, kwargs)

    def _holds_no_classes(self, model: Any) -> bool:
        """Regression targets and multi-hot labels can be integers too."""
        if self._head != _CLASSES:
            return False
        problem = getattr(model.config, "problem_type", None)
        return problem in ("regression", "multi_label_classification") or _class_count(model) == 1

    def _width(self, model: Any, args: tuple, kwargs: dict) -> Optional[int]:
        if self._head == _UNKNOWN or "_loss_function" in model.__dict__:
            return None
        if self._head == _CLASSES:
            return _class_count(model)
        if self._head == _CHOICES:
            choices = argument(args, kwargs, 0, "input_ids")
            choices = kwargs.get("inputs_embeds") if choices is None else choices
            return None if choices is None else choices.shape[1]
        return 2 if self._head == _PAIR else _outputs_of(model.get_output_embeddings())


def _head_of(model: nn.Module) -> str:
    library_class: Any = next(base for base in type(model).__mro__ if base.__module__.startswith("transformers."))
    if type(model).forward is not library_class.forward:
        # A model of the user's own, or code from the Hub. Only a language model's labels follow one convention.
        return _TOKENS if type(model).__name__.endswith("ForCausalLM") else _UNKNOWN
    return next((head for head, pattern in _HEADS if re.search(pattern, library_class.__name__)), _TOKENS)


def _class_count(model: Any) -> int:
    configured = model.config.num_labels
    own = getattr(model, "num_labels", configured)
    if own == configured:
        return own
    # The head was replaced by hand, and only one of the two numbers with it.
    last_layer = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1]
    return last_layer.out_features if last_layer.out_features in (own, configured) else max(own, configured)


def _outputs_of(head: Any) -> Optional[int]:
    weight = getattr(head, "weight", None)
    # A tied weight follows its table when that is resized. A packed or sharded one has another shape.
    if isinstance(weight, torch.Tensor) and weight.dim() == 2 and weight.shape[1] == getattr(head, "in_features", 0):
        return weight.shape[0]
    return getattr(head, "out_features", None)
