"""What a model says about its inputs: its tables, its longest sequence, its task and its special ids."""

from typing import Mapping, NamedTuple, Optional, Tuple

from t2t_guard.checkpoints import config as configs
from t2t_guard.checkpoints import placeholders, tables
from t2t_guard.checkpoints.headers.common import Shapes
from t2t_guard.checkpoints.positions import Positions, positions_of, rotary_positions, takes_any_length
from t2t_guard.checkpoints.t2t_run import T2TRun
from t2t_guard.checkpoints.tables import CLASSES, POSITIONS, SOURCE, TARGET, WORDS, Table, Tables
from t2t_guard.checkpoints.tasks import task_of
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.tasks import MULTIPLE_CHOICE
from t2t_guard.vocab import SpecialIds, special_ids_of_model

_LISTED_TABLES, _KEPT_TABLES = 4, 1000


class Model(NamedTuple):
    folder: str  # Where its tokenizer may lie. A live model has none.
    source: str  # The name of the file that the tables were read from, or of a live model's class.
    tables: Tables  # With every other matrix, which `--table` may name.
    positions: Mapping[str, Optional[Positions]] = {SOURCE: None, TARGET: None}  # By side. A longer sequence fails.
    takes_any_length: bool = True  # As tensor2tensor's do: past their table's end, learned positions are zeros.
    labels_index_nothing: bool = False  # A regression model's, or a multiple-choice model's.
    types_index_words: bool = False
    is_encoder_decoder: bool = False
    t2t: Optional[T2TRun] = None
    task: Optional[str] = None  # On disk it is what the weights were last trained for, which may be about to change.
    is_live: bool = False
    soft_positions: Optional[Positions] = None  # A rotary model's stated length. A longer sequence runs.
    special: Optional[SpecialIds] = None  # The configuration's, which may be stale. A tokenizer's outrank them.
    placeholder_ids: Mapping[str, int] = {}  # By what takes their place: "image", "video" or "audio".
    swaps_placeholders: bool = False  # It is known to take them past its table.
    patches_per_token: Optional[int] = None  # An image then takes the product of its `image_grid_thw`, over this.
    tokens_per_image: Optional[int] = None  # Where every image takes as many placeholders.
    blank_rows: Tuple[int, ...] = ()  # From `blank_frozen_rows`, which reads the weights, so `model_of` leaves it out.

    @property
    def named_ids(self) -> Tuple[int, ...]:
        """The model puts other vectors in their place, so they are no error among the inputs even outside the table."""
        return tuple(sorted(set(self.placeholder_ids.values())))

    def with_purpose(self, purpose: str) -> Tables:
        return tuple(table for table in self.tables if table.purpose == purpose)

    def words(self, side: str) -> Tables:
        """A side's own tables, else all: those that it shares, or those of a model with one half, as OPT's decoder."""
        words = self.with_purpose(WORDS)
        return _on_side(words, side) or tuple(sorted(words, key=lambda table: bool(table.side)))

    def beside_words(self, purpose: str, side: str) -> Tables:
        """Those of the words' own side, else the shared ones."""
        words = self.words(side)
        near = tuple(table for table in self.with_purpose(purpose) if any(tables.beside(w, table) for w in words))
        return near and (_on_side(near, words[0].side or side) or _on_side(near, None))

    def named(self, ending: str) -> Table:
        """The table whose name ends so, with or without its `.weight`."""
        exact = [table for table in self.tables if table.name == ending]
        path = ending.replace("/", ".").lower()
        found = exact or [table for table in self.tables if table.name.endswith(ending) or table.path.endswith(path)]
        if len({(table.name, table.rows) for table in found}) == 1:
            return found[0]
        problem = "several tables" if found else "no table"
        listed = describe_tables(tuple(found) or self.likely_tables())
        raise AuditError(printable(f"{self.source} has {problem} whose name ends in {ending!r}. It has {listed}."))

    def likely_tables(self) -> Tables:
        """What to offer for a feature that has no candidates: embeddings, or else the tallest matrices."""
        known = tuple(table for table in self.tables if table.purpose in (WORDS, CLASSES))
        outer = [table for table in self.tables if not table.is_inside_a_layer] or self.tables
        return known + tables.embeddings(outer) or tuple(sorted(outer, key=lambda table: -table.rows))

    def without_other_matrices(self) -> "Model":
        """Small enough to send to every worker of a cluster."""
        likely = self.likely_tables()[:_KEPT_TABLES]
        return self._replace(tables=tuple(dict.fromkeys((*(table for table in self.tables if table.purpose), *likely))))


