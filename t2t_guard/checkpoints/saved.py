"""A model on disk or at a URL, read from its headers."""

import os
from typing import Optional, Tuple

from t2t_guard import storage
from t2t_guard.checkpoints import adapters, files
from t2t_guard.checkpoints.config import Config, stated_tables
from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shapes, read_json, reading
from t2t_guard.checkpoints.model import Model, model_from, tables_from
from t2t_guard.checkpoints.t2t_run import read_run
from t2t_guard.checkpoints.tables import WORDS, Table, Tables, matrices, tensor2tensor_tables
from t2t_guard.storage import hub
from t2t_guard.vocab import tokenizer_in

_NO_SIZE = "it gives no vocab_size, and no tokenizer lies beside it"


def read_model(path: str) -> Model:
    """Reads the headers of a checkpoint, and the configuration beside it.

    Raises:
        AuditError: It cannot be read, or holds no table.
    """
    location = files.locate(path)
    config, shapes = _read(location)
    source = storage.basename(location.weights or location.config or path)
    found = tensor2tensor_tables(shapes)
    if found:
        return Model(location.folder, source, found, t2t=read_run(location.folder))
    with reading(path):
        if location.adapter:
            return _with_base(location.folder, source, read_json(location.adapter), shapes)
        found = tables_from(shapes, config) if location.weights else _stated(config, location.folder)
        if not found:
            raise BadCheckpoint("it holds no matrix that could be a table" if location.weights else _NO_SIZE)
    return model_from(location.folder, source, found, config, bool(location.weights))


def _read(location: files.Location) -> Tuple[Config, Shapes]:
    config = read_json(location.config) if location.config else {}
    return config, files.read_shapes(location.weights) if location.weights else {}


def _stated(config: Config, folder: str) -> Tables:
    """transformers leaves a size out of the file where it is the default of the model's class."""
    found = stated_tables(config)
    tokenizer = None if any(table.purpose == WORDS for table in found) else tokenizer_in(folder)
    return (Table(f"the size of {tokenizer.source}", tokenizer.size, WORDS), *found) if tokenizer else found


def _with_base(folder: str, source: str, adapter: Config, shapes: Shapes) -> Model:
    name = str(adapter.get("base_model_name_or_path") or "")
    base_path = _base_path(name, folder)
    base = files.locate(base_path) if base_path else files.Location(folder, None, None)
    config, base_shapes = _read(base)
    config, shapes = adapters.config_over_base(adapter, config), adapters.over_base(shapes, base_shapes)
    if base.weights:
        found = tables_from(shapes, config)
    else:
        own = tuple(table for table in matrices(shapes) if table.purpose)
        purposes = {table.purpose for table in own}
        stated = _stated(config, base.folder) if base.config else ()
        found = own + tuple(table for table in stated if table.purpose not in purposes)
    if not found or not (base_path or any(table.purpose == WORDS for table in found)):
        named = f", {name:.200}, is neither a folder here nor in the Hugging Face cache" if name else " is not named"
        fix = "pass the base model, as a folder or as hf://OWNER/MODEL"
        raise BadCheckpoint(f"it is a PEFT adapter, and its base model{named}; {fix}")
    if base_path:
        source = f"{storage.basename(base.weights or base.config or base_path)} with {source}"
    has_tokenizer = files.exists(storage.join(folder, "tokenizer_config.json"))
    return model_from(folder if has_tokenizer else base.folder, source, found, config, bool(base.weights))


def _base_path(name: str, folder: str) -> Optional[str]:
    """A checkpoint must not send us to another host, so only an adapter on the hub has its base fetched."""
    if hub.is_hub_url(folder) and hub.is_name(name):
        return hub.SCHEME + name
    is_here = not storage.is_url(folder) and not storage.is_url(name) and os.path.isdir(name)
    return name if is_here else hub.cached(name)
