"""From the path that a user gives to the weights files, and from those to the tensors' shapes."""

import codecs
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, List, NamedTuple, Optional

from t2t_guard import storage
from t2t_guard.checkpoints import adapters
from t2t_guard.checkpoints.headers import keras, pytorch, safetensors, tensorflow
from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shapes, opened_zip, read_json, reading
from t2t_guard.checkpoints.headers.tensorflow import INDEX_SUFFIX
from t2t_guard.storage import git_lfs, hub

CONFIG_NAMES = ("config.json", "bert_config.json", "albert_config.json")
_TF_STATE = "checkpoint"
_KERAS_SHARD_LIST = ".weights.json"
_SHARD_LISTS = (".index.json", _KERAS_SHARD_LIST)
_ADAPTER_NAMES = ("adapter_model.safetensors", "adapter_model.bin")
# In the order in which a folder is searched.
_USUAL_NAMES = (
    *("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"),
    *(keras.WEIGHTS, f"model{_KERAS_SHARD_LIST}"),
)
_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".keras", ".h5", INDEX_SUFFIX)
_TRAINER_STATE = re.compile(r"(optimizer|scheduler|scaler|rng_state|training_args)\b|rng_state_")
_TF_COMPANION = re.compile(r"\.(meta|data-\d{5}-of-\d{5})$")
_PARALLEL_RANK = re.compile(r"(?<=consolidated\.)\d\d(?=\.pth$)|(?<=mp_rank_)\d\d")
_REMOTE_THREADS = 8


class Location(NamedTuple):
    folder: str
    weights: Optional[str]  # None for a configuration alone.
    config: Optional[str]
    adapter: Optional[str] = None  # PEFT's configuration.


def locate(path: str) -> Location:
    with reading(path):
        path = hub.resolve(path)
        if _is_folder(path):
            return _in_folder(path)
        folder, name = storage.dirname(path), storage.basename(path)
        if name in (_TF_STATE, adapters.CONFIG_NAME):
            return _in_folder(folder)
        if name in _ADAPTER_NAMES and exists(storage.join(folder, adapters.CONFIG_NAME)):
            return Location(folder, path, None, storage.join(folder, adapters.CONFIG_NAME))
        if name.endswith(".json") and not name.endswith(_SHARD_LISTS):
            return Location(folder, None, path)
        index = storage.join(folder, _TF_COMPANION.sub("", name) + INDEX_SUFFIX)
        weights = index if exists(index) else path
        configs = (storage.join(folder, name) for name in CONFIG_NAMES)
        return Location(folder, weights, next(filter(exists, configs), None))


def looks_like_checkpoint(path: str) -> bool:
    """By names alone."""
    with reading(path):
        path = hub.resolve(path)
        if _is_folder(path):
            names = [entry.name for entry in storage.list_folder(path)]
            return any(name == "saved_model.pb" or _is_model_file(name) for name in names)
        name = storage.basename(path)
        is_weights = name.endswith((".bin", *_SHARD_LISTS)) or _TF_COMPANION.search(name)
        return bool(is_weights or _is_model_file(name) or exists(path + INDEX_SUFFIX))


def read_shapes(weights: str) -> Shapes:
    if not weights.endswith(_SHARD_LISTS):
        return keras.with_names(_read_file(weights))
    with reading(weights):
        shards = _listed_shards(weights)
    with ThreadPoolExecutor(_REMOTE_THREADS if storage.is_url(weights) else 1) as threads:
        found = {name: shape for shapes in threads.map(_read_file, shards) for name, shape in shapes.items()}
    return keras.with_names(found)


def exists(path: str) -> bool:
    """For optional files. Some stores refuse to say that a key is absent."""
    try:
        return storage.is_file(path)
    except PermissionError:
        return False


def _is_folder(path: str) -> bool:
    try:
        return storage.look_up(path).kind is storage.Kind.FOLDER
    except (FileNotFoundError, PermissionError):  # It may be a TensorFlow prefix.
        return False


def _is_model_file(name: str) -> bool:
    return name in (*_USUAL_NAMES, *CONFIG_NAMES, _TF_STATE, adapters.CONFIG_NAME) or name.endswith(_SUFFIXES)


