"""A leak that is planted in good data and then repaired gives a Transformer the loss of the good data."""

from tests.support import t2t_stack as t2t  # isort: skip

import shutil

import pytest
from tensor2tensor.utils import hparams_lib

from t2t_guard import audit
from tests.support.tf_stack import HAS_MODELS, tf

GOOD = [{"inputs": [*range(2, 4 + n % 5), 1], "targets": [*range(9, 10 + n % 4), 1], "id": [n]} for n in range(12)]
LEAKS = {"after": lambda ids: ids + [-1] * (8 - len(ids)), "before": lambda ids: ids[:-1] + [-1] * (8 - len(ids)) + [1]}


@pytest.mark.skipif(not HAS_MODELS, reason="this TensorFlow has no Estimator, so no models")
def test_the_loss_is_that_of_the_good_data(data_dir, tmp_path):
    from tensor2tensor.models import transformer

    def written(name, change):
        shutil.copytree(str(data_dir), str(tmp_path / name))
        rows = [{**row, "inputs": change(row["inputs"]), "targets": change(row["targets"])} for row in GOOD]
        t2t.write_shards(tmp_path / name, "tiny_text", rows)
        return tmp_path / name

    folders = [written("good", list), written("other", lambda ids: ids[:-1] + [0] * (8 - len(ids)) + [1])]
    for name, leak in LEAKS.items():
        source = written(name, leak)
        for mode in ("pad", "strip"):
            folders.append(tmp_path / f"{name}-{mode}")
            assert audit(source, vocab_size=t2t.VOCAB, repair_dir=folders[-1], repair_mode=mode).repair.mended == 24

    hparams, problem = transformer.transformer_tiny(), t2t.TinyText()
    hparams.parse("num_hidden_layers=1,hidden_size=8,filter_size=8,num_heads=1")
    hparams.add_hparam("data_dir", str(data_dir))
    hparams_lib.add_problem_hparams(hparams, problem)
    fed = [[features for features, _ in t2t.batches(problem, folder, batch_size=4096)] for folder in folders]
    with tf.Graph().as_default(), tf.Session() as session:
        features = {name: tf.placeholder(tf.int32, [None, None, 1, 1]) for name in ("inputs", "targets")}
        model = transformer.Transformer(hparams, t2t.EVAL, hparams.problem_hparams)
        loss = model({**features, "target_space_id": tf.constant(1)})[1]["training"]
        session.run(tf.global_variables_initializer())
        good, other, *repaired = (
            session.run(loss, {features[name]: batch[name] for name in features}) for (batch,) in fed
        )
    assert repaired == pytest.approx([good] * 4, rel=1e-5)
    assert other != pytest.approx(good, rel=1e-5)  # Padding that stayed before the EOS would show.
