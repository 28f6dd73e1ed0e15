"""A cut, foreign or hostile checkpoint gets one line."""

import json
import os
import pickle
import tracemalloc
import zipfile

import pytest

from tests.checkpoints import samples
from tests.checkpoints.samples import BERT, refusal, write_model, write_safetensors


def zipped(path, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("archive/data.pkl", content)
    return path


def test_a_cut_or_damaged_safetensors_file_is_refused(tmp_path):
    path = write_safetensors(tmp_path / "m.safetensors", {"wte.weight": (10, 2), "wpe.weight": (4, 2)})
    samples.assert_every_cut_is_refused(path)
    samples.assert_damage_raises_nothing_else(path)


@pytest.mark.parametrize("name", ["m.safetensors", "m.pt", "m.bin", "m.keras", "m.ckpt.index"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><title>403</title>", "it is not a TensorFlow, safetensors, PyTorch or Keras checkpoint"),
        (pickle.dumps({"a": 1}), "it is not a TensorFlow"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"PK\3\4" + bytes(100), "zip archive that is cut short"),
        (b"\xff\xff\xff\xff\0\0\0\0{}", "its header claims to be 4,294,967,295 bytes long"),
    ],
)
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert "holds no matrix" in refusal(zipped(tmp_path / "m.pt", pickle.dumps({"w": Trap()}, protocol)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"), id="a terabyte of bytes"),
        pytest.param(b"\x80\x02Nr\xff\xff\xff\x7f.", id="a far memo slot"),
        pytest.param(b"\x80\x02})" + b"\x85" * 50_000 + b"Ns.", id="a deep key"),
        pytest.param(b"\x80\x02)" + b"\x85" * 50_000 + b".", id="a deep value"),
        pytest.param(b"\x80\x02})" + b"2\x86" * 100 + b"2s.", id="a key that doubles a hundred times"),
        pytest.param(b"\x80\x02]q\0h\0a.", id="a list that holds itself"),
        pytest.param(b"L" + b"9" * 10**6 + b"L\n.", id="a million digits"),
    ],
)
def test_a_hostile_pickle_takes_little_memory(tmp_path, content):
    path = zipped(tmp_path / "m.pt", content, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        assert "m.pt" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shard", ["../other.safetensors", "/other.safetensors", "memory://other", "a\nb", ".."])
def test_a_list_of_shards_cannot_point_outside_its_folder(tmp_path, shard):
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"wte.weight": shard}}))
    assert "is not a file beside it" in refusal(tmp_path)


def test_a_missing_shard_is_named(tmp_path):
    write_safetensors(tmp_path / "a.safetensors", BERT)
    weight_map = {"x": "a.safetensors", "y": "b.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert "b.safetensors: No such file" in refusal(tmp_path)


def test_a_folder_without_one_clear_checkpoint_says_what_to_name(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent")
    assert "holds no weights and no config.json" in refusal(tmp_path)
    for step in (500, 1000):
        (tmp_path / f"checkpoint-{step}").mkdir()
    assert "such as checkpoint-1000" in refusal(tmp_path)
    for name in ("best.safetensors", "last.safetensors"):
        write_safetensors(tmp_path / name, BERT)
    assert "name one of best.safetensors, last.safetensors" in refusal(tmp_path)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/gone/model.ckpt-7"\n')
    assert "points to model.ckpt-7, which is not there" in refusal(tmp_path)


@pytest.mark.parametrize("pattern", ["consolidated.{:02}.pth", "mp_rank_{:02}/model_optim_rng.pt"])
def test_one_rank_of_a_split_model_is_refused_since_it_holds_part_of_the_table(tmp_path, pattern):
    first, second = (tmp_path / pattern.format(rank) for rank in (0, 1))
    for path in (first, second):
        path.parent.mkdir(exist_ok=True)
    assert samples.rows_of(write_safetensors(first, BERT)) == 100
    write_safetensors(second, BERT)
    assert "one rank of a model" in refusal(first) and "one rank of a model" in refusal(second)


@pytest.mark.parametrize("value", [None, -1, 0, 1.5, True, "7", [], {}, {"a": 1}, 2**70])
def test_no_value_in_a_configuration_gives_a_traceback(tmp_path, value):
    keys = ("model_type", "pad_token_id", "max_position_embeddings", "type_vocab_size", "architectures", "id2label")
    for key in (*keys, "num_labels", "text_config", "decoder", "position_embedding_type", "problem_type"):
        config = {**samples.BERT_CONFIG, "model_type": "roberta", "architectures": ["XForTokenClassification"]}
        assert samples.rows_of(write_model(tmp_path, BERT, {**config, key: value})) == 100
    assert "gives no vocab_size" in refusal(write_model(tmp_path / "alone", config={"vocab_size": value}))
