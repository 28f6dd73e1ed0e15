"""Every kind of problem, through `dataset` and `input_fn`: once for the miss, once for the false alarm."""

from tests.support import t2t_stack as t2t  # isort: skip


import numpy as np
import pytest
from tensor2tensor.data_generators import image_utils, text_problems
from tensor2tensor.utils import data_reader

from t2t_guard import IdRule, TokenGuardMixin
from tests.support.t2t_stack import batches, examples, guarded, write_shards
from tests.support.tf_stack import read, stops_with, tf

both_paths = pytest.mark.parametrize("path", [examples, batches], ids=["dataset", "input_fn"])
GOOD = {"inputs": [19, 0, 1], "targets": [9, 1]}


def test_message_names_feature_position_value_range_source_and_next_step(data_dir):
    write_shards(data_dir, "tiny_text", [GOOD, {"inputs": [2, 3, 4, 5, -1], "targets": [1]}])
    tail = (
        "= -1 is not in [0, 20) (problem tiny_text, vocab.tiny). "
        f"It is in the dev split. Find the records with: t2t-audit --data_dir {data_dir} --problem tiny_text"
    )
    with stops_with(f"t2t_guard: inputs[4] {tail}"):
        examples(guarded(t2t.TinyText), data_dir)
    with stops_with(f"t2t_guard: inputs[1,4] {tail}"):
        batches(guarded(t2t.TinyText), data_dir)


def test_a_data_dir_that_needs_quoting_stays_out_of_the_suggested_command(data_dir):
    odd = data_dir.with_name("a; b")
    data_dir.rename(odd)
    write_shards(odd, "tiny_text", [{**GOOD, "inputs": [-1]}])
    with stops_with("t2t-audit --data_dir DIR --problem tiny_text"):
        examples(guarded(t2t.TinyText), odd)


@pytest.mark.parametrize(
    "mode, policy", [(t2t.TRAIN, "raise"), (t2t.EVAL, "raise"), (t2t.PREDICT, "raise"), (t2t.EVAL, "drop")]
)
def test_guarded_and_unguarded_batches_are_identical(data_dir, mode, policy):
    chance = np.random.RandomState(0)
    samples = [{k: chance.randint(20, size=chance.randint(1, 25)).tolist() for k in GOOD} for _ in range(200)]
    write_shards(data_dir, "tiny_text", samples)
    # Stock file shuffling interleaves by arrival, so with it not even two unguarded runs agree.
    plain, checked = (
        tf.nest.flatten(batches(problem, data_dir, mode, 30, {"shuffle_files": False}, batch_shuffle_size=8))
        for problem in (t2t.TinyText(), guarded(t2t.TinyText, on_bad_id=policy))
    )
    assert len(plain) > 50
    assert [tensor.dtype for tensor in checked] == [tensor.dtype for tensor in plain]
    np.testing.assert_equal(checked, plain)


@pytest.mark.parametrize("mode", [t2t.TRAIN, t2t.EVAL, t2t.PREDICT])
def test_an_id_that_the_int32_cast_would_hide_is_caught_in_every_mode(data_dir, mode):
    write_shards(data_dir, "tiny_text", [{**GOOD, "targets": [2**32 + 5]}])
    with stops_with("targets[0,0] = 4294967301"):
        batches(guarded(t2t.TinyText), data_dir, mode, limit=1)


def test_building_a_guarded_pipeline_leaves_tensor2tensor_unpatched(data_dir):
    write_shards(data_dir, "tiny_text", [GOOD])
    before = dict(vars(data_reader))
    batches(guarded(t2t.TinyText), data_dir)
    assert vars(data_reader) == before


@both_paths
def test_reversed_problem_checks_inputs_against_target_vocabulary(data_dir, path):
    write_shards(data_dir, "tiny_two_vocabs", [GOOD])
    assert len(path(guarded(t2t.TinyTwoVocabs, was_reversed=True), data_dir)) == 1
    write_shards(data_dir, "tiny_two_vocabs", [{"inputs": [2], "targets": [15]}])
    with stops_with("inputs[", "= 15 is not in [0, 10) (problem tiny_two_vocabs, vocab.small)"):
        path(guarded(t2t.TinyTwoVocabs, was_reversed=True), data_dir)


