"""A model in memory, described as its saved folder would be. No framework is imported, and no tensor moves."""

import re
from typing import Any, Dict, Iterator, List, Optional, Set, Tuple

from t2t_guard.checkpoints import adapters
from t2t_guard.checkpoints.config import Config
from t2t_guard.checkpoints.headers.common import Shape, Shapes
from t2t_guard.checkpoints.headers.keras import layer_path
from t2t_guard.checkpoints.model import Model, agreed, model_from, tables_from
from t2t_guard.checkpoints.tables import SOURCE
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable

# Where torch.compile, DDP, FSDP, DeepSpeed and activation checkpointing keep the module that they wrap.
_WRAPPED = ("_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_BLANK_SHARE = 1e-4  # Of a usual row's largest weight.


def model_of(live: Any) -> Model:
    """Takes a PyTorch module, also inside PEFT, torch.compile or DDP, or a Keras model.

    Raises:
        AuditError: It is neither, or holds no table.
    """
    if _is_keras(live):
        shapes, config = dict(_keras_shapes(live, "", set())), {}
    elif hasattr(live, "named_modules"):
        live = _unwrapped(live)
        shapes, config = _torch_shapes(live), _config(live)
    else:
        raise AuditError(printable(f"the model is a {type(live).__name__}, not a PyTorch module or a Keras model"))
    source = type(live).__name__
    found = tables_from(shapes, config)
    if not found:
        raise AuditError(printable(f"the model {source} holds no matrix; if it is not built yet, build it first"))
    return model_from("", source, found, config, has_weights=True)._replace(is_live=True)


def blank_frozen_rows(live: Any) -> Tuple[int, ...]:
    """The ids whose rows in a transformers model's word table are about zero, and that training cannot change.

    Padding and placeholders are left out, since their rows go unused. So are models of no known task: a frozen
    table of pretrained word vectors rightly has zeros for the words that it lacks. Empty if the weights are not
    at hand: on the meta device, sharded or quantized.
    """
    model = model_of(live)
    table = agreed(model.words(SOURCE))
    if table is None or model.task is None:
        return ()
    layers = [module for name, module in _named_modules(_unwrapped(live)) if f"{name}.weight" == table.name]
    weight = getattr(layers[-1], "weight", None) if layers else None
    if weight is None or not _is_at_hand(weight, table.rows):
        return ()
    trained = adapters.trained_rows(layers[0])  # The outermost, with any adapter inside it.
    if trained is None:
        return ()
    weight = weight.detach()
    peaks = weight.amax(1).maximum(-weight.amin(1)).float()  # `abs` would copy the table.
    blank = (peaks <= _BLANK_SHARE * peaks.median()).nonzero().flatten().tolist()
    unused = {getattr(layers[-1], "padding_idx", None), model.special and model.special.pad, *model.named_ids}
    return tuple(sorted(set(blank) - trained - unused))


def _is_at_hand(weight: Any, rows: int) -> bool:
    is_whole = len(weight.shape) == 2 and weight.shape[0] == rows and not hasattr(weight, "to_local")
    return is_whole and not weight.is_meta and weight.is_floating_point() and weight.element_size() > 1


def _unwrapped(module: Any) -> Any:
    while True:
        children = dict(module.named_children())
        if len(children) == 1 and children.keys() <= set(_WRAPPED):
            (module,) = children.values()
        elif hasattr(type(module), "get_base_model"):  # PEFT.
            module = module.get_base_model()
        else:
            return module


def _config(module: Any) -> Config:
    """Its `architectures` names the class that the weights were loaded from, so saving replaces it."""
    config = getattr(module, "config", None)
    if not (hasattr(config, "to_dict") and hasattr(config, "model_type")):
        return {}
    return {**config.to_dict(), "architectures": [type(module).__name__]}  # type: ignore[union-attr]


def _named_modules(root: Any) -> Iterator[Tuple[str, Any]]:
    """By the names that they have when saved, so that a wrapper and what it wraps share one."""
    for name, module in root.named_modules():
        yield ".".join(part for part in adapters.plain_name(name).split(".") if part not in _WRAPPED), module


def _torch_shapes(root: Any) -> Shapes:
    """Not from `state_dict`, which runs hooks, and gathers a sharded model from every rank."""
    shapes: Shapes = {}
    for prefix, module in _named_modules(root):
        tensors = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
        own = {name: _whole_shape(tensor) for name, tensor in tensors if name not in module._non_persistent_buffers_set}
        if own.get("weight") is None:
            own["weight"] = _declared_shape(module)
        shapes.update({f"{prefix}.{name}".lstrip("."): shape for name, shape in own.items() if shape})
    return shapes


def _whole_shape(tensor: Any) -> Optional[Shape]:
    """None unless it is a whole matrix. It may be lazy, packed flat by a quantizer, or one rank's part."""
    if hasattr(tensor, "materialize") or getattr(tensor, "tensor_model_parallel", False):
        return None
    shape = tuple(getattr(tensor, "ds_shape", tensor.shape))
    return shape if len(shape) == 2 and shape[1] > 1 else None


def _declared_shape(module: Any) -> Optional[Shape]:
    for names in (("num_embeddings", "embedding_dim"), ("out_features", "in_features")):
        shape = tuple(vars(module).get(name) for name in names)
        if all(type(size) is int for size in shape):
            return shape  # type: ignore[return-value]
    return None


def _is_keras(value: Any) -> bool:
    return hasattr(type(value), "non_trainable_weights") and hasattr(type(value), "build")


def _keras_shapes(layer: Any, path: str, seen: Set[int]) -> Iterator[Tuple[str, Shape]]:
    """Keras saves a layer under the attribute that holds it, and one in a list under its class."""
    children: List[Tuple[str, Any]] = []
    attributes = {name: value for name, value in vars(layer).items() if not name.startswith("_")}
    for name, value in (*attributes.items(), ("layers", getattr(layer, "layers", ()))):
        if _is_keras(value):
            children.append((name, value))
        elif isinstance(value, (list, tuple, dict)):
            counts: Dict[str, int] = {}
            for child in filter(_is_keras, value.values() if isinstance(value, dict) else value):
                kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(child).__name__).lower()
                count = counts[kind] = counts.get(kind, -1) + 1
                children.append((layer_path(f"{name}/{kind}{f'_{count}' if count else ''}", child.name), child))
    for name, child in children:
        if id(child) not in seen:
            seen.add(id(child))
            yield from _keras_shapes(child, f"{path}{name}/", seen)
    for weight in layer.weights:
        if id(weight) not in seen:
            seen.add(id(weight))
            name, shape = weight.name.rpartition("/")[2].partition(":")[0], tuple(weight.shape)
            if name == "kernel" and hasattr(layer, "units"):  # A quantizer may pack two columns into one.
                shape = (shape[0], layer.units)
            yield path + ("weight" if name == "embeddings" else name), shape
