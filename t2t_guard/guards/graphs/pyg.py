"""Checks PyTorch Geometric's graphs. PyG does not, and in a batch a bad edge joins the next graph."""

import collections
import copy
import warnings
from typing import Any, List, Optional

from t2t_guard.guards.arrays import is_torch_tensor
from t2t_guard.guards.graphs.ranges import check_range, seeds_by_type
from t2t_guard.rules import PREFIX, guards_enabled

# What PyG counts nodes by, besides any attribute with "node" in its name.
_NODE_ATTRIBUTES = ("x", "feat", "pos", "batch", "n_id", "tf", "adj", "adj_t")
_IF_NEGATIVE = "Filter out padding, and nodes that a mapping did not find."


def is_graph(value: object) -> bool:
    return any(base.__module__ == "torch_geometric.data.data" for base in type(value).__mro__)


def check_graph(data: Any) -> Any:
    """Returns a PyG graph unchanged if both ends of every edge are nodes of it.

        check_graph(data)
        dataset = TUDataset(root, "MUTAG", transform=check_graph)

    It checks `edge_index` and `edge_label_index`, for each edge type, and warns where there is no node count.

    Args:
        data: A `Data` or a `HeteroData`. A `Batch` is taken apart and checked graph by graph, which is slower.

    Raises:
        BadIdError: An end of an edge is negative, or not below the number of nodes of its type.
        TypeError: `data` is not a PyG graph, or its edges are not integers.
        ValueError: The edges are not two rows.
    """
    if not is_graph(data):
        raise TypeError(f"{PREFIX}check_graph takes a Data or HeteroData of PyG, not {type(data).__name__}.")
    if guards_enabled():
        if hasattr(type(data), "get_example"):
            batch = copy.copy(data)  # PyG cannot take a batch apart if a node type has only num_nodes.
            batch._slice_dict = collections.defaultdict(dict, data._slice_dict)
            for index in range(data.num_graphs):
                _check_edges(batch.get_example(index), f"batch[{index}]")
        else:
            _check_edges(data, "data")
    return data


def check_seeds(graph: Any, ids: Any) -> None:
    """`ids` is what PyG's loaders take as `input_nodes`, or a dict by node type."""
    if isinstance(ids, tuple) and len(ids) == 2 and isinstance(ids[0], str):
        ids = dict([ids])
    for node_type, seeds, name in seeds_by_type(ids, graph.node_types if _is_heterogeneous(graph) else [], "node"):
        count = graph.num_nodes if node_type is None else graph[node_type].num_nodes
        if count is None:
            raise ValueError(f"{PREFIX}the graph does not say how many nodes it has. Set its num_nodes.")
        if not str(getattr(seeds, "dtype", "")).endswith("bool"):
            check_range(seeds, int(count), name, _describe(count, node_type), "node", _IF_NEGATIVE)
        elif len(seeds) != count:
            raise ValueError(f"{PREFIX}{name} is a mask of length {len(seeds)}, but {_describe(count, node_type)}.")


def _check_edges(data: Any, path: str) -> None:
    for store in data.edge_stores:
        prefix = f"{path}[{store._key!r}]" if _is_heterogeneous(data) else path
        keys = _edge_keys(data, store)
        for key in keys:
            _check_ends(data, store, key, f"{prefix}.{key}")
        if not keys:
            warnings.warn(f"{PREFIX}a graph with no edge_index is not checked.", stacklevel=3)


def _edge_keys(data: Any, store: Any) -> List[str]:
    # A class that holds two graphs names their edges like edge_index_s, and gives their sizes through __inc__.
    prefixes = ("edge_index_",) if _has_own_counts(data) else ()
    return [key for key in store if key in ("edge_index", "edge_label_index") or key.startswith(prefixes)]


def _check_ends(data: Any, store: Any, key: str, name: str) -> None:
    edges = store[key]
    if is_torch_tensor(edges) and not edges.numel():
        return
    if len(edges) != 2:
        raise ValueError(f"{PREFIX}{name} has {len(edges)} rows, and must have 2. If each row is an edge, use .t().")
    node_types = store._key[::2] if _is_heterogeneous(data) else (None, None)
    for end, (count, node_type) in enumerate(zip(_node_counts(data, store, key), node_types)):
        if count is None:
            owner = "the graph" if node_type is None else f"the node type {node_type!r}"
            warnings.warn(
                f"{PREFIX}{owner} has neither features nor num_nodes, so its edges are checked only for negative ids.",
                stacklevel=4,
            )
        source = _describe(count, node_type) if count is not None else "the number of nodes is unknown"
        check_range(edges[end], 2**63 if count is None else int(count), f"{name}[{end}]", source, "node", _IF_NEGATIVE)


def _node_counts(data: Any, store: Any, key: str) -> List[Optional[int]]:
    """Of sources and of targets. Where PyG would guess a count from the edges themselves, it is None."""
    if _has_own_counts(data):  # Bipartite graphs and pairs: the offsets that batching adds are the counts.
        offsets = data.__inc__(key, store[key], store)
        counts = offsets.flatten().tolist() if hasattr(offsets, "flatten") else [offsets]
        if any(counts):
            return [int(counts[0]), int(counts[-1])]
    if _is_heterogeneous(data):
        # Not data[node_type], which would add the type to the graph.
        stores = dict(data.node_items())
        return [_count(stores.get(node_type)) for node_type in store._key[::2]]
    has_own_count = any("num_nodes" in vars(base) for base in type(data).__mro__ if not _is_stock(base))
    return [data.num_nodes if has_own_count else _count(store)] * 2


def _count(store: Any) -> Optional[int]:
    is_known = store is not None and any(key in _NODE_ATTRIBUTES or "node" in key for key in store)
    return store.num_nodes if is_known else None


def _has_own_counts(data: Any) -> bool:
    return not _is_stock(type(data).__inc__)


def _is_stock(definition: Any) -> bool:
    return definition.__module__ in ("torch_geometric.data.data", "torch_geometric.data.hetero_data")


def _is_heterogeneous(data: Any) -> bool:
    return hasattr(type(data), "node_types")


def _describe(count: int, node_type: Optional[str]) -> str:
    return f"the graph has {count} nodes" + ("" if node_type is None else f" of type {node_type!r}")