def _in_folder(folder: str) -> Location:
    entries = storage.list_folder(folder)
    names = [entry.name for entry in entries if entry.kind is not storage.Kind.FOLDER]
    config = next((storage.join(folder, name) for name in CONFIG_NAMES if name in names), None)
    name = next((name for name in _USUAL_NAMES if name in names), None)
    if name is None and adapters.CONFIG_NAME in names:
        weights = next((storage.join(folder, name) for name in _ADAPTER_NAMES if name in names), None)
        return Location(folder, weights, None, storage.join(folder, adapters.CONFIG_NAME))
    if name is None and _TF_STATE in names:
        name = _newest_tensorflow_checkpoint(folder, names)
    if name is None and "saved_model.pb" in names:
        return Location(folder, storage.join(storage.join(folder, "variables"), "variables.index"), config)
    others = [name for name in names if name.endswith(_SUFFIXES) and not _TRAINER_STATE.match(name)]
    others = [name for name in names if name.endswith(_KERAS_SHARD_LIST)] or others
    if name is None and len(others) > 1:
        raise BadCheckpoint(f"it holds several; name one of {', '.join(others[:5])}")
    name = name or next(iter(others), None)
    if name is None and config is None:
        inner = [entry.name for entry in entries if re.fullmatch(r"checkpoint-\d+", entry.name)]
        hint = f"; name a folder inside, such as {max(inner, key=lambda name: (len(name), name))}" if inner else ""
        raise BadCheckpoint(f"it holds no weights and no config.json{hint}")
    return Location(folder, name and storage.join(folder, name), config)


def _newest_tensorflow_checkpoint(folder: str, names: List[str]) -> str:
    """By its base name, because the absolute path in the state file goes stale when the folder moves."""
    state = storage.read_head(storage.join(folder, _TF_STATE), 2**16)
    found = re.search(rb'^(?:\xef\xbb\xbf)?\s*model_checkpoint_path: *"(.*)"', state, re.MULTILINE)
    try:
        prefix = codecs.escape_decode(found[1] if found else b"")[0].decode("utf-8", "surrogateescape")  # type: ignore[attr-defined]
    except ValueError:
        prefix = ""
    if not prefix:
        raise BadCheckpoint(f"its file named {_TF_STATE} gives no model_checkpoint_path")
    name = re.split(r"[/\\]", prefix)[-1]
    for candidate in (name + INDEX_SUFFIX, name):
        if candidate in names:
            return candidate
    raise BadCheckpoint(f"its file named {_TF_STATE} points to {name:.200}, which is not there")


def _listed_shards(path: str) -> List[str]:
    weight_map = read_json(path).get("weight_map")
    entries: Any = weight_map.values() if isinstance(weight_map, dict) else [None]
    listed = [name for entry in entries for name in (entry if isinstance(entry, list) else [entry])]  # Keras's lists.
    if not all(isinstance(name, str) for name in listed):
        raise BadCheckpoint("it has no weight_map from tensors to files")
    names = sorted(set(listed))
    for name in names:
        if not re.fullmatch(r"\w[\w.+ -]*", name):  # A checkpoint must not send us to another folder or host.
            raise BadCheckpoint(f"its weight_map names {name!r:.80}, which is not a file beside it")
    return [storage.join(storage.dirname(path), name) for name in names]


def _read_file(path: str) -> Shapes:
    """The content picks the reader, since `.bin`, `.ckpt` and `.pt` each name several formats."""
    with reading(path), storage.open_file(path) as stream:
        _refuse_part_of_a_split_model(path)
        head = stream.read(64)
        stream.seek(0)
        if safetensors.starts_one(head):
            return safetensors.read_shapes(stream)
        if pytorch.starts_old_format(head):
            return pytorch.read_old_format(stream)
        if head.startswith(keras.HDF5_MAGIC):
            return keras.read_hdf5(stream)
        if head.startswith(b"PK\3\4"):
            with opened_zip(stream) as archive:
                member = pytorch.pickle_in(archive)
                if member:
                    return pytorch.read_zip(archive, member)
                if keras.WEIGHTS in archive.namelist():
                    return keras.read_zip(archive, stream)
        if git_lfs.is_pointer(head):
            raise BadCheckpoint(git_lfs.CAUSE)
        if (path.endswith(INDEX_SUFFIX) and head.startswith(b"\0\0")) or tensorflow.ends_one(stream):
            return tensorflow.read_shapes(stream, path)
        raise BadCheckpoint(
            "it is not a TensorFlow, safetensors, PyTorch or Keras checkpoint" if head else "it is empty"
        )


def _refuse_part_of_a_split_model(path: str) -> None:
    """Under tensor parallelism each rank's file may hold only some of a table's rows."""
    other = _PARALLEL_RANK.sub(lambda rank: "01" if rank[0] == "00" else "00", path)
    if other != path and exists(other):
        raise BadCheckpoint("it is one rank of a model whose tables are split over several files; pass --vocab_size")
