"""Checks seeds before DGL samples from them. DGL does not, and a bad one kills the process."""

import re
import warnings
from typing import Any

from t2t_guard.guards import pickled
from t2t_guard.guards.arrays import is_torch_tensor
from t2t_guard.guards.frameworks import require
from t2t_guard.guards.graphs.ranges import check_range, seeds_by_type
from t2t_guard.rules import PREFIX, guards_enabled

_IF_NEGATIVE = "Filter out padding first: random_walk, for one, pads its traces with -1."
_PINNED_MEMORY_FIXED_IN = (1, 0)


def guard_sampler(sampler: Any) -> Any:
    """Returns a sampler that checks each batch of seeds, then samples as `sampler` does.

        dgl.dataloading.DataLoader(graph, seeds, guard_sampler(NeighborSampler([10, 10])))

    Seeds are node ids, checked by `check_node_ids`. Those of an edge prediction sampler are checked as
    edge ids, and those of ClusterGCNSampler as partitions. SAINTSampler ignores its own.

    Raises:
        TypeError: `sampler` has no `sample` method.
    """
    samplers = require("dgl", "guard_sampler").dataloading
    if isinstance(sampler, type) or not callable(getattr(sampler, "sample", None)):
        raise TypeError(f"{PREFIX}guard_sampler takes a sampler such as NeighborSampler([10]), not {sampler!r}.")
    ignores_seeds = isinstance(sampler, getattr(samplers, "SAINTSampler", ()))
    if ignores_seeds or isinstance(sampler, _GuardedSampler) or not guards_enabled():
        return sampler
    return _GuardedSampler(sampler)


@pickled.stable
class _GuardedSampler:
    """Stands in for a sampler, whose other attributes it reads and writes."""

    def __init__(self, sampler: Any) -> None:
        vars(self)["_sampler"] = sampler

    # as_edge_prediction_sampler counts the named parameters, so exclude_eids must be one of them.
    def sample(self, g: Any, indices: Any, exclude_eids: Any = None, **options: Any) -> Any:
        self._check(g, indices)
        excluded = () if exclude_eids is None else (exclude_eids,)
        return self._sampler.sample(g, indices, *excluded, **options)

    def sample_blocks(self, g: Any, seed_nodes: Any, *args: Any, **options: Any) -> Any:
        self._check(g, seed_nodes)
        return self._sampler.sample_blocks(g, seed_nodes, *args, **options)

    def _check(self, graph: Any, seeds: Any) -> None:
        if not guards_enabled():
            return
        dgl = require("dgl", "guard_sampler")
        if isinstance(self._sampler, dgl.dataloading.EdgePredictionSampler):
            check_seeds(graph, seeds, "edge")
        elif isinstance(self._sampler, dgl.dataloading.ClusterGCNSampler):
            count = len(self._sampler.partition_offset) - 1
            check_range(seeds, count, "seeds", f"the sampler has {count} partitions", "partition", _IF_NEGATIVE)
        else:
            check_seeds(graph, seeds)

    def __getattr__(self, name: str) -> Any:
        if name == "_sampler" or name.startswith("__"):  # Copying and unpickling ask before it is set.
            raise AttributeError(name)
        return getattr(self._sampler, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._sampler, name, value)


def check_seeds(graph: Any, seeds: Any, noun: str = "node") -> None:
    if not hasattr(graph, "ntypes"):
        raise TypeError(f"{PREFIX}expected a graph of DGL or PyG, not {type(graph).__name__}.")
    types, count_of = (graph.ntypes, graph.num_nodes) if noun == "node" else (graph.canonical_etypes, graph.num_edges)
    for kind, ids, name in seeds_by_type(seeds, types, noun, graph.etypes if noun == "edge" else ()):
        count = count_of(kind)
        # Range first: the cast that the dtype error suggests would wrap an id that is too large.
        check_range(ids, count, name, f"the graph has {count} {noun}s of type {kind!r}", noun, _IF_NEGATIVE)
        if is_torch_tensor(ids) and ids.dtype != graph.idtype:  # DGL converts lists and arrays itself.
            raise TypeError(
                f"{PREFIX}{name} is {ids.dtype}, but the graph's ids are {graph.idtype}. "
                f"Cast with {name}.to({graph.idtype})."
            )
    _warn_of_pinned_memory(graph, require("dgl", "check_node_ids").__version__)


def _warn_of_pinned_memory(graph: Any, dgl_version: str) -> None:
    release = tuple(int(number) for number in re.findall(r"\d+", dgl_version)[:2])
    if release < _PINNED_MEMORY_FIXED_IN and hasattr(graph, "is_pinned") and graph.is_pinned():
        warnings.warn(
            f"{PREFIX}the seeds are valid, but the graph is in pinned memory (use_uva=True), and DGL "
            f"{dgl_version} hands its host pointers to the GPU. On Windows and on older GPUs that can end in "
            "an illegal memory access. Move the graph to the GPU and pass use_uva=False, or upgrade "
            "to DGL 1.0.",
            RuntimeWarning,
            stacklevel=4,
        )
