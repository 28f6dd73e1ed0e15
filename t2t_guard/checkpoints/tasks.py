"""What a transformers model is trained to do, going by the name of its class."""

from typing import Optional

from t2t_guard.checkpoints.config import Config, architecture, is_encoder_decoder, model_type
from t2t_guard.checkpoints.placeholders import placeholder_ids
from t2t_guard.tasks import (
    CAUSAL_LM,
    MASKED_LM,
    MULTIPLE_CHOICE,
    QUESTION_ANSWERING,
    SEQ2SEQ,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
)

_TASK_OF_ENDING = {
    "ForMaskedLM": MASKED_LM,
    "ForTokenClassification": TOKEN_CLASSIFICATION,
    "ForSequenceClassification": SEQUENCE_CLASSIFICATION,
    "ForQuestionAnswering": QUESTION_ANSWERING,
    "ForQuestionAnsweringSimple": QUESTION_ANSWERING,
    "ForMultipleChoice": MULTIPLE_CHOICE,
}
_GENERATORS = (
    "ForConditionalGeneration",
    "ForSeq2SeqLM",
    "WithLMHeadModel",
    "EncoderDecoderModel",
    "MTModel",
    "ToText",
)


def task_of(config: Config) -> Optional[str]:
    """`causal_lm` only for a model that shifts the labels itself, so that they equal the ids."""
    name = architecture(config)
    task = next((task for ending, task in _TASK_OF_ENDING.items() if name.endswith(ending)), None)
    if task:
        return task
    if is_encoder_decoder(config):
        return SEQ2SEQ if name.endswith(_GENERATORS) else None
    if name.endswith("ForConditionalGeneration"):  # A language model that also reads images or sound.
        return CAUSAL_LM if placeholder_ids(config) else None
    # Half of an encoder-decoder takes labels that are already shifted, as do XLNet and XLM.
    is_half = any(key.endswith("decoder_layers") for key in config)
    is_causal = name.endswith(("ForCausalLM", "LMHeadModel", "GenerationDecoder")) and not name.endswith(
        "WithLMHeadModel"
    )
    return CAUSAL_LM if is_causal and not is_half and model_type(config) != "xlnet" else None
