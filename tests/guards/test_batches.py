"""guard_collate and guard_batches on numpy arrays and lists, which need no framework."""

import collections
import dataclasses
import importlib.util
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from t2t_guard import (
    BadIdError,
    IdRule,
    check_node_ids,
    guard_batches,
    guard_collate,
    guard_loss,
    guard_sampler,
    token_guard,
)
from t2t_guard.rules import LoadedRules, describe_bad_id, is_bad

Pair = collections.namedtuple("Pair", "ids mask")


@dataclasses.dataclass
class Batch:
    ids: object
    mask: object


def as_given(batch):
    return batch


def check(rules, batch):
    return guard_collate(rules, as_given)(batch)


@pytest.mark.parametrize(
    "key, batch_of",
    [
        ("ids", lambda ids: {"text": ["a"], "ids": ids, "mask": np.array([99])}),
        ("ids", lambda ids: collections.UserDict(ids=ids)),
        ("ids", lambda ids: ({"net": {"ids": ids}}, np.array([99]))),
        ("ids", lambda ids: [{"ids": [1]}, {"ids": ids}]),
        ("ids", lambda ids: {"ids": {"left": [1], "right": ids}}),
        ("ids", lambda ids: {"ids": ids.tolist()}),
        ("ids", lambda ids: {"ids": list(ids)}),
        ("ids", lambda ids: {"ids": ids.astype(object)}),
        ("ids", lambda ids: Pair(ids, [99])),
        ("ids", lambda ids: Batch(ids, [99])),
        ("query/id", lambda ids: {"towers": {"query": {"id": ids}, "item": {"id": [99]}}}),
        ("query/id", lambda ids: {"query/id": ids, "subquery": {"id": [99]}}),
        ("label", lambda ids: {"label": ids, "image/label": [99]}),
        ("1/id", lambda ids: ({"id": [99]}, {"id": ids})),
        (0, lambda ids: Pair(ids, [99])),
        (0, lambda ids: ids),
        (1, lambda ids: ([99], ids)),
        (1, lambda ids: [[99], {"inner": ids}]),
    ],
)
def test_rule_finds_its_feature_and_no_other(key, batch_of):
    good = batch_of(np.array([[0, 9], [1, 2]]))
    assert check({key: 10}, good) is good
    with pytest.raises(BadIdError, match=r"\[1,0\] = 10 is not in \[0, 10\)"):
        check({key: 10}, batch_of(np.array([[0, 9], [10, -1]])))


@settings(deadline=None)
@given(
    ids=arrays.arrays(
        arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    size=st.sampled_from([1, 127, 128, 256, 2**31, 2**63 - 1]),
    allow=st.sets(st.sampled_from([-100, -1, 1, 255, 2**63 - 1])),
)
def test_verdict_on_any_array_is_that_of_the_shared_rule(ids, size, allow):
    rule = IdRule(size, allow)
    bad = [(position, int(value)) for position, value in np.ndenumerate(ids) if is_bad(int(value), rule)]
    for batch in ({"ids": ids}, {"ids": ids.tolist()}):
        if bad:
            with pytest.raises(BadIdError) as caught:
                check({"ids": rule}, batch)
            assert describe_bad_id("ids", *bad[0], rule) in str(caught.value)
        else:
            assert check({"ids": rule}, batch) is batch


def test_a_path_overrules_a_bare_name_and_the_message_says_which_tower():
    rules = {"id": 10, "item/id": 100}
    assert check(rules, {"query": {"id": [9]}, "item": {"id": [99]}})
    with pytest.raises(BadIdError, match=r"query/id\[0\] = 10 is not in \[0, 10\)"):
        check(rules, {"query": {"id": [10]}, "item": {"id": [99]}})
    with pytest.raises(ValueError, match="rule for 'item/id', but the batch has 'query/id'"):
        check(rules, {"query": {"id": [9]}})


def test_ragged_list_is_checked_beyond_64_bits():
    with pytest.raises(BadIdError, match=rf"ids\[2,1\] = {2**64 + 1} "):
        check({"ids": 10}, {"ids": [[1, 2, 3], [], [4, 2**64 + 1]]})


def test_batch_that_is_one_list_of_ids_is_checked_whole():
    with pytest.raises(BadIdError, match=r"element\[0\]\[2\] = 10 "):
        check({0: 10}, [1, 2, 10])


@pytest.mark.parametrize("batch", [{"input_ids": [1]}, {"input_ids": [1], "inputs": None}])
def test_rule_for_an_absent_feature_is_an_error(batch):
    with pytest.raises(ValueError, match="rule for 'inputs', but the batch has 'input_ids'"):
        check({"inputs": 10}, batch)


@pytest.mark.parametrize("ids", [np.array([1.0]), np.array([True]), [1, 2.0], [1, None], ["1"], [True]])
def test_feature_that_is_not_integers_is_an_error(ids):
    with pytest.raises(TypeError, match=r"ids holds .* values, and ids must be integers"):
        check({"ids": 10}, {"ids": ids})


def loaded():
    return LoadedRules(input_ids=IdRule(10), inputs=IdRule(10), labels=IdRule(10, allow=(-100,)))


@pytest.mark.parametrize("clone", [as_given, LoadedRules.copy, lambda rules: pickle.loads(pickle.dumps(rules))])
def test_loaded_rules_that_a_batch_lacks_are_skipped(clone):
    assert check(clone(loaded()), {"input_ids": [9]}) == {"input_ids": [9]}
    with pytest.raises(BadIdError, match=r"labels\[0\] = 10 "):
        check(clone(loaded()), {"input_ids": [9], "labels": [10]})


@pytest.mark.parametrize("bad", [{"enc": {"labels": [[10]]}}, {"labels": {"left": [10]}}, {"labels": [[], [10]]}])
def test_loaded_rules_reach_nested_features(bad):
    with pytest.raises(BadIdError, match="= 10 is not in"):
        check(loaded(), {"input_ids": [9], **bad})


def test_loaded_rules_pass_over_text_and_regression_targets_but_not_float_ids():
    assert check(loaded(), {"input_ids": [9], "inputs": ["text"], "labels": np.array([-0.5])})
    with pytest.raises(TypeError, match="input_ids holds float64"):
        check(loaded(), {"input_ids": np.array([9.0]), "labels": [1]})


@pytest.mark.parametrize("batch", [{"words": [99]}, {"words": [99], "labels": [0.5]}])
def test_loaded_rules_that_leave_nothing_to_check_are_an_error(batch):
    with pytest.raises(ValueError, match=r"none of the loaded rules .*{'words': rules\['input_ids'\]}"):
        check(loaded(), batch)


@pytest.mark.parametrize(
    "rules",
    [loaded() | {"labels": 3}, {**loaded()}, {"labels": loaded()["labels"]}],
    ids=["assigned", "unpacked", "picked"],
)
def test_rule_that_the_user_chose_must_have_its_feature(rules):
    with pytest.raises(ValueError, match="rule for 'labels', but"):
        check(rules, {"input_ids": [9], "inputs": [9]})


def test_mistaken_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="no rules"):
        guard_collate({}, as_given)
    with pytest.raises(TypeError, match="collate_fn must be a function"):
        guard_collate({"ids": 10}, 32)


