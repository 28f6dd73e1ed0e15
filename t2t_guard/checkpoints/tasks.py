"""What a transformers model is trained to do, going by the name of its class."""

import re
from typing import Optional

from t2t_guard import tasks
from t2t_guard.checkpoints.config import Config, architecture, is_encoder_decoder, model_type
from t2t_guard.checkpoints.placeholders import placeholder_ids

_TASK_OF_ENDING = {
    "ForMaskedLM": tasks.MASKED_LM,
    "ForTokenClassification": tasks.TOKEN_CLASSIFICATION,
    "ForSequenceClassification": tasks.SEQUENCE_CLASSIFICATION,
    "ForQuestionAnswering": tasks.QUESTION_ANSWERING,
    "ForQuestionAnsweringSimple": tasks.QUESTION_ANSWERING,
    "ForMultipleChoice": tasks.MULTIPLE_CHOICE,
}
_GENERATOR = re.compile(r"(ForConditionalGeneration|ForSeq2SeqLM|WithLMHeadModel|EncoderDecoderModel|MTModel|ToText)$")
_CAUSAL = re.compile(r"(ForCausalLM|(?<!With)LMHeadModel|GenerationDecoder)$")


def task_of(config: Config) -> Optional[str]:
    """`causal_lm` only for a model that shifts the labels itself, so that they equal the ids."""
    name = architecture(config)
    task = next((task for ending, task in _TASK_OF_ENDING.items() if name.endswith(ending)), None)
    if task:
        return task
    if is_encoder_decoder(config):
        return tasks.SEQ2SEQ if _GENERATOR.search(name) else None
    if name.endswith("ForConditionalGeneration"):  # A language model that also reads images or sound.
        return tasks.CAUSAL_LM if placeholder_ids(config) else None
    # Half of an encoder-decoder takes labels that are already shifted, as do XLNet and XLM.
    is_half = any(key.endswith("decoder_layers") for key in config)
    return tasks.CAUSAL_LM if _CAUSAL.search(name) and not is_half and model_type(config) != "xlnet" else None
