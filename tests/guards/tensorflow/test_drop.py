from tests.support.tf_stack import read, stops_with, tf  # isort: skip

import pytest

from t2t_guard import token_guard

Dataset = tf.data.Dataset


def dropping(ids, share, eager=False):
    guard = token_guard({0: 10}, on_bad_id="drop", max_drop_share=share)
    return [int(one) for one in read(lambda: Dataset.from_tensor_slices(ids).apply(guard), eager)]


@pytest.mark.parametrize("eager", [False, True], ids=["graph", "eager"])
def test_bad_elements_are_left_out_and_counted(capfd, eager):
    assert dropping([-1, 2, 3, 10, 4], 0.4, eager) == [2, 3, 4]
    log = capfd.readouterr().err
    assert "t2t_guard: dropped 1 of 1 examples so far. The last: element[0] = -1 is not in [0, 10)." in log
    assert "t2t_guard: dropped 2 of 5 examples in this pass" in log


def test_clean_data_is_kept_in_silence(capfd):
    assert dropping([1, 2, 3], 0) == [1, 2, 3]
    assert "t2t_guard" not in capfd.readouterr().err


def test_many_drops_make_few_lines_and_an_exact_total(capfd):
    assert len(dropping([-1, 1] * 100, 0.5)) == 100
    lines = [line for line in capfd.readouterr().err.splitlines() if "dropped" in line]
    assert len(lines) == 14
    assert "dropped 100 of 200 examples in this pass" in lines[-1]


def test_a_short_dataset_past_the_share_raises_at_its_end():
    with stops_with("dropped 2 of 5 examples, more than max_drop_share=0.39 allows", "= 10 is not in"):
        dropping([-1, 2, 3, 10, 4], 0.39)


def test_an_endless_stream_of_bad_data_raises_instead_of_hanging():
    guard = token_guard({0: 10}, on_bad_id="drop")
    with stops_with("dropped 101 of 101 examples"):
        read(lambda: Dataset.from_tensors(-1).repeat().apply(guard))


def test_tuples_with_ragged_and_sparse_tensors_survive_dropping():
    def dataset():
        ragged = tf.ragged.constant([[[1], [2, 3]], [[-1]]])
        sparse = tf.SparseTensor([[0, 1], [1, 0]], [7, 8], [2, 2])
        guard = token_guard({"ids": 10, 1: 10}, on_bad_id="drop", max_drop_share=0.5)
        return Dataset.from_tensor_slices(({"ids": ragged}, sparse)).apply(guard)

    ((features, labels),) = read(dataset)
    assert (features["ids"].to_list(), labels.values.tolist()) == ([[1], [2, 3]], [7])


def test_apply_also_takes_the_raising_guard():
    with stops_with("element[0] = -1"):
        read(lambda: Dataset.from_tensor_slices([1, -1]).apply(token_guard({0: 10})))


def test_dropping_in_a_map_is_an_error_that_gives_the_right_call():
    with pytest.raises(ValueError, match=r"dataset.apply\(token_guard"):
        read(lambda: Dataset.range(3).map(token_guard({0: 10}, on_bad_id="drop")))


@pytest.mark.parametrize(
    "policy", [{"on_bad_id": "skip"}, *({"max_drop_share": s} for s in (1, -0.1, "1%", float("nan")))]
)
def test_an_invalid_policy_is_an_error(policy):
    with pytest.raises(ValueError, match=f"{next(iter(policy))} must be"):
        token_guard({0: 10}, **policy)
