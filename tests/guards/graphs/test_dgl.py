import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

from t2t_guard import BadIdError, check_node_ids, guard_sampler
from tests.support.doc_sessions import assert_page_runs_as_shown
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
dgl = import_or_skip("dgl")
samplers = dgl.dataloading

pytestmark = pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")


@pytest.fixture
def graph():
    return dgl.graph(([0, 1, 2, 0, 2], [1, 2, 0, 2, 1]))


@pytest.fixture
def shop():
    edges = {("user", "buys", "item"): ([0, 1], [0, 4]), ("item", "sold_to", "user"): ([0], [1])}
    return dgl.heterograph(edges, {"user": 2, "item": 5, "coupon": 0})


def load(graph, seeds, sampler=None, **options):
    sampler = guard_sampler(sampler or samplers.NeighborSampler([-1]))
    return list(samplers.DataLoader(graph, seeds, sampler, batch_size=8, **options))


@pytest.mark.parametrize("seed", [3, -1, 100000000])
@pytest.mark.parametrize("workers", [0, 1])
def test_seed_that_is_no_node_raises_before_sampling(graph, seed, workers):
    expected = rf"seeds\[0\] = {seed} is not in \[0, 3\) \(the graph has 3 nodes of type '_N'\)"
    with pytest.raises(BadIdError, match=expected):
        load(graph, torch.tensor([seed]), num_workers=workers)


@pytest.mark.skipif(sys.platform != "linux", reason="tells a crash by its signal")
def test_far_seed_kills_an_unguarded_process():
    script = (
        "import resource, dgl, torch\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "graph, sampler = dgl.graph(([0, 1], [1, 2])), dgl.dataloading.NeighborSampler([2])\n"
        "list(dgl.dataloading.DataLoader(graph, torch.tensor([100000000]), sampler))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode < 0


@pytest.mark.parametrize(
    "sampler", [samplers.NeighborSampler([-1]), samplers.LaborSampler([-1]), samplers.ShaDowKHopSampler([-1])]
)
def test_guarded_sampler_samples_what_the_plain_one_does(graph, sampler):
    seeds = torch.tensor([2, 0])
    [(inputs, outputs, _)] = load(graph, seeds, sampler)
    assert torch.equal(inputs, sampler.sample(graph, seeds)[0])
    assert torch.equal(outputs, seeds)


def test_duplicate_seeds_pass_unchanged(graph):
    seeds = torch.tensor([2, 2, 0, 2])
    assert check_node_ids(graph, seeds) is seeds
    assert load(graph, seeds)[0][1].tolist() == [2, 2, 0, 2]


def test_each_node_type_has_its_own_bound(shop):
    assert load(shop, {"item": torch.tensor([4])})[0][1]["item"].tolist() == [4]
    with pytest.raises(BadIdError, match=r"seeds\['user'\]\[1\] = 4 .*2 nodes of type 'user'"):
        load(shop, {"item": torch.tensor([4]), "user": torch.tensor([0, 4])})


def test_type_without_nodes_takes_no_seeds(shop):
    assert check_node_ids(shop, {"coupon": []}) == {"coupon": []}
    with pytest.raises(BadIdError, match=r"= 0 is not in \[0, 0\)"):
        check_node_ids(shop, {"coupon": torch.tensor([0])})


def test_unknown_or_missing_node_type_is_an_error(shop):
    with pytest.raises(ValueError, match="no node type 'users'"):
        check_node_ids(shop, {"users": [0]})
    with pytest.raises(ValueError, match="must be a dict by type"):
        check_node_ids(shop, [0])


def test_seeds_of_another_dtype_name_both_and_the_cast(graph):
    expected = r"seeds is torch.int64, but the graph's ids are torch.int32. Cast with seeds.to\(torch.int32\)"
    with pytest.raises(TypeError, match=expected):
        load(graph.int(), torch.tensor([0]))


def test_cast_is_not_suggested_for_a_seed_that_it_would_wrap(graph):
    with pytest.raises(BadIdError, match="4294967297"):
        check_node_ids(graph.int(), torch.tensor([2**32 + 1]))


@pytest.mark.parametrize("ids_of", [lambda node: node, lambda node: [0, node], lambda node: np.array([node])])
def test_ids_that_dgl_converts_are_checked_by_range_alone(graph, ids_of):
    ids = ids_of(2)
    assert check_node_ids(graph.int(), ids) is ids
    with pytest.raises(BadIdError, match="= 3 is not in"):
        check_node_ids(graph.int(), ids_of(3))


def test_padding_of_a_random_walk_is_caught():
    line = dgl.graph(([0], [1]))
    traces, _ = dgl.sampling.random_walk(line, [0], length=2)
    with pytest.raises(BadIdError, match=r"seeds\[0,2\] = -1 .*\n.*random_walk"):
        check_node_ids(line, traces)


def test_edge_sampler_is_checked_against_the_edges(graph, shop):
    sampler = samplers.as_edge_prediction_sampler(samplers.NeighborSampler([2]))
    assert load(graph, torch.tensor([4]), sampler)[0][1].edata[dgl.EID].tolist() == [4]
    with pytest.raises(BadIdError, match=r"= 5 .*5 edges"):
        load(graph, torch.tensor([5]), sampler)
    for edge_type in ("sold_to", ("item", "sold_to", "user")):
        assert len(load(shop, {edge_type: torch.tensor([0])}, sampler)) == 1
        with pytest.raises(BadIdError, match=r"= 1 is not in \[0, 1\)"):
            load(shop, {edge_type: torch.tensor([1])}, sampler)


def test_guarded_sampler_still_excludes_edges_inside_an_edge_sampler(graph):
    sampler = samplers.as_edge_prediction_sampler(guard_sampler(samplers.NeighborSampler([-1])), exclude="self")
    _, _, [block] = sampler.sample(graph, torch.tensor([0]))
    assert sorted(block.edata[dgl.EID].tolist()) == [2, 4]


def test_cluster_sampler_is_checked_against_its_partitions(tmp_path):
    ring = dgl.graph((torch.arange(12), (torch.arange(12) + 1) % 12))
    sampler = samplers.ClusterGCNSampler(ring, 2, cache_path=str(tmp_path / "partitions.pkl"))
    assert load(ring, torch.tensor([0, 1]), sampler)[0].num_nodes() == 12
    with pytest.raises(BadIdError, match="the sampler has 2 partitions"):
        load(ring, torch.tensor([2]), sampler)


def test_sampler_that_ignores_its_seeds_raises_no_alarm(graph):
    assert len(load(graph, torch.arange(16), samplers.SAINTSampler("node", 2))) == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda sampler: pickle.loads(pickle.dumps(sampler))])