@pytest.mark.parametrize("was_reversed, bound", [(False, 20), (True, 10)])
def test_copy_problem_checks_only_the_side_that_it_copies(data_dir, was_reversed, bound):
    copied, unused = ("targets", "inputs") if was_reversed else ("inputs", "targets")
    write_shards(data_dir, "tiny_two_vocabs", [{copied: [bound - 1], unused: [-1]}])
    assert len(examples(guarded(t2t.TinyTwoVocabs, was_reversed, was_copy=True), data_dir)) == 1
    write_shards(data_dir, "tiny_two_vocabs", [{copied: [bound], unused: [1]}])
    with stops_with(f"= {bound} is not in [0, {bound})"):
        examples(guarded(t2t.TinyTwoVocabs, was_reversed, was_copy=True), data_dir)


def test_reversed_problem_still_checks_its_context(data_dir):
    write_shards(data_dir, "tiny_context", [{**GOOD, "context": [19]}])
    assert len(examples(guarded(t2t.TinyContext, was_reversed=True), data_dir)) == 1
    write_shards(data_dir, "tiny_context", [{**GOOD, "context": [20]}])
    with stops_with("context[0] = 20 is not in [0, 20)"):
        examples(guarded(t2t.TinyContext, was_reversed=True), data_dir)


@both_paths
def test_packed_problem_checks_tokens_but_not_positions_segments_or_keys(data_dir, path):
    extras = {f"{side}_{kind}": [31] for side in GOOD for kind in ("position", "segmentation")}
    extras["batch_prediction_key"] = [-77]
    write_shards(data_dir, "tiny_packed", [{**GOOD, **extras}])
    assert len(path(guarded(t2t.TinyPacked), data_dir)) == 1
    write_shards(data_dir, "tiny_packed", [{**GOOD, **extras, "targets": [31]}])
    with stops_with("targets[", "= 31"):
        path(guarded(t2t.TinyPacked), data_dir)


def test_packing_on_the_fly_is_checked_before_its_own_int32_cast(data_dir):
    packing = {"pack_dataset": True, "use_custom_ops": False, "max_length": 32}
    write_shards(data_dir, "tiny_text", [GOOD] * 4)
    plain, checked = (examples(problem, data_dir, **packing) for problem in (t2t.TinyText(), guarded(t2t.TinyText)))
    np.testing.assert_equal(checked, plain)
    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [2**32 + 5]}])
    with stops_with("inputs[0] = 4294967301"):
        batches(guarded(t2t.TinyText), data_dir, **packing)


@both_paths
def test_language_model_whose_preprocessing_returns_a_dataset(data_dir, path):
    write_shards(data_dir, "tiny_lm", [{"targets": [2, 3, 4, 19]}])
    assert path(guarded(t2t.TinyLm), data_dir, split_to_length=2)
    write_shards(data_dir, "tiny_lm", [{"targets": [2, 3, 4, 20]}])
    with stops_with("targets[", "= 20"):
        path(guarded(t2t.TinyLm), data_dir, split_to_length=2)


@both_paths
def test_preprocessing_may_fix_a_bad_id_or_make_one(data_dir, path):
    def changing_inputs(change):
        return guarded(t2t.TinyText, preprocess_example=lambda _, e, *__: {**e, "inputs": change(e["inputs"])})

    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [5, -1]}])
    assert len(path(changing_inputs(lambda ids: tf.maximum(ids, 0)), data_dir)) == 1
    write_shards(data_dir, "tiny_text", [GOOD])
    with stops_with("1] = -1"):
        path(changing_inputs(lambda ids: ids - 1), data_dir)


@both_paths
def test_a_subclass_that_overrides_dataset_is_checked_after_its_override(data_dir, path):
    class Shifted(TokenGuardMixin, t2t.TinyText):
        def dataset(self, *args, **kwargs):
            return super().dataset(*args, **kwargs).map(lambda e: {**e, "inputs": e["inputs"] + 1})

    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [-1]}])
    assert len(path(Shifted(), data_dir)) == 1
    write_shards(data_dir, "tiny_text", [GOOD])
    with stops_with("0] = 20"):
        path(Shifted(), data_dir)


def test_an_input_fn_that_bypasses_dataset_is_checked_too(data_dir):
    def feeding(ids):
        def input_fn(self, mode, hparams, **_):
            return tf.data.Dataset.from_tensors(({"inputs": [ids]}, [0]))

        return guarded(t2t.TinyText, input_fn=input_fn)

    assert len(batches(feeding([19]), data_dir)) == 1
    with stops_with("inputs[0,0] = 20"):
        batches(feeding([20]), data_dir)


