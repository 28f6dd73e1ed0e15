"""PEFT's adapters. One holds a few new matrices and any layers that it retrains; its base model holds the rest."""

import re
from typing import Any, Optional, Set

from t2t_guard.checkpoints.config import Config, part_of
from t2t_guard.checkpoints.headers.common import Shapes

CONFIG_NAME = "adapter_config.json"
_AROUND_A_NAME = re.compile(
    r"^base_model\.model\.|\.(base_layer|original_module|token_adapter|modules_to_save(\.(?!weight|bias)\w+)?)(?=\.|$)"
)
_CLASS_OF_TASK_TYPE = {
    "CAUSAL_LM": "PeftModelForCausalLM",
    "SEQ_2_SEQ_LM": "PeftModelForSeq2SeqLM",
    "SEQ_CLS": "PeftModelForSequenceClassification",
    "TOKEN_CLS": "PeftModelForTokenClassification",
    "QUESTION_ANS": "PeftModelForQuestionAnswering",
}


def plain_name(name: str) -> str:
    """The name that a tensor or module has in the base model."""
    return _AROUND_A_NAME.sub("", name)


def over_base(adapter: Shapes, base: Shapes) -> Shapes:
    """A resized table or a new head replaces the base's, whose names may lack a first part such as `transformer.`."""
    shapes = dict(base)
    for name, shape in adapter.items():
        name = plain_name(name)
        shorter = name.partition(".")[2]
        shapes[shorter if name not in base and shorter in base else name] = shape
    return shapes


def config_over_base(adapter: Config, base: Config) -> Config:
    """The base's weights may have been loaded into another class, with another head."""
    name = part_of(adapter, "auto_mapping").get("base_model_class")
    return {**base, "architectures": [_CLASS_OF_TASK_TYPE.get(str(adapter.get("task_type")), name)]}


def trained_rows(embedding: Any) -> Optional[Set[int]]:
    """The rows of a live table, with any adapter around it, that training can change. None for all of them."""
    chosen = [module.token_indices for module in embedding.modules() if "token_indices" in vars(module)]
    trainable = [name for name, weight in embedding.named_parameters() if weight.requires_grad]
    if any("trainable_tokens_delta" not in name for name in trainable):
        return None
    by_adapter = (rows for indices in chosen if isinstance(indices, dict) for rows in indices.values())
    return {row for rows in by_adapter for row in rows} if trainable else set()