def test_copy_of_a_guarded_sampler_checks_direct_calls_too(graph, clone):
    sampler = clone(guard_sampler(samplers.NeighborSampler([2])))
    with pytest.raises(BadIdError):
        sampler.sample_blocks(graph, torch.tensor([3]))


def test_settings_reach_the_sampler_through_its_guard():
    plain = samplers.NeighborSampler([2])
    guard_sampler(plain).fanouts = [1, 1]
    assert plain.fanouts == guard_sampler(plain).fanouts == [1, 1]


def test_mistaken_arguments_are_named(graph):
    with pytest.raises(TypeError, match="takes a sampler"):
        guard_sampler(samplers.NeighborSampler)
    with pytest.raises(TypeError, match="expected a graph of DGL or PyG, not Tensor"):
        check_node_ids(torch.tensor([0]), graph)


@pytest.mark.parametrize(
    "version, pinned, warns",
    [
        ("0.9.1", True, True),
        ("0.9.1.post1", True, True),
        ("0.9.1", False, False),
        ("1.0.0+cu117", True, False),
    ],
)
def test_pinned_graph_on_an_old_dgl_warns_and_passes_its_seeds(graph, monkeypatch, version, pinned, warns):
    # Pinning needs a GPU, and DGL 0.9 an old PyTorch, so these two facts are set by hand.
    monkeypatch.setattr(dgl, "__version__", version)
    graph.is_pinned = lambda: pinned
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert load(graph, torch.tensor([1, 1]))[0][1].tolist() == [1, 1]
    ours = [str(warning.message) for warning in caught if "t2t_guard" in str(warning.message)]
    assert len(ours) == warns
    assert all("pinned memory" in text and "use_uva=False" in text for text in ours)


def test_switch_turns_both_guards_off(graph, monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    sampler = samplers.NeighborSampler([2])
    assert guard_sampler(sampler) is sampler
    assert check_node_ids(graph, [3]) == [3]


def test_dgl_page_runs_as_shown():
    assert_page_runs_as_shown("guards.md", "DGL")