@pytest.mark.parametrize("modality", ["class_label", "multi_label"])
@pytest.mark.parametrize("bad", [-1, t2t.CLASSES])
def test_class_labels_are_checked_against_the_class_count(data_dir, modality, bad):
    def hparams(self, defaults, model_hparams):
        t2t.TinyClass.hparams(self, defaults, model_hparams)
        defaults.modality["targets"] = modality

    write_shards(data_dir, "tiny_class", [{"inputs": [19], "targets": [label]} for label in range(3)])
    assert len(examples(guarded(t2t.TinyClass, hparams=hparams), data_dir)) == 3
    write_shards(data_dir, "tiny_class", [{"inputs": [19], "targets": [bad]}])
    with stops_with(f"targets[0,0] = {bad} is not in [0, 3) (problem tiny_class)"):
        batches(guarded(t2t.TinyClass, hparams=hparams), data_dir)


def test_images_are_left_alone_and_their_labels_are_not(data_dir):
    class Pictures(image_utils.Image2ClassProblem):
        name, num_classes, num_channels, is_small = "pictures", 3, 1, True

        def preprocess_example(self, example, mode, hparams):
            return {**example, "inputs": tf.reshape(tf.cast(example["inputs"], tf.int64) - 300, [2, 2, 1])}

    with tf.Graph().as_default(), tf.Session() as session:
        png = session.run(tf.image.encode_png(tf.fill([2, 2, 1], np.uint8(255))))
    picture = {"image/encoded": [png], "image/format": ["png"]}
    write_shards(data_dir, "pictures", [{**picture, "image/class/label": [2]}])
    ((features, _),) = batches(guarded(Pictures), data_dir)
    assert (features["inputs"].dtype, features["inputs"].max()) == (np.int32, -45)
    write_shards(data_dir, "pictures", [{**picture, "image/class/label": [3]}])
    with stops_with("targets[0,0] = 3"):
        batches(guarded(Pictures), data_dir)


def test_real_valued_targets_are_left_alone(data_dir):
    class Scores(t2t.Tiny, text_problems.Text2RealProblem):
        name = "scores"

    write_shards(data_dir, "scores", [{"inputs": [19], "targets": [-2.5]}])
    assert examples(guarded(Scores), data_dir)[0]["targets"].item() == -2.5


def test_the_rows_that_vocab_divisor_adds_are_not_valid_ids(data_dir):
    write_shards(data_dir, "tiny_text", [GOOD])
    assert len(batches(guarded(t2t.TinyText), data_dir, vocab_divisor=128)) == 1
    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [20]}])
    with stops_with("= 20 is not in [0, 20)"):
        batches(guarded(t2t.TinyText), data_dir, vocab_divisor=128)


def write_mixture(data_dir, word=19, label=2):
    write_shards(data_dir, "tiny_lm", [{"targets": [word, 1]}])
    write_shards(data_dir, "tiny_class", [{"inputs": [19, 1], "targets": [label]}])


@pytest.mark.parametrize("mode", [t2t.TRAIN, t2t.EVAL])
def test_mixture_passes_its_task_ids_and_shifted_labels(data_dir, mode):
    write_mixture(data_dir)
    mixed = examples(guarded(t2t.TinyMixture), data_dir, mode, limit=40)
    assert {(20, 19, 1), (19, 21, 24)} <= {tuple(example["targets"]) for example in mixed}


@both_paths
@pytest.mark.parametrize("mode", [t2t.TRAIN, t2t.EVAL])
def test_mixture_catches_a_label_before_it_is_shifted_into_a_valid_id(data_dir, path, mode):
    write_mixture(data_dir, label=-1)
    with stops_with("targets[0] = -1 is not in [0, 3)", "--problem tiny_class"):
        path(guarded(t2t.TinyMixture), data_dir, mode, limit=60)


def test_mixture_holds_its_first_task_to_the_vocabulary_without_task_ids(data_dir):
    write_mixture(data_dir, word=21)
    problem = guarded(t2t.TinyMixture)
    assert problem.get_hparams(t2t.model_hparams(data_dir)).vocab_size["targets"] == 25
    with stops_with("targets[0] = 21 is not in [0, 20)"):
        examples(problem, data_dir, limit=2)


