"""`check_node_ids`: picks the check for a graph's library."""

from typing import Any

from t2t_guard.guards.frameworks import require
from t2t_guard.guards.graphs import dgl, pyg
from t2t_guard.rules import guards_enabled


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
        (pyg if is_pyg else dgl).check_node_ids(graph, ids)
    return ids
