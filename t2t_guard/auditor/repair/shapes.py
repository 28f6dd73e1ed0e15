"""TensorFlow Datasets reads a flat list into the shape that its features.json declares."""

import json
from typing import Any, Iterator

from t2t_guard import storage
from t2t_guard.auditor.formats.stated import json_at
from t2t_guard.auditor.plan.discovery import Dataset

_FEATURES = "features.json"


def has_declared_shape(dataset: Dataset, name: str) -> bool:
    """Other than one list of any length."""
    if _FEATURES not in dataset.folder.other_names:
        return False
    described = json_at(storage.join(dataset.folder.path, _FEATURES))
    try:
        sizes = [-1 if size is None else int(size) for size in _sizes(described, name.split("/"))]
    except (RecursionError, TypeError, ValueError):
        return True
    return described is None or sizes not in ([], [-1])


def _sizes(node: Any, path: Any) -> Iterator[Any]:
    """Those of the sequences around the feature, and of its own tensor."""
    if not isinstance(node, dict):
        return
    if "length" in node and not isinstance(node["length"], dict):
        yield node["length"]
    if path and path[0] in node:
        yield from _sizes(node[path[0]], path[1:])
        return
    for key, inner in node.items():
        if key in ("dimensions", "shape") and isinstance(inner, list):
            yield from () if path else inner
        elif not path or path[0] in json.dumps(inner):
            yield from _sizes(inner, path)
