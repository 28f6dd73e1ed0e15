"""What a transformers or BERT configuration says about a model's tables."""

from typing import Any, Dict, List, Optional

from t2t_guard.checkpoints.headers.common import is_count
from t2t_guard.checkpoints.tables import CLASSES, OUTPUT_WORDS, SOURCE, TARGET, TYPES, WORDS, Table, Tables

Config = Dict[str, Any]

# These have no table of token types, and look token_type_ids up in the word table.
TYPES_INDEX_WORDS = ("codegen", "ctrl", "flaubert", "gpt2", "gpt_bigcode", "gpt_neo", "gptj", "openai-gpt", "xlm")
_CLASSIFIERS = ("ForSequenceClassification", "ForTokenClassification")
_DEFAULT_CLASSES = 2  # transformers leaves the labels out of the file when there are two.
# These models' input tables have more rows than vocab_size says.
_EXTRA_ROWS = {"mllama_text_model": 8, "moshi": 1}


def text_config(config: Config, side: str) -> Config:
    """The part that describes one side's text."""
    for key in ("text_config", "encoder" if side == SOURCE else "decoder", "decoder"):
        part = config.get(key)
        if isinstance(part, dict) and (key == "text_config" or positive(part, "vocab_size")):
            return part
    return config


def model_type(config: Config) -> str:
    name = config.get("model_type")
    return name if isinstance(name, str) else ""


def positive(config: Config, *keys: str) -> Optional[str]:
    """The first of `keys` that holds a size."""
    return next((key for key in keys if is_count(config.get(key)) and config[key] > 0), None)


def stated_tables(config: Config) -> Tables:
    tables: List[Table] = []
    for side in (SOURCE, TARGET):
        part = text_config(config, side)
        keys = ["src_vocab_size" if side == SOURCE else "tgt_vocab_size", "vocab_size"]
        if side == TARGET and part.get("share_encoder_decoder_embeddings") is False:
            keys.insert(0, "decoder_vocab_size")
        key = positive(part, *keys)
        if key:
            tables.append(Table(key, part[key] + _EXTRA_ROWS.get(model_type(part), 0), WORDS, side))
            tables += [Table(key, part[key], OUTPUT_WORDS)] if side == TARGET else []
        if positive(part, "type_vocab_size"):
            tables.append(Table("type_vocab_size", part["type_vocab_size"], TYPES, side))
    if _is_one_of(config, *_CLASSIFIERS):
        labels = config.get("id2label")
        if isinstance(labels, dict) and labels:
            tables.append(Table("id2label", len(labels), CLASSES))
        else:
            count = config["num_labels"] if positive(config, "num_labels") else _DEFAULT_CLASSES
            tables.append(Table("num_labels", count, CLASSES))
    return tuple(tables)


def has_other_labels(config: Config) -> bool:
    """Whether the labels index no table: they are scores, or choices among several inputs."""
    return config.get("problem_type") == "regression" or _is_one_of(config, "ForMultipleChoice")


def _is_one_of(config: Config, *endings: str) -> bool:
    names = config.get("architectures")
    return isinstance(names, list) and any(isinstance(name, str) and name.endswith(endings) for name in names)
