"""What a dataset says of itself: TFDS in its JSON files, and Hugging Face in a schema or dataset_info.json."""

import json
from contextlib import suppress
from typing import Any, Dict, Iterator, Optional, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES
from t2t_guard.auditor.formats.listing import Listing

INFO = "dataset_info.json"
_TFDS_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_UNEXPECTED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
StatedBytes = Tuple[str, Tuple[int, ...]]  # A type, and a shape with -1 for any size.


def json_at(path: str) -> Any:
    """None if it cannot be read as JSON."""
    try:
        return json.loads(storage.read_bytes(path, MAX_METADATA_BYTES))
    except (OSError, RecursionError, ValueError):
        return None


def json_beside(listing: Listing, name: str) -> Optional[Any]:
    return json_at(listing.path_of(name)) if name in listing.entries else None


def columns_of_datasets(path: str) -> Optional[Set[str]]:
    """Those that a dataset_info.json describes, if it does."""
    info = json_at(path)
    features = info.get("features") if isinstance(info, dict) else None
    return set(features) if isinstance(features, dict) else None


def classes_of_datasets(info: Any) -> Dict[str, int]:
    """The size of each ClassLabel, from the content of dataset_info.json."""
    try:
        leaves = (leaf for name, feature in info["features"].items() for leaf in _hugging_face_leaves(name, feature))
        return {name: len(leaf["names"]) for name, leaf in leaves if leaf["_type"] == "ClassLabel" and leaf["names"]}
    except _UNEXPECTED:
        return {}


def classes_in_schema(metadata: Any) -> Dict[str, int]:
    """Likewise, from the metadata of an Arrow schema."""
    try:
        return classes_of_datasets(json.loads(metadata[b"huggingface"])["info"])
    except _UNEXPECTED:
        return {}


def _hugging_face_leaves(name: str, feature: Any) -> Iterator[Tuple[str, Any]]:
    if isinstance(feature, list):
        yield from _hugging_face_leaves(name, feature[0])
    elif not isinstance(feature.get("_type"), str):
        for key, inner in feature.items():
            yield from _hugging_face_leaves(f"{name}.{key}", inner)
    elif "feature" in feature:
        yield from _hugging_face_leaves(name, feature["feature"])
    else:
        yield name, feature


def listed_shards(folder: str) -> Dict[str, int]:
    """The records of each shard that TFDS lists, by name. Empty if dataset_info.json is another program's."""
    info, shards = json_at(storage.join(folder, INFO)) or {}, {}
    with suppress(*_UNEXPECTED):
        for split in info["splits"]:
            if split.get("filepathTemplate", _TFDS_TEMPLATE) == _TFDS_TEMPLATE:
                stem = f"{info['name']}-{split['name']}.{info.get('fileFormat', 'tfrecord')}"
                counts = split["shardLengths"]
                shards.update({f"{stem}-{n:05d}-of-{len(counts):05d}": int(count) for n, count in enumerate(counts)})
    return shards


def of_tfds(features: Any) -> Tuple[Dict[str, int], Dict[str, StatedBytes]]:
    """The size of each ClassLabel, and the tensors that are stored as bytes, from the content of features.json."""
    classes, tensors = {}, {}
    try:
        for name, leaf in _tfds_leaves("", features):
            count = int(leaf.get("numClasses") or leaf.get("num_classes") or 0)
            if count > 0:
                classes[name] = count
            if leaf.get("encoding") == "bytes":
                sizes = leaf["shape"] if isinstance(leaf["shape"], list) else leaf["shape"].get("dimensions", ())
                shape = tuple(-1 if size is None else int(size) for size in sizes)
                tensors[f"{name}/value" if shape.count(-1) > 1 else name] = str(leaf["dtype"]), shape
    except _UNEXPECTED:
        return {}, {}
    return classes, tensors


def _tfds_leaves(name: str, feature: Any) -> Iterator[Tuple[str, Any]]:
    """Older releases put in `content` what newer ones put under the feature's kind."""
    body = next((value for value in feature.values() if isinstance(value, dict)), {})
    is_bare_dictionary = str(feature.get("type")).endswith(".FeaturesDict") and "proto_cls" not in feature
    if is_bare_dictionary or "features" in body:
        for key, inner in (body if is_bare_dictionary else body["features"]).items():
            yield from _tfds_leaves(f"{name}/{key}" if name else key, inner)
    elif "feature" in body:
        yield from _tfds_leaves(name, body["feature"])
    else:
        yield name, body
