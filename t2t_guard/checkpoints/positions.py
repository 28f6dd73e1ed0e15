"""The longest sequence that a model takes. It depends on the architecture as well as on the table's rows."""

from typing import NamedTuple, Optional

from t2t_guard.checkpoints.config import Config, model_type, positive, size
from t2t_guard.checkpoints.headers.common import is_count
from t2t_guard.checkpoints.tables import POSITIONS, SOURCE, Table

# By model_type. tests/checkpoints/test_architectures.py holds each to what the model does.
# Positions count from 0.
FROM_ZERO = frozenset(
    """albert bert bert-generation big_bird bigbird_pegasus blenderbot blenderbot-small codegen convbert ctrl deberta
    deberta-v2 distilbert electra ernie flaubert fnet gpt2 gpt_bigcode gpt_neo gptj layoutlm led marian megatron-bert
    mobilebert mpt openai-gpt pegasus rembert roformer squeezebert whisper xlm""".split()  # noqa: SIM905
)
# Positions count from the pad id plus one.
AFTER_PADDING = frozenset(
    """camembert data2vec-text esm ibert longformer luke mpnet roberta roberta-prelayernorm xlm-roberta
    xlm-roberta-xl""".split()  # noqa: SIM905
)
# The table has two more rows than the configuration says, and the first two are not used.
TWO_SPARE_ROWS = frozenset({"bart", "biogpt", "mbart", "mra", "mvp", "nystromformer", "opt", "plbart", "trocr", "yoso"})
# They have a position table, but it grows or is reused, so it does not limit the length.
UNLIMITED = frozenset({"fsmt", "m2m_100", "nllb-moe", "prophetnet", "tapas", "xglm"})
MAX_UNUSED_ROWS = 2

# Their table is computed, so it has a last row but may not be saved.
_COMPUTED = frozenset({"codegen", "ctrl", "gptj", "marian", "mpt", "pegasus", "roformer"})
_MAY_IGNORE_THEIR_TABLE = frozenset({"deberta", "esm", "tapas"})  # Only the configuration tells.
# These do not look the caller's position_ids up in the table, or take none.
_IGNORES_POSITION_IDS = frozenset(
    """bart bigbird_pegasus blenderbot blenderbot-small led marian mbart mpt mvp pegasus plbart roformer
    trocr""".split()  # noqa: SIM905
)
_SHIFTS_POSITION_IDS = frozenset({"biogpt", "opt"})
_NAMES_OF_SHIFTED_TABLES = ("embed_positions", "position_embeddings")


class Positions(NamedTuple):
    name: str
    max_length: int
    ids: Optional[Table]  # What bounds a feature of position ids.
    is_exact: bool = True  # Otherwise the true limit may be up to MAX_UNUSED_ROWS lower.
    is_soft: bool = False  # A longer sequence runs, but the model was not trained for it.


def positions_of(table: Optional[Table], config: Config, side: str, has_weights: bool) -> Optional[Positions]:
    """From the weights' position table, or else from the configuration of a known architecture."""
    kind = model_type(config) or _kind_by_name(table, config)
    if kind in UNLIMITED or _uses_no_table(config) or (kind in _MAY_IGNORE_THEIR_TABLE and not model_type(config)):
        return None
    spare = 2 if kind in TWO_SPARE_ROWS else 0
    if table is None and kind in (_COMPUTED if has_weights else FROM_ZERO | AFTER_PADDING | TWO_SPARE_ROWS):
        table = _stated_table(config, side, spare)
    if table is None:
        return None
    unused = spare
    if kind in AFTER_PADDING:
        pad = 1 if kind == "mpnet" else config.get("pad_token_id", 1)
        unused = pad + 1 if is_count(pad) else 0
    is_exact = bool(unused) or kind in FROM_ZERO or not table.path.endswith(_NAMES_OF_SHIFTED_TABLES)
    if table.rows <= unused:
        return None
    ids = table._replace(rows=table.rows - spare) if kind in _SHIFTS_POSITION_IDS else table
    ignores_ids = kind in _IGNORES_POSITION_IDS or _is_relative_key(config)
    return Positions(table.name, table.rows - unused, None if ignores_ids else ids, is_exact)


def rotary_positions(config: Config) -> Optional[Positions]:
    """Scaling stretches the length that the model was first trained for. Not every configuration states the result."""
    key = positive(config, "max_position_embeddings")
    if key is None or not any(name.startswith(("rope_", "rotary_")) for name in config):
        return None
    scaling = config.get("rope_scaling") or config.get("rope_parameters")
    stretched = 0
    if isinstance(scaling, dict) and type(scaling.get("factor")) in (int, float) and 1 < scaling["factor"] < 2**20:
        stretched = int(scaling["factor"] * size(scaling, "original_max_position_embeddings", config[key]))
    return Positions(key, max(config[key], stretched), None, is_soft=True)


def takes_any_length(config: Config) -> bool:
    """Whether the configuration shows that the model has no hard limit."""
    by_key = any(key.startswith(("rope_", "rotary_", "relative_attention")) for key in config)
    return by_key or model_type(config) in UNLIMITED or _uses_no_table(config)


def _kind_by_name(table: Optional[Table], config: Config) -> str:
    """For weights without a model_type. The original BERT's configuration has none."""
    if table is None:
        return "bert" if positive(config, "type_vocab_size") else ""
    return next((part for part in table.path.split(".") if part in FROM_ZERO | _MAY_IGNORE_THEIR_TABLE), "")


def _uses_no_table(config: Config) -> bool:
    return (
        (config.get("position_embedding_type") not in (None, "absolute") and not _is_relative_key(config))
        or config.get("position_biased_input") is False
        or config.get("use_learned_position_embeddings") is False
    )


def _is_relative_key(config: Config) -> bool:
    """BERT then looks distances up in a table that fits the same length, and may ignore position_ids."""
    return config.get("position_embedding_type") in ("relative_key", "relative_key_query")


def _stated_table(config: Config, side: str, spare: int) -> Optional[Table]:
    own = f"max_{'encoder' if side == SOURCE else 'decoder'}_position_embeddings"
    key = positive(config, own, "max_target_positions", "n_positions", "max_position_embeddings", "max_seq_len")
    return Table(key, config[key] + spare, POSITIONS) if key else None
