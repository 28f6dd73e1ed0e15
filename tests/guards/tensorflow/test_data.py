from tests.support.tf_stack import RELEASE, eager_mode, read, stops_with, tf  # isort: skip

import collections

import numpy as np
import pytest

from t2t_guard import IdRule, load_rules, token_guard
from t2t_guard.guards.tensorflow.asserts import Watched, after, assert_valid
from t2t_guard.rules import LoadedRules, describe_bad_id
from tests.checkpoints.samples import BERT_CONFIG, write_model

Dataset = tf.data.Dataset
both_modes = pytest.mark.parametrize("eager", [False, True], ids=["graph", "eager"])


def through(rules, make_element, eager=False):
    return read(lambda: Dataset.from_tensors(make_element()).map(token_guard(rules)), eager)


def sparse(values):
    return tf.SparseTensor([[0, 1], [2, 3]], tf.constant(values, tf.int64), [3, 4])


@both_modes
def test_good_data_passes_unchanged_up_to_the_last_id(eager):
    element = {"inputs": np.array([0, 9], np.int16), "weights": [-1.5], "text": "a"}
    (passed,) = through({"inputs": 10}, lambda: element, eager)
    assert np.asarray(passed["inputs"]).dtype == np.int16
    assert np.asarray(passed["inputs"]).tolist() == [0, 9]
    assert np.asarray(passed["weights"]).tolist() == [-1.5]


@both_modes
@pytest.mark.parametrize("bad", [-1, 10, 2**32 + 5, -(2**63)])
def test_message_gives_the_bad_value_in_the_auditors_words(eager, bad):
    rule = IdRule(10, source="vocab.txt")
    with stops_with(describe_bad_id("inputs", [4], bad, rule)):
        through({"inputs": rule}, lambda: {"inputs": np.array([1, 2, 3, 4, bad, -7], np.int64)}, eager)


@pytest.mark.parametrize("mapping", [collections.UserDict, lambda own: {**own, 0: own["inputs"]}])
def test_any_mapping_is_guarded_inside_a_function_of_the_users_own(mapping):
    guard = token_guard({"inputs": 10})

    def pipeline(ids):
        return lambda: Dataset.from_tensors(ids).map(lambda one: guard(mapping({"inputs": one}))["inputs"])

    assert np.asarray(read(pipeline([3, 9]), False)).tolist() == [[3, 9]]
    with stops_with("inputs[1] = 10"):
        read(pipeline([3, 10]), False)


@pytest.mark.parametrize("bad, op", [(-1, "assert_non_negative"), (10, "assert_less/")])
def test_the_ops_that_fail_are_the_two_stock_asserts(bad, op):
    with stops_with(op):
        through({0: 10}, lambda: [bad])


@pytest.mark.parametrize(
    "make_ids, where",
    [
        (lambda: 77, "ids = 77"),
        (lambda: [[1, 2, 3], [4, 5, 77]], "ids[1,2] = 77"),
        (lambda: np.reshape([1, 1, 77, 1], [2, 1, 1, 1, 1, 2]), "ids[1,0,0,0,0,0] = 77"),
        (lambda: tf.ragged.constant([[1], [], [2, 77]]), "ids[2,1] = 77"),
        (lambda: tf.ragged.constant([[[1]], [], [[], [3, 77]]]), "ids[2,1,1] = 77"),
        (lambda: tf.ragged.constant([[[1, 1]], [[2, 2], [77, 3]]], ragged_rank=1), "ids[1,1,0] = 77"),
        (lambda: sparse([1, 77]), "ids[2,3] = 77"),
    ],
)
def test_position_has_one_index_per_dimension(make_ids, where):
    with stops_with(where):
        through({"ids": 10}, lambda: {"ids": make_ids()})


def test_a_tensor_of_unknown_rank_is_located():
    def dataset():
        return Dataset.from_generator(lambda: iter([[[1], [77]]]), tf.int64).map(token_guard({0: 10}))

    with stops_with("element[0][1,0] = 77"):
        read(dataset)


