"""Shapes, held to `tf.train.list_variables`. tensor2tensor's own checkpoints are in tests/t2t."""

from tests.support.tf_stack import tf  # isort: skip

import pytest

from tests.checkpoints import samples
from tests.checkpoints.samples import refusal, rows_of, shapes_of


def listed(path):
    return {name: tuple(shape) for name, shape in tf.train.list_variables(str(path))}


def save(folder, shapes, partitioned=(), step=7, **options):
    with tf.Graph().as_default(), tf.Session() as session:
        for name, shape in shapes.items():
            partitioner = tf.fixed_size_partitioner(3) if name in partitioned else None
            tf.get_variable(name, shape, initializer=tf.zeros_initializer(), partitioner=partitioner)
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(**options).save(session, str(folder / "model.ckpt"), global_step=step)


BERT = {
    "bert/embeddings/word_embeddings": (100, 8),
    "bert/embeddings/word_embeddings/adam_m": (100, 8),
    "bert/embeddings/token_type_embeddings": (2, 8),
    "bert/embeddings/position_embeddings": (16, 8),
    "cls/seq_relationship/output_weights": (2, 8),
    "output_weights": (3, 8),
    "global_step": (),
}


@pytest.mark.parametrize("options", [{}, {"sharded": True}, {"write_version": 1}], ids=str)
def test_a_checkpoint_has_the_shapes_that_tensorflow_lists(tmp_path, options):
    save(tmp_path, BERT, partitioned=["bert/embeddings/word_embeddings"], **options)
    assert shapes_of(tmp_path) == listed(tmp_path) == BERT
    features = {"input_ids": "token", "segment_ids": "type", "label_ids": "label", "next_sentence_labels": "label"}
    assert [rows_of(tmp_path, *feature) for feature in features.items()] == [100, 2, 3, 2]


def test_an_index_of_several_blocks_is_read_whole(tmp_path):
    save(tmp_path, {f"{n:03}_{'x' * 3000}": (n + 1, 2) for n in range(100)})
    assert (tmp_path / "model.ckpt-7.index").stat().st_size > 2**18
    assert shapes_of(tmp_path) == listed(tmp_path)


def test_any_file_of_a_checkpoint_names_it_and_a_moved_folder_gives_its_newest(tmp_path):
    (tmp_path / "é").mkdir()
    save(tmp_path / "é", {"embedding": (5, 2)}, step=9)
    save(tmp_path / "é", {"embedding": (6, 2)}, step=10)
    folder = (tmp_path / "é").rename(tmp_path / "moved") or tmp_path / "moved"
    assert rows_of(folder) == rows_of(folder / "checkpoint") == 6
    for suffix in ("", ".index", ".meta", ".data-00000-of-00001"):
        assert rows_of(folder / f"model.ckpt-9{suffix}") == 5


def test_a_cut_or_damaged_checkpoint_is_refused(tmp_path):
    save(tmp_path, BERT)
    data = tmp_path / "model.ckpt-7.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:-1])
    assert f"{data.name} is cut short" in refusal(tmp_path)
    data.unlink()
    assert rows_of(tmp_path) == 100
    samples.assert_every_cut_is_refused(tmp_path / "model.ckpt-7.index")
    samples.assert_damage_raises_nothing_else(tmp_path / "model.ckpt-7.index")


def test_damage_to_the_format_before_tensorflow_1_raises_nothing_else(tmp_path):
    save(tmp_path, {"embedding": (2, 2)}, write_version=1)
    samples.assert_damage_raises_nothing_else(tmp_path / "model.ckpt-7")