@pytest.mark.parametrize(
    "rules, batch, advice",
    [
        ({"labels": 3}, {"labels": np.array([1, 2, 3])}, "subtract 1 from every label"),
        ({1: 3}, ([5], [1, 2, 3]), "subtract 1 from every label"),
        ({"labels": 3}, {"labels": np.array([0, 2, 3])}, "Check that the data was encoded"),
        ({"labels": 50257}, {"labels": np.array([5, 50257])}, "Check that the data was encoded"),
        ({"ids": 10}, {"ids": np.array([1, -1]).astype("uint32")}, "-1 stored as uint32"),
        ({"ids": 3}, {"ids": [[700], [], [800, 900]]}, "only 3 distinct ids"),
    ],
)
def test_last_sentence_gives_the_likely_cause(rules, batch, advice):
    with pytest.raises(BadIdError, match=f"\n.*{advice}"):
        check(rules, batch)


def test_guarded_list_keeps_its_length_and_yields_the_same_objects_each_time():
    batches = [{"ids": np.array([9])}, {"ids": np.array([0])}]
    guarded = guard_batches(batches, {"ids": 10})
    assert len(guarded) == len(pickle.loads(pickle.dumps(guarded))) == 2
    assert [*map(id, guarded), *map(id, guarded)] == [*map(id, batches)] * 2


def test_guarded_generator_is_read_lazily_has_no_length_and_goes_on_after_a_bad_batch():
    guarded = guard_batches(({"ids": [number]} for number in itertools.cycle([9, 10])), {"ids": 10})
    assert not hasattr(guarded, "__len__")
    assert next(guarded) == {"ids": [9]}
    with pytest.raises(BadIdError, match=r"= 10 is not in \[0, 10\)\. It is in batch 1, counting from 0"):
        next(guarded)
    assert next(iter(guarded)) == {"ids": [9]}


@pytest.mark.parametrize("batches", [{"ids": [1]}, 5, len])
def test_one_batch_or_a_function_is_not_taken_for_batches(batches):
    with pytest.raises(TypeError, match="takes an iterable of batches"):
        guard_batches(batches, {"ids": 10})


def test_guard_pickles():
    collate = pickle.loads(pickle.dumps(guard_collate({0: IdRule(3, source="classes.txt")}, np.stack)))
    with pytest.raises(BadIdError, match=r"\(classes.txt\)"):
        collate([np.array(3)])


def test_switch_turns_the_guard_off(monkeypatch):
    earlier = guard_collate({0: 1}, as_given)
    monkeypatch.setenv("T2T_GUARD", "off")
    assert earlier([5]) == check({0: 1}, [5]) == [5]
    assert list(guard_batches([[5]], {0: 1})) == [[5]]


@pytest.mark.parametrize(
    "package, call",
    [
        ("torch", lambda: guard_collate({"ids": 10})),
        ("torch", lambda: guard_loss(len)),
        ("tensorflow", lambda: token_guard({"ids": 10})),
        ("dgl", lambda: guard_sampler(None)),
        ("dgl", lambda: check_node_ids(None, [0])),
    ],
)
def test_missing_framework_gives_a_one_line_install_hint(package, call):
    if importlib.util.find_spec(package):
        pytest.skip(f"{package} is installed")
    with pytest.raises(ImportError, match=rf"\A.* needs {package}\. Install it with: pip install {package}.*\Z"):
        call()
