from tests.support import t2t_stack as t2t  # isort: skip

import fnmatch
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from tensor2tensor.data_generators import generator_utils

from t2t_guard import BadIdError, IdRule, audit
from t2t_guard.manifest import ManifestFeature, manifest_name, parse_manifest, vocabulary_hash
from t2t_guard.t2t.mixin import guard_instance
from tests.support.t2t_stack import guard_log, guarded, write_shards, write_vocab
from tests.support.tf_stack import tf

SPECIAL = {"pad": 0, "eos": 1}
GOOD = {"inputs": [19, 1], "targets": [9, 1]}


def generate(problem, data_dir, task_id=None):
    problem.generate_data(str(data_dir), str(data_dir.parent), task_id)


def manifest(data_dir, dataset="tiny_text"):
    return parse_manifest((data_dir / manifest_name(dataset)).read_bytes())


def generated_files(data_dir):
    return sorted(path.name for path in data_dir.iterdir() if not path.name.startswith("vocab."))


def spoiling(number, split=t2t.TRAIN, collect=iter, value=-1, **members):
    """tiny_text, with `value` put into the inputs of one encoded sample."""

    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        samples = collect(t2t.TinyText.generate_encoded_samples(self, data_dir, tmp_dir, dataset_split))
        for n, sample in enumerate(samples):
            yield (
                {**sample, "inputs": [*sample["inputs"], value]} if (n, dataset_split) == (number, split) else sample
            )

    return guarded(t2t.TinyText, generate_encoded_samples=generate_encoded_samples, **members)


def test_guarded_and_stock_generation_write_the_same_records(data_dir):
    contents = []
    for problem in (t2t.TinyText(), guarded(t2t.TinyText)):
        random.seed(0)
        generate(problem, data_dir)
        shards = sorted(data_dir.glob("tiny_text-*"))
        records = [tf.io.tf_record_iterator(str(path)) for path in shards]
        contents.append([[tf.train.Example.FromString(record) for record in shard] for shard in records])
        for path in shards:
            path.unlink()
    assert contents[0] == contents[1] and len(contents[0]) == 3


def test_a_bad_sample_is_refused_with_its_number_and_text(data_dir):
    with pytest.raises(BadIdError) as caught:
        generate(spoiling(7), data_dir)
    assert str(caught.value).startswith(
        "t2t_guard: inputs[3] = -1 is not in [0, 20) (problem tiny_text, vocab.tiny). "
        "It is in sample 7 (from 0) of the source for train, whose text is 'w9 w3'."
    )


def test_the_number_counts_the_source_even_when_samples_are_filtered_out(data_dir):
    def generate_encoded_samples(self, *args):
        for sample in t2t.TinyText.generate_encoded_samples(self, *args):
            if sample["inputs"][0] == 9:
                sample["targets"].append(20)
                yield sample

    with pytest.raises(BadIdError, match=r"sample 7 \(from 0\).*'w9'"):
        generate(guarded(t2t.TinyText, generate_encoded_samples=generate_encoded_samples), data_dir)


def test_a_generator_that_buffers_is_never_blamed_on_another_samples_text(data_dir):
    with pytest.raises(BadIdError, match=r"sample 7 \(from 0\).*whose valid ids decode to 'w9 w3 <EOS>'"):
        generate(spoiling(7, collect=list), data_dir)


def test_a_bad_class_label_is_refused_with_the_text_that_it_labels(data_dir):
    with pytest.raises(BadIdError, match=r"targets\[0\] = 2 is not in \[0, 2\).*sample 2 .*'w4 w3'"):
        generate(guarded(t2t.TinyClass, num_classes=2), data_dir)


def test_floats_in_an_id_feature_are_refused(data_dir):
    problem = guarded(t2t.TinyText, generate_encoded_samples=lambda *_: iter([{**GOOD, "inputs": [2.0]}]))
    with pytest.raises(BadIdError, match=r"inputs\[0\] = 2.0 is not an integer"):
        generate(problem, data_dir)


@pytest.mark.parametrize("already_shuffled", [False, True])
def test_a_failure_in_the_last_split_leaves_nothing_and_a_rerun_starts_afresh(data_dir, already_shuffled):
    with pytest.raises(BadIdError, match="source for dev"):
        generate(spoiling(3, t2t.EVAL, already_shuffled=already_shuffled), data_dir)
    assert generated_files(data_dir) == []
    generate(guarded(t2t.TinyText), data_dir)
    assert sum(manifest(data_dir).shards.values()) == 46


def test_the_manifest_holds_bounds_hashes_and_counts_under_a_name_that_training_ignores(data_dir):
    problem = guarded(t2t.TinyText)
    generate(problem, data_dir)
    written = manifest(data_dir)
    assert written.features == dict.fromkeys(GOOD, ManifestFeature(20, (), "vocab.tiny", SPECIAL))
    assert written.vocabularies == {"vocab.tiny": vocabulary_hash((data_dir / "vocab.tiny").read_bytes())}
    assert written.shards == {
        "tiny_text-train-00000-of-00002": 20,
        "tiny_text-train-00001-of-00002": 20,
        "tiny_text-dev-00000-of-00001": 6,
    }
    assert generated_files(data_dir) == sorted([manifest_name("tiny_text"), *written.shards])
    assert not fnmatch.fnmatch(manifest_name("tiny_text"), problem.filepattern("", t2t.TRAIN))


