import pytest

from t2t_guard import token_guard
from tests.support.installed import import_or_skip

seqio = import_or_skip("seqio")
tf = import_or_skip("tensorflow")


def examples(last_target):
    vocabulary = seqio.PassThroughVocabulary(10, eos_id=1)
    rows = {"inputs": [[5, 6], [7, 8]], "targets": [[2, 3], [4, last_target]]}
    features = {name: seqio.Feature(vocabulary) for name in rows}
    rules = {name: feature.vocabulary.vocab_size for name, feature in features.items()}
    task = seqio.Task(
        "guarded",
        seqio.FunctionDataSource(lambda split, shuffle_files: tf.data.Dataset.from_tensor_slices(rows), ["train"]),
        features,
        preprocessors=[seqio.preprocessors.append_eos, token_guard(rules)],
    )
    return list(task.get_dataset({"inputs": 4, "targets": 4}, shuffle=False).as_numpy_iterator())


def test_guard_is_a_preprocessor_of_a_task():
    assert [example["targets"].tolist() for example in examples(9)] == [[2, 3, 1], [4, 9, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"t2t_guard: targets\[1\] = 10 is not in \[0, 10\)"):
        examples(10)
