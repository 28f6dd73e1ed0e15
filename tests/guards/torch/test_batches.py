import pytest

from t2t_guard import BadIdError, IdRule, guard_batches, guard_collate
from tests.support.installed import import_or_skip, needs_torch

torch = import_or_skip("torch")


def test_target_of_minus_one_is_neither_a_class_nor_the_allowed_sentinel():
    collate = guard_collate({1: IdRule(3, allow=(-100,))})
    samples = [(torch.rand(2), target) for target in (2, -100, -1)]
    torch.testing.assert_close(collate(samples[:2]), torch.utils.data.default_collate(samples[:2]))
    with pytest.raises(BadIdError, match=r"\[2\] = -1 is not in \[0, 3\) and is not the allowed -100"):
        collate(samples)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_error_in_a_worker_reaches_the_main_process_as_itself(start_method):
    dataset = [{"ids": torch.tensor([1, last])} for last in (9, 10)]
    loader = torch.utils.data.DataLoader(
        dataset, collate_fn=guard_collate({"ids": 10}), num_workers=1, multiprocessing_context=start_method
    )
    batches = iter(loader)
    assert next(batches)["ids"].tolist() == [[1, 9]]
    with pytest.raises(BadIdError, match=r"(?s)worker process 0.*ids\[0,1\] = 10 is not in"):
        next(batches)
    assert list(batches) == []


@pytest.mark.parametrize(
    "collate_fn",
    [
        pytest.param(lambda rows: torch.nn.utils.rnn.pad_sequence(rows).to(torch.uint16), marks=needs_torch(2, 3)),
        lambda rows: torch.nn.utils.rnn.pad_sequence(rows).to_sparse(),
        lambda rows: torch.nn.utils.rnn.pack_sequence(rows, enforce_sorted=False),
        pytest.param(lambda rows: torch.nested.nested_tensor(rows, layout=torch.jagged), marks=needs_torch(2, 3)),
        list,
    ],
    ids=["uint16", "sparse", "packed", "jagged", "list"],
)
def test_every_kind_of_tensor_is_checked_by_its_ids_alone(collate_fn):
    collate = guard_collate({"ids": 2}, lambda rows: {"ids": collate_fn(rows)})
    rows = [torch.tensor([1, 0]), torch.tensor([1]), torch.tensor([0])]
    assert list(collate(rows)) == ["ids"]
    with pytest.raises(BadIdError, match=r"= 2 is not in \[0, 2\)"):
        collate([*rows, torch.tensor([1, 2])])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.bool])
def test_tensor_that_is_not_integers_is_an_error_that_names_its_dtype(dtype):
    with pytest.raises(TypeError, match=f"holds {dtype} values"):
        guard_collate({0: 10})([torch.ones(2, dtype=dtype)])


def test_guarded_loader_keeps_its_length_and_attributes_and_serves_every_epoch():
    loader = torch.utils.data.DataLoader([{"ids": torch.tensor([last])} for last in (8, 9, 10)], batch_size=2)
    batches = guard_batches(loader, {"ids": 10})
    assert (len(batches), batches.dataset, batches.batch_size) == (2, loader.dataset, 2)
    for _ in range(2):
        epoch = iter(batches)
        assert next(epoch)["ids"].tolist() == [[8], [9]]
        with pytest.raises(BadIdError, match=r"ids\[0,0\] = 10 .* It is in batch 1,"):
            next(epoch)


def test_each_key_of_a_keyed_jagged_tensor_has_its_own_bound():
    keyed = import_or_skip("torchrec").KeyedJaggedTensor.from_lengths_sync(
        ["user", "item"], values=torch.tensor([2, 0, 70, 99]), lengths=torch.tensor([1, 1, 0, 2])
    )
    assert list(guard_batches([keyed], {"user": 3, "item": 100})) == [keyed]
    with pytest.raises(BadIdError, match=r"item\[1\] = 99 is not in \[0, 99\)"):
        list(guard_batches([{"sparse": keyed}], {"user": 3, "item": 99}))
