"""The public guards that need a framework. Each imports its own when it is called, and no other."""

from typing import Any, Callable, TypeVar

from t2t_guard.guards import alternatives
from t2t_guard.guards.frameworks import keras_backend, keras_base, require, require_torch
from t2t_guard.guards.graphs import dgl, pyg
from t2t_guard.guards.handle import GuardHandle
from t2t_guard.guards.tensorflow.policy import DEFAULT_MAX_DROP_SHARE, check_policy
from t2t_guard.rules import PREFIX, Rules, as_rules, guards_enabled

Loss = TypeVar("Loss", bound=Callable[..., Any])

_JAX_LIBRARIES = ("flax.", "equinox.", "haiku.")


def guard_embeddings(model: Any) -> GuardHandle:
    """Checks the ids of every embedding lookup in a PyTorch or Keras model, before the lookup runs.

        guard_embeddings(model)

        with guard_embeddings(model):
            model(batch)

    A bad id raises BadIdError in PyTorch, and `tf.errors.InvalidArgumentError` in Keras. Tables that are
    later resized, replaced or added are followed. On a GPU, each lookup waits for the device once.
    In a transformers model, `labels` are checked against the head, and the length against the positions.
    A table that is seen but cannot be guarded gets a warning.

    Args:
        model: A `torch.nn.Module`, or a Keras model or layer that runs on TensorFlow.

    Returns:
        A handle. Its `tables` maps the path of each guarded table to its rows. Its `remove()` takes the
        guard off, as does the end of a `with` block.

    Raises:
        TypeError: `model` is neither.
        ValueError: The guard would check nothing: the model has no table, XLA compiles it, or Keras runs
            it on another backend.
    """
    if not guards_enabled():
        return GuardHandle()
    # Keras comes first, because on its PyTorch backend a layer is a Module too.
    if keras_base(model, "Layer"):
        if keras_backend(model) != "tensorflow":
            raise ValueError(
                f"{PREFIX}guard_embeddings needs Keras's TensorFlow backend, not {keras_backend(model)}. "
                + alternatives.FOR_OTHER_KERAS_BACKENDS
            )
        from t2t_guard.guards.keras import embeddings as keras_embeddings

        return keras_embeddings.guard(model)
    if any(base.__module__ == "torch.nn.modules.module" for base in type(model).__mro__):
        require_torch("guard_embeddings")
        from t2t_guard.guards.torch import embeddings as torch_embeddings

        return torch_embeddings.guard(model)
    if any(base.__module__.startswith(_JAX_LIBRARIES) for base in type(model).__mro__):
        raise TypeError(
            f"{PREFIX}guard_embeddings cannot check a JAX model, whose compiled code raises nothing. "
            + alternatives.FOR_FLAX
        )
    raise TypeError(f"{PREFIX}guard_embeddings takes a torch.nn.Module or a Keras model, not {type(model).__name__}.")


def guard_loss(loss: Loss) -> Loss:
    """Returns a loss that raises BadIdError on a label outside the classes, and otherwise changes nothing.

        criterion = guard_loss(torch.nn.CrossEntropyLoss(ignore_index=0))
        nll_loss = guard_loss(torch.nn.functional.nll_loss)

    The number of classes is the width of the logits. The loss's `ignore_index` passes, and so do soft labels.
    It warns once if every label of a batch is ignored. On a GPU, each call waits for the device once.

    Args:
        loss: Cross-entropy, fused linear cross-entropy, negative log-likelihood or CTC, as a module or a function;
            or a loss or model of your own that calls them. A module is guarded in place, and returned.

    Raises:
        TypeError: `loss` is a class, or another of PyTorch's losses, which takes no class indices.
    """
    require_torch("guard_loss")
    from t2t_guard.guards.torch import losses

    return losses.guard(loss) if guards_enabled() else loss


def token_guard(
    rules: Rules, *, on_bad_id: str = "raise", max_drop_share: float = DEFAULT_MAX_DROP_SHARE
) -> Callable[..., Any]:
    """Returns a function that passes good elements unchanged, for `Dataset.map` or `Dataset.apply`.

        dataset.map(token_guard({"inputs": 31488, "labels": IdRule(31488, allow=(-100,))}))
        dataset.map(token_guard({0: 31488}))  # Elements are (ids, labels).
        dataset.apply(token_guard({"inputs": 31488}, on_bad_id="drop"))

    A bad id raises `tf.errors.InvalidArgumentError` when its element is read. Checking after `batch`
    is much cheaper than before it.

    Args:
        rules: A size or an IdRule for each feature. A name is a key in any dict of the element, or a path
            such as "query/id". An integer is a position in its tuple. Tensors may be dense, ragged or sparse.
            Of the rules from `load_rules`, those that the element lacks are skipped.
        on_bad_id: "raise", or "drop" to leave out bad elements and count them on standard error.
            Dropping needs `Dataset.apply`, and belongs before `batch`: an element is dropped whole.
        max_drop_share: Dropping more than this share of the elements raises after all.

    Raises:
        ValueError: When the function is applied: a rule names a feature that is not there.
        TypeError: When the function is applied: a feature with a rule does not hold integers.
    """
    check_policy(on_bad_id, max_drop_share)
    id_rules = as_rules(rules)
    require("tensorflow", "token_guard")
    from t2t_guard.guards.tensorflow import data

    return data.guard_function(id_rules, on_bad_id, max_drop_share)


def check_node_ids(graph: Any, ids: Any) -> Any:
    """Returns `ids` unchanged if every one is a node of `graph`. Duplicates are fine.

        check_node_ids(graph, torch.tensor([0, 2, 2]))
        check_node_ids(graph, {"user": users, "item": items})

    Args:
        graph: A graph of DGL or of PyTorch Geometric.
        ids: A tensor, numpy array or list; or, as a graph with several node types needs, a dict of them.
            For PyG also a mask, or a pair such as `("user", users)`.

    Raises:
        BadIdError: An id is negative, or not below the number of nodes of its type.
        TypeError: The ids are not integers, or a tensor's dtype is not a DGL graph's.
        ValueError: A node type is unknown, or is needed and not given.
    """
    is_pyg = pyg.is_graph(graph)
    if not is_pyg:
        require("dgl", "check_node_ids on a graph that is not PyG's")
    if guards_enabled():
        (pyg if is_pyg else dgl).check_seeds(graph, ids)
    return ids
