"""Checks the labels of a transformers model against its head, before the model runs."""

import re
from typing import Any, Optional

import torch
from torch import nn

from t2t_guard.guards import table_roles
from t2t_guard.guards.torch import compiling, conventions, direct_calls, hooks, id_check
from t2t_guard.guards.torch.arguments import argument, parameters_of, with_argument
from t2t_guard.guards.torch.watching import warn_unchecked
from t2t_guard.rules import IGNORE_INDEX

_CLASSES, _CHOICES, _PAIR, _ANSWERS, _TOKENS, _UNKNOWN = "classes", "choices", "pair", "answers", "tokens", "unknown"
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
    _ANSWERS: "Count an answer's position in tokens, not characters, and give 0 to one that truncation has cut off.",
    _TOKENS: table_roles.RESIZE_ADVICE,
}
_KINDS = {_TOKENS: id_check.TOKENS, _ANSWERS: id_check.POSITIONS}


def takes_labels(module: nn.Module) -> bool:
    is_model = any(base.__module__ == "transformers.modeling_utils" for base in type(module).__mro__)
    return is_model and not {"labels", "start_positions"}.isdisjoint(parameters_of(module))


class LabelHook(hooks.Hook):
    def __init__(self, model: nn.Module, name: str) -> None:
        self.name = name
        self.has_just_run = False
        self._head = _head_of(model)
        model_class: type = type(model)
        parameters = parameters_of(model)
        # `shift_labels` are a language model's labels, already moved by one. Only its loss names them.
        names = ("start_positions", "end_positions") if "start_positions" in parameters else ("labels", "shift_labels")
        self._places = tuple((parameters.index(one) if one in parameters else len(parameters), one) for one in names)
        self._negatives_pass = self._head == _ANSWERS or (  # The model reads a negative position as 0: no answer.
            self._head == _CLASSES and conventions.ignores_negative_labels(model_class)
        )

    def check(self, model: Any, args: tuple, kwargs: dict) -> hooks.Call:
        direct_calls.note_checked(self.name)
        for at, name in self._places:
            labels = argument(args, kwargs, at, name)
            if isinstance(labels, torch.Tensor) and not labels.is_floating_point() and self._holds_classes(model):
                labels = self._checked(labels, f"{self.name} {name}", model, args, kwargs)
                args, kwargs = with_argument(args, kwargs, at, name, labels)
        if not compiling.is_compiling():
            self.has_just_run = True
            if model.training and kwargs.get("labels") is None:
                direct_calls.warn_if_labels_are_withheld(self.name)
        return args, kwargs

    def _checked(self, labels: Any, name: str, model: Any, args: tuple, kwargs: dict) -> Any:
        width = self._width(model, args, kwargs)
        if width is None:
            if hooks.find(model, hooks.LOSS) is None:
                warn_unchecked(
                    f"{name} are not checked: the guard does not know this model's loss. "
                    "guard_loss(model) checks the labels that reach it."
                )
            return labels
        ignored = kwargs.get("ignore_index", IGNORE_INDEX)
        details = (name, width, ignored, _KINDS.get(self._head, id_check.CLASSES), _ADVICE[self._head])
        if not self._negatives_pass:
            return id_check.checked_labels(labels, *details)
        others = labels.masked_fill(labels < 0, 0 if self._head == _ANSWERS else ignored)
        return torch.where(labels < 0, labels, id_check.checked_labels(others, *details))

    def _holds_classes(self, model: Any) -> bool:
        """Regression targets and multi-hot labels can be integers too."""
        if self._head != _CLASSES:
            return True
        problem = getattr(model.config, "problem_type", None)
        return problem not in ("regression", "multi_label_classification") and _class_count(model) != 1

    def _width(self, model: Any, args: tuple, kwargs: dict) -> Optional[int]:
        if self._head == _UNKNOWN or "_loss_function" in model.__dict__:
            return None
        if self._head == _CLASSES:
            return _class_count(model)
        if self._head in (_CHOICES, _ANSWERS):
            inputs = kwargs.get("decoder_input_ids") if self._head == _ANSWERS else None
            inputs = argument(args, kwargs, 0, "input_ids") if inputs is None else inputs
            inputs = kwargs.get("inputs_embeds") if inputs is None else inputs
            return None if inputs is None else inputs.shape[1]
        return 2 if self._head == _PAIR else _outputs_of(model.get_output_embeddings())


def _head_of(model: Any) -> str:
    model_class: Any = type(model)
    library_class: Any = next(base for base in model_class.__mro__ if base.__module__.startswith("transformers."))
    if model_class.forward is not library_class.forward:
        # A model of the user's own, or code from the Hub. Only a language model's labels follow one convention.
        head = _TOKENS if model_class.__name__.endswith("ForCausalLM") else _UNKNOWN
    elif "start_positions" in parameters_of(model):
        head = _ANSWERS if "ForQuestionAnswering" in library_class.__name__ else _UNKNOWN
    else:
        head = next((head for head, pattern in _HEADS if re.search(pattern, library_class.__name__)), _TOKENS)
    has_own_loss = getattr(model_class, "loss_function", None) is not getattr(library_class, "loss_function", None)
    if has_own_loss or any(vars(part).get("ignore_index", IGNORE_INDEX) != IGNORE_INDEX for part in model.children()):
        return _UNKNOWN
    return _UNKNOWN if head == _TOKENS and not conventions.passes_labels_on(model_class) else head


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
