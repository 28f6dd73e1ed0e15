"""What `torch.save` writes: a zip around a pickle, or before PyTorch 1.6, five pickles and then the weights."""

import io
import zipfile
from typing import Any, BinaryIO, Iterator, List, Optional, Set, Tuple

from t2t_guard.checkpoints.headers import pickles
from t2t_guard.checkpoints.headers.common import BadCheckpoint, Shapes, as_shape, is_count, require_size, size_of
from t2t_guard.checkpoints.headers.pickles import Node

_OLD_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_TENSOR_MAKERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_qtensor")
_MODULE_DICTS = ("_modules", "_parameters", "_buffers")  # Of a model that was saved whole.
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_MAX_NAME_LENGTH = 500


def starts_old_format(head: bytes) -> bool:
    return head.startswith(b"\x80") and _OLD_MAGIC in head


def pickle_in(archive: zipfile.ZipFile) -> Optional[str]:
    return next((name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"), None)


def read_zip(archive: zipfile.ZipFile, member: str) -> Shapes:
    with archive.open(member) as stream:
        return _shapes(list(_tensors(pickles.describe(io.BufferedReader(stream)))))  # type: ignore[type-var]


def read_old_format(stream: BinaryIO) -> Shapes:
    _magic, _version, _system, content, _keys = (pickles.describe(stream) for _ in range(5))
    tensors = list(_tensors(content))
    storages = dict(filter(None, (_storage_bytes(arguments[0]) for _, arguments in tensors)))
    require_size(size_of(stream), stream.tell() + sum(storages.values()))
    return _shapes(tensors)


def _shapes(tensors: List[Tuple[str, tuple]]) -> Shapes:
    return {name: as_shape(arguments[2], name) for name, arguments in tensors}


def _tensors(content: Any) -> Iterator[Tuple[str, tuple]]:
    """Each tensor's dotted path through the containers, and the arguments that would rebuild it."""
    pending: List[Tuple[str, Any]] = [("", content)]
    seen: Set[int] = set()  # A container may hold itself.
    while pending:
        path, value = pending.pop()
        arguments = _tensor_arguments(value)
        if arguments:
            yield path, arguments
        elif isinstance(value, (Node, tuple)) and id(value) not in seen:
            seen.add(id(value))
            children = list(enumerate(value)) if isinstance(value, tuple) else [*value.items, ("", value.state)]
            pending += [(_join(path, key), child) for key, child in children[::-1] if isinstance(child, (Node, tuple))]


def _tensor_arguments(value: Any) -> Optional[tuple]:
    """(storage, offset, shape, ...), from inside a Parameter or a subclass of Tensor too."""
    if isinstance(value, Node) and value.maker.startswith("_rebuild_parameter") and value.arguments:
        value = value.arguments[0]
    if isinstance(value, Node) and value.maker.startswith("_rebuild_from_type") and len(value.arguments) > 2:
        value = Node(getattr(value.arguments[0], "maker", ""), value.arguments[2])
    is_tensor = isinstance(value, Node) and value.maker in _TENSOR_MAKERS and len(value.arguments) > 2
    return value.arguments if is_tensor else None


def _join(path: str, key: Any) -> str:
    part = str(key) if (isinstance(key, str) and key not in _MODULE_DICTS) or is_count(key) else ""
    if len(path) + len(part) > _MAX_NAME_LENGTH:
        raise BadCheckpoint("its pickle is nested too deeply, or has too long a key, to be a list of tensors")
    return f"{path}.{part}" if path and part else path or part


def _storage_bytes(storage: Any) -> Optional[Tuple[str, int]]:
    """From ("storage", its class, its key, its device, its length). An int64 length precedes each in the file."""
    fields: tuple = getattr(storage, "arguments", ())
    if len(fields) < 5 or not isinstance(fields[2], str) or not is_count(fields[4]):
        return None
    return fields[2], 8 + fields[4] * _ITEM_BYTES.get(getattr(fields[1], "maker", "")[: -len("Storage")], 1)
