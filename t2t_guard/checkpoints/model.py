"""A model's tables."""

from typing import Dict, NamedTuple, Optional

from t2t_guard import storage
from t2t_guard.checkpoints import config as configs
from t2t_guard.checkpoints import files, tables
from t2t_guard.checkpoints.headers.common import BadCheckpoint, read_json, reading
from t2t_guard.checkpoints.positions import Positions, positions_of, takes_any_length
from t2t_guard.checkpoints.t2t_run import T2TRun, read_run
from t2t_guard.checkpoints.tables import (
    CLASSES,
    POSITIONS,
    SOURCE,
    TARGET,
    WORDS,
    Table,
    Tables,
)
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable

_LISTED_TABLES, _KEPT_TABLES = 4, 1000


class Model(NamedTuple):
    folder: str
    source: str  # The name of the file that the tables were read from.
    tables: Tables  # With every other matrix, which `--table` may name.
    positions: Dict[str, Optional[Positions]]  # By side.
    takes_any_length: bool
    labels_index_nothing: bool = False  # A regression model's, or a multiple-choice model's.
    types_index_words: bool = False
    is_encoder_decoder: bool = False
    t2t: Optional[T2TRun] = None

    def with_purpose(self, purpose: str) -> Tables:
        return _with_purpose(self.tables, purpose)

    def words(self, side: str) -> Tables:
        return _words(self.tables, side)

    def beside_words(self, purpose: str, side: str) -> Tables:
        return _beside_words(self.tables, purpose, side)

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
        return known + tables.embeddings(self.tables) or tuple(sorted(self.tables, key=lambda table: -table.rows))

    def without_other_matrices(self) -> "Model":
        """Small enough to send to every worker of a cluster."""
        likely = self.likely_tables()[:_KEPT_TABLES]
        return self._replace(tables=tuple(dict.fromkeys((*(table for table in self.tables if table.purpose), *likely))))


def read_model(path: str) -> Model:
    """Reads the headers of a checkpoint, and the configuration beside it.

    Raises:
        AuditError: It cannot be read, or holds no table.
    """
    location = files.locate(path)
    config = read_json(location.config) if location.config else {}
    shapes = files.read_shapes(location.weights) if location.weights else {}
    source = storage.basename(location.weights or location.config or path)
    found = tables.tensor2tensor_tables(shapes)
    if found:
        return tensor2tensor_model(location.folder, source, found, read_run(location.folder))
    found = (
        _weights_before_config(tables.matrices(shapes), config) if location.weights else configs.stated_tables(config)
    )
    if not found:
        with reading(path):
            raise BadCheckpoint("it holds no matrix" if location.weights else "it gives no vocab_size")
    classes = _with_purpose(found, CLASSES)
    return Model(
        folder=location.folder,
        source=source,
        tables=found,
        positions={side: _positions(found, config, side, bool(location.weights)) for side in (SOURCE, TARGET)},
        takes_any_length=takes_any_length(configs.text_config(config, SOURCE)),
        labels_index_nothing=configs.has_other_labels(config) or any(table.rows == 1 for table in classes),
        is_encoder_decoder=config.get("is_encoder_decoder") is True,
        types_index_words=configs.model_type(config) in configs.TYPES_INDEX_WORDS,
    )


def tensor2tensor_model(folder: str, source: str, found: Tables, run: T2TRun) -> Model:
    """Even its learned positions set no limit: past the table's end they are zeros."""
    return Model(folder, source, found, {SOURCE: None, TARGET: None}, takes_any_length=True, t2t=run)


def describe_tables(listed: Tables) -> str:
    listed = tuple({(table.name, table.rows): table for table in listed}.values())
    more = f" and {len(listed) - _LISTED_TABLES:,} more" if len(listed) > _LISTED_TABLES else ""
    return ", ".join(map(str, listed[:_LISTED_TABLES])) + more


def _weights_before_config(found: Tables, config: configs.Config) -> Tables:
    """Where no name tells, the configuration's size is taken if some matrix has that many rows."""
    rows, purposes = {table.rows for table in found}, {table.purpose for table in found}
    stated = (table for table in configs.stated_tables(config) if table.purpose in (WORDS, CLASSES))
    return found + tuple(table for table in stated if table.purpose not in purposes and table.rows in rows)


def _with_purpose(found: Tables, purpose: str) -> Tables:
    return tuple(table for table in found if table.purpose == purpose)


def _on_side(found: Tables, side: str) -> Tables:
    """A side's own tables, else the shared ones."""
    return tuple(t for t in found if t.side == side) or tuple(t for t in found if t.side is None)


def _words(found: Tables, side: str) -> Tables:
    """A side's own tables, else all: those that it shares, or those of a model with one half, as OPT's `decoder`."""
    words = _with_purpose(found, WORDS)
    return tuple(table for table in words if table.side == side) or tuple(sorted(words, key=lambda t: bool(t.side)))


def _beside_words(found: Tables, purpose: str, side: str) -> Tables:
    words = _words(found, side)
    near = tuple(table for table in _with_purpose(found, purpose) if any(tables.beside(w, table) for w in words))
    return _on_side(near, words[0].side or side) if near else ()


def _positions(found: Tables, config: configs.Config, side: str, has_weights: bool) -> Optional[Positions]:
    candidates = _beside_words(found, POSITIONS, side)
    if candidates and not agreed(candidates):
        return None
    return positions_of(agreed(candidates), configs.text_config(config, side), side, has_weights)


def agreed(candidates: Tables) -> Optional[Table]:
    return candidates[0] if len({table.rows for table in candidates}) == 1 else None
