"""Guarded objects that a released version pickled must still load, and still guard."""

import pickle
import re
from pathlib import Path

import pytest

from t2t_guard import BadIdError, guard_embeddings
from tests.support.installed import import_or_skip

STORED = Path(__file__).parents[1] / "stored"
FIRST, SECOND = "format-1/pickles", "pickles-2"


def stored(name, release=FIRST):
    if name.endswith(".pt"):
        return import_or_skip("torch").load(STORED / release / name, weights_only=False)
    return pickle.loads((STORED / release / name).read_bytes())


every_release = pytest.mark.parametrize("release", [FIRST, SECOND])


@every_release
def test_stored_collate_function_keeps_its_rule(release):
    collate = stored("collate.pkl", release)
    assert collate({"ids": [9, -100]}) == {"ids": [9, -100]}
    with pytest.raises(BadIdError, match=r"ids\[1\] = 10 is not in \[0, 10\) .*allowed -100 \(vocab.txt\)"):
        collate({"ids": [9, 10]})


def test_stored_batches_keep_their_rules():
    with pytest.raises(BadIdError, match=r"ids\[0\] = 10 .* batch 1"):
        list(stored("batches.pkl", SECOND))


@every_release
def test_stored_model_is_guarded_follows_a_new_table_and_can_be_freed(release):
    torch, model = import_or_skip("torch"), stored("model.pt", release)
    assert "forward" not in vars(model[0])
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


@pytest.mark.parametrize("name, label_shape", [("bert", (1,)), ("gptj", (1, 8)), ("opt", (1, 8))])
def test_stored_transformers_check_ids_labels_and_length_also_once_pickled_anew(name, label_shape):
    torch, transformers = import_or_skip("torch"), import_or_skip("transformers")
    if not transformers.__version__.startswith("5."):
        pytest.skip("transformers 5 wrote the file")
    ids, labels = torch.ones(1, 8, dtype=torch.long), torch.ones(label_shape, dtype=torch.long)
    loaded = stored(f"{name}.pt", SECOND)
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        with pytest.raises(BadIdError, match=rf"{type(model).__name__} labels\[0(,0)?\] = 10 "):
            model(ids, labels=labels * 10)
        assert model(ids, labels=labels).loss.isfinite()
        with pytest.raises(BadIdError, match=r"word table has 10 rows.*\n.*resize_token_embeddings"):
            model(ids * 10)
        with pytest.raises(BadIdError, match=rf"{type(model).__name__}\..*position.* input.*position table"):
            model(ids.repeat(1, 2))


@pytest.mark.parametrize("name, ignored", [("loss.pt", -1), ("loss-function.pt", -100)])
def test_stored_loss_checks_its_target(name, ignored):
    torch, loss = import_or_skip("torch"), stored(name, SECOND)
    assert loss(torch.zeros(2, 3), torch.tensor([2, ignored])).isfinite()
    with pytest.raises(BadIdError, match=r"target\[0\] = 3 "):
        loss(torch.zeros(2, 3), torch.tensor([3, ignored]))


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