def test_good_ragged_sparse_and_empty_tensors_keep_their_structure_and_values():
    def element():
        return {"r": tf.ragged.constant([[1], [], [9]]), "s": sparse([0, 9]), "e": tf.zeros([0, 3], tf.int32)}

    with tf.Graph().as_default():
        dataset = Dataset.from_tensors(element())
        unguarded = dataset.map(lambda same: same)
        assert dataset.map(token_guard(dict.fromkeys("rse", 10))).element_spec == unguarded.element_spec
    (passed,) = through(dict.fromkeys("rse", 10), element)
    assert passed["r"].to_list() == [[1], [], [9]]
    assert passed["s"].values.tolist() == [0, 9]
    assert passed["e"].shape == (0, 3)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_every_integer_dtype_is_compared_in_64_bits(dtype):
    top = np.iinfo(dtype).max
    assert len(through({0: 2**32 + 1}, lambda: np.array([1, min(top, 2**32)], dtype))) == 1
    with stops_with(f"[1] = {top} is not in [0, 100)"):
        through({0: IdRule(100, allow=(-1,))}, lambda: np.array([1, top], dtype))


def test_an_allowed_value_passes_and_its_neighbour_does_not():
    rules = {"labels": IdRule(10, allow=(-100, 50))}
    assert through(rules, lambda: {"labels": [-100, 50, 3]})[0]["labels"].tolist() == [-100, 50, 3]
    with stops_with("labels[1] = -99 is not in [0, 10) and is not the allowed -100 or 50."):
        through(rules, lambda: {"labels": [-100, -99]})


@pytest.mark.parametrize(
    "name, values, cause",
    [
        ("ids", [1, 2**32 - 1], "The data has 4294967295 (-1 stored as uint32). Keep ids as int64"),
        ("labels", [1, 3, 2], "The data reaches 3 and is never 0, with 3 classes. If the classes"),
        ("labels", [0, 3], "Check that the data"),
        ("labels", [3, 4], "Check that the data"),
        ("ids", [1, 3], "Check that the data"),
        ("ids", [1, -1, 2], "A lookup table gives -1 for a word that it lacks"),
        ("ids", [[1, 2, 2], [1, -1, -1]], "If -1 is padding, pad with 0"),
        ("ids", -1, "A lookup table gives -1"),
        ("labels", [1, -100], "If it is deliberate"),
    ],
)
def test_likely_cause_follows_the_bad_id(name, values, cause):
    with stops_with(f"is not in [0, 3). {cause}"):
        through({name: 3}, lambda: {name: np.array(values, np.int64)})


def test_a_word_that_a_lookup_lacks_is_named_as_the_cause_and_no_files_are_assumed():
    with eager_mode(), pytest.raises(tf.errors.InvalidArgumentError) as caught:
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [0, 1]), -1)
        words = Dataset.from_tensors(["a b", "a ? b"]).map(lambda lines: table.lookup(tf.string_split(lines)))
        list(words.map(token_guard({0: 2})))
    assert "[1,1] = -1 is not in [0, 2). A lookup table gives -1" in caught.value.message
    assert "t2t-audit" not in caught.value.message


@pytest.mark.parametrize("ids", [[1, 3], [1, -100], [1, -1, -1]])
def test_other_bad_ids_may_be_stored_so_the_audit_is_named(ids):
    with stops_with("If the ids are stored in files, find the records with: t2t-audit"):
        through({0: 3}, lambda: ids)


def test_labels_from_one_are_named_in_a_tuple_too():
    with stops_with("element[1][2] = 3 is not in [0, 3). The data reaches 3 and is never 0"):
        through({1: 3}, lambda: ([0.5, 0.5, 0.5], [1, 2, 3]))


def test_two_towers_take_a_rule_each_by_path():
    rules = {"query/id": 10, "item/id": 100}
    assert len(through(rules, lambda: {"query": {"id": [9]}, "item": {"id": [99]}})) == 1
    with stops_with("query/id[0] = 99 is not in [0, 10)"):
        through(rules, lambda: {"query": {"id": [99]}, "item": {"id": [99]}})


@pytest.mark.parametrize("policy", ["raise", "drop"])
def test_apply_keeps_a_tuple_of_one(policy):
    guard = token_guard({0: 10}, on_bad_id=policy)
    assert read(lambda: Dataset.from_tensors((7,)).apply(guard)) == [(7,)]


def test_each_feature_has_its_own_bound():
    with stops_with("targets[0] = 15 is not in [0, 10)"):
        through({"inputs": 20, "targets": 10}, lambda: {"inputs": [15], "targets": [15]})