def test_the_manifest_of_a_reversed_problem_names_features_as_stored(data_dir):
    generate(guarded(t2t.TinyTwoVocabs, was_reversed=True), data_dir)
    assert manifest(data_dir, "tiny_two_vocabs").features == {
        "inputs": ManifestFeature(20, (), "vocab.tiny", SPECIAL),
        "targets": ManifestFeature(10, (), "vocab.small", SPECIAL),
    }


def test_the_manifest_of_a_packed_problem_counts_packed_records_and_exempts_positions(data_dir):
    generate(guarded(t2t.TinyPacked), data_dir)
    written = manifest(data_dir, "tiny_packed")
    assert written.shards["tiny_packed-train-00000-of-00002"] == 2
    assert written.exempt == (
        "inputs_position",
        "inputs_segmentation",
        "targets_position",
        "targets_segmentation",
    )


def test_an_overridden_rule_applies_at_generation_and_reaches_the_manifest(data_dir):
    generate(spoiling(7, id_rules=lambda _: {"inputs": IdRule(20, allow=(-1,))}), data_dir)
    assert manifest(data_dir).features == {"inputs": ManifestFeature(20, (-1,), "vocab.tiny", SPECIAL)}
    assert manifest(data_dir).exempt == ("targets",)


def test_skipped_generation_says_so_and_vouches_for_nothing(data_dir):
    generate(t2t.TinyText(), data_dir)
    with guard_log() as lines:
        generate(guarded(t2t.TinyText), data_dir)
    assert "skipped generation" in lines[-1] and "were not checked" in lines[-1]
    assert manifest_name("tiny_text") not in generated_files(data_dir)


def test_a_rerun_after_the_vocabulary_changed_leaves_the_old_manifest_as_evidence(data_dir):
    generate(guarded(t2t.TinyText), data_dir)
    before = manifest(data_dir)
    write_vocab(data_dir / "vocab.tiny", 21)
    generate(guarded(t2t.TinyText), data_dir)
    assert manifest(data_dir) == before


def write_one_task(self, data_dir, tmp_dir, task_id=-1):
    paths = [self.training_filepaths(data_dir, 8, shuffled=False)[task_id]]
    generator_utils.generate_files([GOOD] * (task_id + 1), paths)
    generator_utils.shuffle_dataset(paths)


def test_tasks_that_run_side_by_side_each_add_their_shard_to_the_manifest(data_dir):
    stock = generator_utils.generate_files
    cls = type(guarded(t2t.TinyText, generate_data=write_one_task))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda task_id: generate(cls(), data_dir, task_id), range(8)))
    assert sorted(manifest(data_dir).shards.values()) == list(range(1, 9))
    assert generator_utils.generate_files is stock


def test_a_task_run_with_a_newer_vocabulary_does_not_vouch_for_older_shards(data_dir):
    generate(guarded(t2t.TinyText, generate_data=write_one_task), data_dir, 0)
    before = manifest(data_dir)
    write_vocab(data_dir / "vocab.tiny", 21)
    with guard_log() as lines:
        generate(guarded(t2t.TinyText, generate_data=write_one_task), data_dir, 1)
    assert manifest(data_dir) == before
    assert "written with another vocabulary" in lines[-1]


def test_shards_written_without_generate_files_are_read_back(data_dir):
    def writing(samples):
        return guarded(t2t.TinyText, generate_data=lambda *_: write_shards(data_dir, "tiny_text", samples))

    with pytest.raises(BadIdError, match=r"inputs\[0\] = 20 .* record 1 of tiny_text-dev-00000-of-00001"):
        generate(writing([GOOD, {**GOOD, "inputs": [20]}]), data_dir)
    assert generated_files(data_dir) == []
    generate(writing([GOOD]), data_dir)
    assert list(manifest(data_dir).shards.values()) == [1, 1]


@pytest.mark.parametrize("exists_at_first", [False, True])
def test_a_vocabulary_that_is_finished_after_the_samples_sets_the_bound(data_dir, exists_at_first):
    def ending_with(size):
        def generate_encoded_samples(*_):
            yield GOOD
            write_vocab(data_dir / "vocab.tiny", size)

        write_vocab(data_dir / "vocab.tiny", 30)
        if not exists_at_first:
            (data_dir / "vocab.tiny").unlink()
        return guarded(t2t.TinyText, generate_encoded_samples=generate_encoded_samples, is_generate_per_split=False)

    with pytest.raises(BadIdError, match=r"= 19 is not in \[0, 19\)"):
        generate(ending_with(19), data_dir)
    generate(ending_with(20), data_dir)
    assert manifest(data_dir).features["inputs"].vocab_size == 20


