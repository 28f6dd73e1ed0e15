"""Guarded objects that a released version pickled must still load, and still guard."""

import pickle
import re
from pathlib import Path

import pytest

from t2t_guard import BadIdError, guard_embeddings
from tests.support.installed import import_or_skip

STORED = Path(__file__).parents[1] / "stored/format-1/pickles"


def stored(name):
    if name.endswith(".pt"):
        return import_or_skip("torch").load(STORED / name, weights_only=False)
    return pickle.loads((STORED / name).read_bytes())


def test_stored_collate_function_keeps_its_rule():
    collate = stored("collate.pkl")
    assert collate({"ids": [9, -100]}) == {"ids": [9, -100]}
    with pytest.raises(BadIdError, match=r"ids\[1\] = 10 is not in \[0, 10\) .*allowed -100 \(vocab.txt\)"):
        collate({"ids": [9, 10]})


def test_stored_model_is_guarded_follows_a_new_table_and_can_be_freed():
    torch, model = import_or_skip("torch"), stored("model.pt")
    assert model(torch.tensor([9])).shape == (1, 2)
    with pytest.raises(BadIdError, match=r"Sequential.0 input\[0\] = 10 "):
        model(torch.tensor([10]))
    model[0] = torch.nn.Embedding(5, 4)
    with pytest.raises(BadIdError, match=r"= 9 is not in \[0, 5\)"):
        model(torch.tensor([9]))
    guard_embeddings(model).remove()
    with pytest.raises(IndexError, match="index out of range in self"):
        model(torch.tensor([9]))


def test_stored_bert_embeddings_still_check_the_length():
    torch, transformers = import_or_skip("torch"), import_or_skip("transformers")
    if not transformers.__version__.startswith("5."):
        pytest.skip("transformers 5 wrote the file")
    embeddings = stored("bert-embeddings.pt")
    assert embeddings(torch.ones(1, 8, dtype=torch.long)).shape == (1, 8, 4)
    with pytest.raises(BadIdError, match="position table has 8 rows"):
        embeddings(torch.ones(1, 9, dtype=torch.long))


def test_stored_sampler_checks_its_seeds():
    torch, dgl = import_or_skip("torch"), import_or_skip("dgl")
    sampler, graph = stored("sampler.pkl"), dgl.graph(([0], [1]))
    assert sampler.sample(graph, torch.tensor([1]))[1].tolist() == [1]
    with pytest.raises(BadIdError, match="the graph has 2 nodes"):
        sampler.sample(graph, torch.tensor([2]))


@pytest.mark.parametrize("name", ["collate.pkl", "model.pt"])
def test_new_pickle_names_only_stable_modules(name):
    modules = set(re.findall(rb"ct2t_guard\.(.*)", pickle.dumps(stored(name), protocol=2)))
    assert b"guards.pickled" in modules
    assert modules <= {b"guards.pickled", b"rules"}
