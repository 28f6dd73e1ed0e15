import pickle

import pytest

from t2t_guard import BadIdError, check_graph, check_node_ids
from tests.support.doc_sessions import assert_page_runs_as_shown
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
pyg = import_or_skip("torch_geometric")
Data, HeteroData = pyg.data.Data, pyg.data.HeteroData

pytestmark = pytest.mark.filterwarnings("error:t2t_guard")


def graph(last_target=2):
    return Data(x=torch.zeros(3, 1), edge_index=torch.tensor([[0, 1], [1, last_target]]))


def shop(buyer=1, item=4):
    data = HeteroData()
    data["user"].x = torch.zeros(2, 1)
    data["item"].num_nodes = 5
    data["user", "buys", "item"].edge_index = torch.tensor([[0, buyer], [0, item]])
    return data


class Graphs(pyg.data.InMemoryDataset):
    def __init__(self, graphs, transform):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


class Bipartite(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return torch.tensor([[len(self.x_s)], [len(self.x_t)]]) if key == "edge_index" else 0


class Pair(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return len(self[key.replace("edge_index", "x")]) if key.startswith("edge_index") else 0


@pytest.mark.parametrize("workers", [0, 1])
def test_edge_that_would_join_the_next_graph_is_stopped_before_batching(workers):
    def load(transform):
        return list(pyg.loader.DataLoader(Graphs([graph(3), graph()], transform), batch_size=2, num_workers=workers))

    [batch] = load(None)
    assert batch.validate()
    assert batch.batch[batch.edge_index[:, 1]].tolist() == [0, 1]
    with pytest.raises(BadIdError, match=r"edge_index\[1\]\[1\] = 3 is not in \[0, 3\) \(the graph has 3 nodes\)"):
        load(pickle.loads(pickle.dumps(check_graph)))


@pytest.mark.parametrize("graphs", [[graph(), graph(3), graph()], [shop(), shop(item=5), shop()]])
def test_batch_is_checked_graph_by_graph(graphs):
    assert check_graph(pyg.data.Batch.from_data_list(graphs[::2])).num_graphs == 2
    with pytest.raises(BadIdError, match=r"batch\[1\].*edge_index\[1\]\[1\] = "):
        check_graph(pyg.data.Batch.from_data_list(graphs))


@pytest.mark.parametrize("data", [graph(), shop(), Data(num_nodes=0, edge_index=torch.empty(2, 0))])
def test_good_graph_is_returned_as_it_is(data):
    assert check_graph(data) is data


def test_each_end_of_an_edge_type_has_its_own_count():
    with pytest.raises(BadIdError, match=r"'buys', 'item'\)\]\.edge_index\[0\]\[1\] = 2 .*2 nodes of type 'user'"):
        check_graph(shop(buyer=2))
    with pytest.raises(BadIdError, match=r"edge_index\[1\]\[1\] = 5 .*5 nodes of type 'item'"):
        check_graph(shop(item=5))


def test_edges_to_predict_are_checked_too():
    data = graph()
    data.edge_label_index = torch.tensor([[0], [-1]])
    with pytest.raises(BadIdError, match=r"edge_label_index\[1\]\[0\] = -1 "):
        check_graph(data)


def test_class_that_gives_its_own_counts_is_judged_by_them():
    nodes = {"x_s": torch.zeros(2, 1), "x_t": torch.zeros(5, 1)}
    check_graph(Bipartite(edge_index=torch.tensor([[1], [4]]), **nodes))
    check_graph(Pair(edge_index_s=torch.tensor([[1], [1]]), edge_index_t=torch.tensor([[4], [4]]), **nodes))
    with pytest.raises(BadIdError, match=r"edge_index\[0\]\[0\] = 2 is not in \[0, 2\)"):
        check_graph(Bipartite(edge_index=torch.tensor([[2], [4]]), **nodes))
    with pytest.raises(BadIdError, match=r"edge_index_s\[1\]\[0\] = 2 is not in \[0, 2\)"):
        check_graph(Pair(edge_index_s=torch.tensor([[1], [2]]), **nodes))


def test_what_cannot_be_checked_is_named_and_the_graph_is_left_alone():
    with pytest.warns(UserWarning, match="the graph has neither features nor num_nodes"):
        check_graph(Data(edge_index=torch.tensor([[0], [99]])))
    with pytest.warns(UserWarning, match="no edge_index is not checked"):
        check_graph(Data(x=torch.zeros(3, 1)))
    data = shop()
    data["user", "visits", "town"].edge_index = torch.tensor([[0], [7]])
    with pytest.warns(UserWarning, match="the node type 'town' has neither"):
        assert check_graph(data).node_types == ["user", "item"]


def test_mistaken_graphs_are_named():
    with pytest.raises(ValueError, match=r"has 3 rows, and must have 2.*\.t\(\)"):
        check_graph(Data(num_nodes=3, edge_index=torch.zeros(3, 2, dtype=torch.long)))
    with pytest.raises(TypeError, match=r"holds torch\.float32 values"):
        check_graph(Data(num_nodes=3, edge_index=torch.zeros(2, 2)))
    with pytest.raises(TypeError, match="takes a Data or HeteroData of PyG, not list"):
        check_graph([graph()])


def test_seeds_are_checked_in_each_form_that_a_loader_takes():
    mask = torch.tensor([True, False, True])
    assert check_node_ids(graph(), mask) is mask
    assert check_node_ids(shop(), ("item", [4])) == ("item", [4])
    with pytest.raises(BadIdError, match=r"seeds\[1\] = 3 is not in \[0, 3\)"):
        check_node_ids(graph(), torch.tensor([2, 3]))
    for seeds in (("user", [2]), {"item": [4], "user": [2]}):
        with pytest.raises(BadIdError, match=r"seeds\['user'\]\[0\] = 2 .*2 nodes of type 'user'"):
            check_node_ids(shop(), seeds)


@pytest.mark.parametrize(
    "data, seeds, message",
    [
        (shop(), [0], "must be a dict by type"),
        (shop(), {"users": [0]}, "no node type 'users'"),
        (graph(), torch.tensor([True]), "mask of length 1, but the graph has 3 nodes"),
    ],
)
def test_mistaken_seeds_are_named(data, seeds, message):
    with pytest.raises(ValueError, match=message):
        check_node_ids(data, seeds)


def test_switch_turns_the_checks_off(monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    assert check_node_ids(check_graph(graph(3)), [9]) == [9]


def test_pyg_page_runs_as_shown():
    assert_page_runs_as_shown("guards.md", "PyTorch Geometric")