def test_other_problems_shards_and_samples_past_max_cases_are_not_judged(data_dir):
    def generate_data(self, data_dir, tmp_dir, task_id):
        bad = {**GOOD, "inputs": [99]}
        generator_utils.generate_files([bad], [f"{data_dir}/other-train-00000-of-00001"])
        good = {**GOOD, "inputs": map(int, "23")}
        generator_utils.generate_files([None, good, bad], self.dev_filepaths(data_dir, 1, True), max_cases=1)

    generate(guarded(t2t.TinyText, generate_data=generate_data), data_dir)
    assert manifest(data_dir).shards == {"tiny_text-dev-00000-of-00001": 1}


def test_a_sample_that_preprocessing_fixes_is_written_with_a_warning(data_dir):
    def fix(self, example, mode, hparams):
        return {**example, "inputs": tf.maximum(example["inputs"], 0)}

    with pytest.raises(BadIdError, match="= 20"):
        generate(spoiling(7, value=20, preprocess_example=fix), data_dir)
    with guard_log() as lines:
        generate(spoiling(7, preprocess_example=fix), data_dir)
    assert any("preprocess_example fixes" in line for line in lines)
    assert sum(manifest(data_dir).shards.values()) == 46


def test_dropping_at_generation_is_counted_and_capped(data_dir):
    with pytest.raises(BadIdError, match=r"dropped 1 of 40 samples, more than max_drop_share=0.01"):
        generate(spoiling(7, on_bad_id="drop"), data_dir)
    assert generated_files(data_dir) == []
    with guard_log() as lines:
        generate(spoiling(7, on_bad_id="drop", max_drop_share=0.025), data_dir)
    assert "t2t_guard: dropped 1 of 40 samples for train." in lines
    assert sum(manifest(data_dir).shards.values()) == 45


def test_each_task_of_a_mixture_is_generated_under_its_own_bounds(data_dir):
    mixture = guarded(t2t.TinyMixture)
    mixture.get_hparams(t2t.model_hparams(data_dir))
    generate(mixture, data_dir)
    assert manifest(data_dir, "tiny_lm").features["targets"].vocab_size == 20
    assert manifest(data_dir, "tiny_class").features["targets"] == ManifestFeature(3)


class SelfPickling(t2t.TinyText):
    """As one that hands its own methods to a process pool."""

    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        for sample in self.generate_samples(data_dir, tmp_dir, dataset_split):
            encoders = pickle.loads(pickle.dumps(self)).get_feature_encoders(data_dir)
            yield {feature: encoders[feature].encode(text) for feature, text in sample.items()}


def test_a_problem_guarded_in_place_can_still_be_pickled_while_it_generates(data_dir):
    generate(guard_instance(SelfPickling()), data_dir)
    assert sum(manifest(data_dir).shards.values()) == 46


def test_shards_whose_bounds_need_one_models_hparams_are_kept_but_not_vouched_for(data_dir):
    problem = guarded(t2t.TinyText, hparams=lambda self, defaults, model: model.only_in_my_model)
    with pytest.raises(ValueError, match=r"written but not checked.*only_in_my_model"):
        generate(problem, data_dir)
    assert [name[:9] for name in generated_files(data_dir)] == ["tiny_text"] * 3


def test_generating_with_nothing_to_guard_is_an_error(data_dir):
    with pytest.raises(ValueError, match="nothing to guard"):
        generate(guarded(t2t.TinyText, id_rules=lambda _: {}), data_dir)
    assert generated_files(data_dir) == []


def test_the_off_switch_writes_bad_samples_and_no_manifest(data_dir, monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    generate(spoiling(7), data_dir)
    assert [name[:9] for name in generated_files(data_dir)] == ["tiny_text"] * 3


def test_generation_ends_with_the_warnings_that_the_audit_gives(data_dir):
    def never_ending(self, data_dir, tmp_dir, dataset_split):
        return ({"inputs": [5, 1], "targets": [2 + n % 9] * (2 + n % 5)} for n in range(200))

    with guard_log() as lines:
        generate(guarded(t2t.TinyText, generate_encoded_samples=never_ending), data_dir)
    (warning,) = audit(data_dir).findings
    assert warning.kind == "missing_eos" and "missing_eos in " in lines[-1] and lines[-1].endswith(warning.message)


@pytest.mark.parametrize("parent", [t2t.TinyText, t2t.TinyPacked, t2t.TinyLm, t2t.TinyClass, t2t.TinyTwoVocabs])
def test_generation_of_good_data_logs_its_bounds_and_no_warning(data_dir, parent):
    with guard_log() as lines:
        generate(guarded(parent), data_dir)
    assert [line for line in lines if not line.startswith("t2t_guard: checking ")] == []


def test_a_feature_that_preprocessing_makes_is_not_missing_from_the_shards(data_dir):
    def targets_only(self, data_dir, tmp_dir, dataset_split):
        return ({"targets": [5, 1]} for _ in range(4))

    def copy_targets(self, example, mode, hparams):
        return {**example, "inputs": example["targets"]}

    generate(guarded(t2t.TinyText, generate_encoded_samples=targets_only, preprocess_example=copy_targets), data_dir)
    assert audit(data_dir).status == "clean"
