"""What a transformers or BERT configuration says about a model's tables."""

from typing import Any, Dict, List, Optional

from t2t_guard.checkpoints.headers.common import is_count
from t2t_guard.checkpoints.tables import CLASSES, NOT_TEXT, OUTPUT_WORDS, SOURCE, TARGET, TYPES, WORDS, Table, Tables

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


def size(config: Config, key: str, default: int = 0) -> int:
    return config[key] if positive(config, key) else default


def part_of(config: Config, key: str) -> Config:
    return config[key] if isinstance(config.get(key), dict) else {}


def stated_tables(config: Config) -> Tables:
    tables: List[Table] = []
    others = _other_word_tables(config)
    for side in (SOURCE, TARGET):
        part = text_config(config, side)
        keys = ["src_vocab_size" if side == SOURCE else "tgt_vocab_size", "vocab_size"]
        if side == TARGET and part.get("share_encoder_decoder_embeddings") is False:
            keys.insert(0, "decoder_vocab_size")
        key = positive(part, *keys)
        if key:
            rows = part[key] + size(part, "additional_vocab_size")
            tables.append(Table(key, rows + _EXTRA_ROWS.get(model_type(part), 0), WORDS, side))
            tables += [Table(key, rows, OUTPUT_WORDS)] if side == TARGET and not others else []
        if positive(part, "type_vocab_size"):
            tables.append(Table("type_vocab_size", part["type_vocab_size"], TYPES, side))
    if architecture(config).endswith(_CLASSIFIERS):
        listed, count = len(part_of(config, "id2label")), size(config, "num_labels", _DEFAULT_CLASSES)
        tables.append(Table("id2label" if listed else "num_labels", listed or count, CLASSES))
    return (*tables, *others)


def _other_word_tables(config: Config) -> List[Table]:
    """Where no part is marked as the text's, `vocab_size` may count something else, such as audio codes."""
    if text_config(config, SOURCE) is not config or is_encoder_decoder(config):
        return []
    parts = ((key, part) for key, part in config.items() if isinstance(part, dict) and positive(part, "vocab_size"))
    sizes = {f"{key}.vocab_size": part["vocab_size"] for key, part in parts if not NOT_TEXT.search(key)}
    if positive(config, "text_vocab_size"):
        sizes["text_vocab_size"] = config["text_vocab_size"]
    return [Table(key, rows, WORDS, side) for key, rows in sizes.items() for side in (SOURCE, TARGET)]


def architecture(config: Config) -> str:
    """The name of the model's class."""
    names = config.get("architectures")
    return names[0] if isinstance(names, list) and names and isinstance(names[0], str) else ""


def is_encoder_decoder(config: Config) -> bool:
    return any(part.get("is_encoder_decoder") is True for part in (config, part_of(config, "text_config")))