def test_a_name_is_found_in_any_dict_and_an_integer_is_a_tuple_position():
    rules = {"ids": 10, 1: 3}
    assert len(through(rules, lambda: ({"text": {"ids": [9]}, "mask": [-5]}, [2], [-5]))) == 1
    with stops_with("element[1][0] = 3"):
        through(rules, lambda: ({"ids": [9]}, [3]))
    with stops_with("ids[0] = 10"):
        through(rules, lambda: ({"ids": [9]}, [2], {"ids": [10]}))


def test_named_tuples_and_ordered_dicts_keep_their_type():
    pair = collections.namedtuple("Pair", "ids extra")
    (passed,) = through({"ids": 10}, lambda: pair([1], collections.OrderedDict(b=[-1], a=[-1])))
    assert (passed.ids.tolist(), list(passed.extra)) == ([1], ["b", "a"])
    with stops_with("ids[0] = 10"):
        through({"ids": 10}, lambda: pair([10], [0]))


def test_a_direct_eager_call_checks_plain_values_and_leaves_them_alone():
    with eager_mode():
        assert token_guard({"ids": 10})({"ids": [1, 2]}) == {"ids": [1, 2]}
        with stops_with("ids[0,1] = -1 is not in [0, 10)."):
            token_guard({"ids": 10})({"ids": np.array([[1, -1]])})


def test_the_check_survives_a_graph_that_fetches_only_the_ids():
    with tf.Graph().as_default(), tf.Session() as session:
        ids = tf.placeholder(tf.int32)
        checked = after(assert_valid([Watched("embedding", ids, IdRule(10))], "Resize the table."), ids)
        assert session.run(checked, {ids: [9]}).tolist() == [9]
        with stops_with("embedding[0] = 10 is not in [0, 10). Resize the table."):
            session.run(checked, {ids: [10]})


@pytest.mark.parametrize("key", ["target", 2])
def test_a_rule_for_an_absent_feature_is_an_error_that_lists_the_features(key):
    with pytest.raises(ValueError, match=f"rule for {key!r}, but the batch has 0, 'targets', 1"):
        through({key: 10}, lambda: ({"targets": [1]}, [1]))


def test_loaded_rules_check_the_ids_that_are_there_and_must_find_some():
    rules = LoadedRules(input_ids=IdRule(10), inputs=IdRule(10), labels=IdRule(10))
    assert len(through(rules, lambda: {"input_ids": [9], "labels": [-0.5]})) == 1
    with stops_with("input_ids[0] = 10"):
        through(rules, lambda: {"input_ids": [10], "inputs": "text"})
    with pytest.raises(ValueError, match="none of the loaded rules"):
        through(rules, lambda: {"words": [10], "labels": [-0.5]})


def test_loaded_rules_bound_a_label_by_its_choices_and_say_what_they_leave_open(tmp_path):
    config = {**BERT_CONFIG, "architectures": ["BertForMultipleChoice"], "image_token_id": 200}
    rules, ids = load_rules(write_model(tmp_path, config=config)), np.ones((2, 3, 4), np.int64)
    with pytest.warns(UserWarning, match="input_ids may hold the placeholder 200"):
        assert through(rules, lambda: {"input_ids": ids * 200, "labels": [0, 2]})
        with stops_with("labels[1] = 3 is not in [0, 3)", "the choices in input_ids"):
            through(rules, lambda: {"input_ids": ids, "labels": [0, 3]})


def test_a_rule_for_floats_is_an_error():
    with pytest.raises(TypeError, match="ids holds float32 values"):
        through({"ids": 10}, lambda: {"ids": [1.0]})


def test_compiled_code_is_refused_because_its_asserts_never_fire():
    def guard(ids):
        return token_guard({0: 10})(ids)

    with pytest.raises(ValueError, match="Put token_guard in the input pipeline"):
        if RELEASE < (2, 0):
            with tf.Graph().as_default():
                tf.xla.experimental.compile(guard, [tf.placeholder(tf.int32, [1])])
        else:
            with eager_mode():
                tf.function(guard, jit_compile=True)(tf.constant([-1]))


@pytest.mark.parametrize("policy", ["raise", "drop"])
def test_the_off_switch_lets_everything_through(monkeypatch, policy):
    monkeypatch.setenv("T2T_GUARD", "off")
    guard = token_guard({0: 10}, on_bad_id=policy)
    assert read(lambda: Dataset.from_tensor_slices([-1, 3]).apply(guard)) == [-1, 3]