def tables_from(shapes: Shapes, config: configs.Config) -> Tables:
    """Where no name tells, the configuration's size is taken if some matrix has that many rows, or may be packed."""
    found = tables.matrices(shapes)
    rows, purposes = {table.rows for table in found}, {table.purpose for table in found}
    stated = (table for table in configs.stated_tables(config) if table.purpose in {WORDS, CLASSES} - purposes)
    return found + tuple(table for table in stated if table.rows in rows or config.get("quantization_config"))


def model_from(folder: str, source: str, found: Tables, config: configs.Config, has_weights: bool) -> Model:
    model = Model(folder, source, found, is_encoder_decoder=configs.is_encoder_decoder(config))
    if configs.model_type(config) and not model.is_encoder_decoder:
        model = _as_one_text(model)
    text, task = configs.text_config(config, SOURCE), task_of(config)
    positions = {side: _positions(model, config, side, has_weights) for side in (SOURCE, TARGET)}
    is_score = task == MULTIPLE_CHOICE or config.get("problem_type") == "regression"
    return model._replace(
        positions=positions,
        takes_any_length=takes_any_length(text),
        labels_index_nothing=is_score or any(table.rows == 1 for table in model.with_purpose(CLASSES)),
        types_index_words=configs.model_type(config) in configs.TYPES_INDEX_WORDS,
        task=task,
        soft_positions=None if any(positions.values()) else rotary_positions(text),
        special=special_ids_of_model(config, max((table.rows for table in model.with_purpose(WORDS)), default=0)),
        placeholder_ids=placeholders.placeholder_ids(config),
        swaps_placeholders=configs.model_type(config) in placeholders.SWAP_PLACEHOLDERS,
        patches_per_token=placeholders.patches_per_token(config),
        tokens_per_image=placeholders.tokens_per_image(config),
    )


def describe_tables(listed: Tables) -> str:
    listed = tuple({(table.name, table.rows): table for table in listed}.values())
    more = f" and {len(listed) - _LISTED_TABLES:,} more" if len(listed) > _LISTED_TABLES else ""
    return ", ".join(map(str, listed[:_LISTED_TABLES])) + more


def _as_one_text(model: Model) -> Model:
    """Without an encoder and a decoder, `encoder` in a name does not say which of several word tables is meant."""
    rows = {table.rows for table in model.with_purpose(WORDS)}

    def sideless(table: Table) -> Table:  # An output layer that fits none of them predicts, say, audio codes.
        return table._replace(side=None, purpose=table.purpose if table.rows in rows else WORDS)

    found = tuple(sideless(table) if table.holds_words and len(rows) > 1 else table for table in model.tables)
    return model._replace(tables=found)


def _on_side(found: Tables, side: Optional[str]) -> Tables:
    return tuple(table for table in found if table.side == side)


def _positions(model: Model, config: configs.Config, side: str, has_weights: bool) -> Optional[Positions]:
    candidates = model.beside_words(POSITIONS, side)
    if candidates and not agreed(candidates):
        return None
    return positions_of(agreed(candidates), configs.text_config(config, side), side, has_weights)


def agreed(candidates: Tables) -> Optional[Table]:
    return candidates[0] if len({table.rows for table in candidates}) == 1 else None