def test_scheduled_mixture_checks_each_task_against_its_own_vocabulary(data_dir):
    write_shards(data_dir, "tiny_text", [{**GOOD, "targets": [19]}])
    write_shards(data_dir, "tiny_two_vocabs", [GOOD])
    assert len(examples(guarded(t2t.TinyMixtureV2), data_dir, limit=4)) == 4
    write_shards(data_dir, "tiny_two_vocabs", [{**GOOD, "targets": [19]}])
    with stops_with("targets[0] = 19 is not in [0, 10)"):
        examples(guarded(t2t.TinyMixtureV2), data_dir, limit=4)


def test_a_subclass_can_change_one_rule_and_exempt_another(data_dir):
    class Lenient(TokenGuardMixin, t2t.TinyText):
        def id_rules(self):
            return {"targets": IdRule(super().id_rules()["targets"].vocab_size, allow=(-1,))}

    write_shards(data_dir, "tiny_text", [{"inputs": [99], "targets": [-1]}])
    assert len(batches(Lenient(), data_dir)) == 1
    write_shards(data_dir, "tiny_text", [{"inputs": [99], "targets": [-2]}])
    with stops_with("= -2 is not in [0, 20) and is not the allowed -1 (problem tiny_text, id_rules())"):
        batches(Lenient(), data_dir)


@pytest.mark.parametrize(
    "members, error",
    [
        (
            {"id_rules": lambda _: {"inputs": 20, "target": 20}},
            r"names \['target'\], but the integer features",
        ),
        ({"id_rules": lambda _: {}}, "has nothing to guard"),
        ({"hparams": lambda *_: None}, "has nothing to guard"),
        ({"on_bad_id": "ignore"}, "on_bad_id must be"),
    ],
)
def test_a_guard_that_would_check_less_than_it_was_told_is_an_error(data_dir, members, error):
    write_shards(data_dir, "tiny_text", [GOOD])
    with pytest.raises(ValueError, match=error):
        examples(guarded(t2t.TinyText, **members), data_dir)


def test_the_bounds_are_logged_once(data_dir):
    write_shards(data_dir, "tiny_two_vocabs", [GOOD])
    with t2t.guard_log() as lines:
        for path in (examples, batches):
            path(guarded(t2t.TinyTwoVocabs, name="logged_once"), data_dir)
    assert lines == [
        "t2t_guard: checking inputs in [0, 20) (problem logged_once, vocab.tiny); "
        "targets in [0, 10) (problem logged_once, vocab.small)."
    ]


def test_dropping_leaves_out_single_examples_aloud_and_raises_past_the_share(data_dir, capfd):
    write_shards(data_dir, "tiny_text", [GOOD, {**GOOD, "inputs": [-1]}, GOOD, GOOD])
    ((features, _),) = batches(guarded(t2t.TinyText, on_bad_id="drop", max_drop_share=0.25), data_dir)
    assert features["inputs"][:, 0, 0, 0].tolist() == [19] * 3
    assert "t2t_guard: dropped 1 of 4 examples in this pass" in capfd.readouterr().err
    with stops_with("dropped 1 of 4 examples, more than max_drop_share=0.01"):
        batches(guarded(t2t.TinyText, on_bad_id="drop"), data_dir, t2t.TRAIN, limit=1)


def test_a_mixtures_policy_reaches_its_subtasks(data_dir):
    write_mixture(data_dir)
    write_shards(data_dir, "tiny_class", [{"inputs": [19, 1], "targets": [label]} for label in (-1, 2)])
    mixed = examples(guarded(t2t.TinyMixture, on_bad_id="drop", max_drop_share=0.5), data_dir, limit=2)
    assert mixed[1]["targets"].tolist() == [19, 21, 24]


def test_dataset_is_guarded_in_eager_mode(data_dir):
    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [-1]}])
    with stops_with("inputs[0] = -1"):
        read(lambda: guarded(t2t.TinyText).dataset(t2t.EVAL, str(data_dir)), eager=True)


@both_paths
def test_the_off_switch_lets_a_bad_id_through(data_dir, monkeypatch, path):
    monkeypatch.setenv("T2T_GUARD", "off")
    write_shards(data_dir, "tiny_text", [{**GOOD, "inputs": [-1]}])
    assert len(path(guarded(t2t.TinyText, name="renamed"), data_dir)) == 1
