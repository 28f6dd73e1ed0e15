"""Shapes, held to `torch.load` and `safetensors`, on files that they wrote and on published models."""

import argparse

import numpy as np
import pytest

from t2t_guard.checkpoints import read_model
from t2t_guard.schema.tables import Checkpoint
from tests.checkpoints import samples
from tests.checkpoints.samples import rows_of, shapes_of
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
safetensors = import_or_skip("safetensors")
transformers = import_or_skip("transformers")
huggingface_hub = import_or_skip("huggingface_hub")


def by_safetensors(path):
    with safetensors.safe_open(str(path), "pt") as file:
        return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118


def by_torch(state, prefix=""):
    return {prefix + name: tuple(tensor.shape) for name, tensor in state.items()}


def small_bart():
    widths = {f"{half}_{key}": 2 for half in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
    config = transformers.BartConfig(vocab_size=100, d_model=8, max_position_embeddings=16, **widths)
    return transformers.BartForConditionalGeneration(config)


def small_module():
    return torch.nn.ModuleDict({"tok_emb": torch.nn.Embedding(11, 2), "norm": torch.nn.BatchNorm1d(2)})


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_state_dict_has_the_shapes_that_torch_loads(tmp_path, protocol, is_zip, dtype):
    path, state = tmp_path / "pytorch_model.bin", small_bart().to(getattr(torch, dtype)).state_dict()
    torch.save(state, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert shapes_of(tmp_path) == by_torch(torch.load(path, weights_only=False))
    assert rows_of(tmp_path) == 100


def test_parameters_views_and_unusual_types_have_the_shapes_that_torch_loads(tmp_path):
    marked = torch.zeros(3, 4)
    marked.note = "an attribute changes how it is pickled"
    state = {
        "parameter": torch.nn.Parameter(torch.zeros(5, 2)),
        "view": torch.zeros(9, 4)[2:5].t(),
        "scalar": torch.tensor(1),
        "float8": torch.zeros(6, 2, dtype=torch.float8_e4m3fn),
        "marked": marked,
    }
    torch.save(state, tmp_path / "m.pth")
    assert shapes_of(tmp_path / "m.pth") == by_torch(torch.load(tmp_path / "m.pth", weights_only=False))


def test_a_training_checkpoint_gives_the_models_table_and_not_the_optimizers(tmp_path):
    model = small_module()
    optimizer = torch.optim.Adam(model.parameters())
    model["tok_emb"].weight.sum().backward()
    optimizer.step()
    extras = {"args": argparse.Namespace(rate=0.1, names={"a"}), "rng": np.random.get_state(), "step": 10**30}
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), **extras}, tmp_path / "last.pt")
    assert by_torch(model.state_dict(), "model.").items() <= shapes_of(tmp_path).items()
    assert [table.name for table in read_model(str(tmp_path)).tables] == ["model.tok_emb.weight"]


def test_a_model_saved_whole_or_as_torchscript_has_its_state_dicts_names(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(11, 2), torch.nn.Linear(2, 3))
    torch.save(model, tmp_path / "whole.pt")
    torch.jit.trace(model, torch.tensor([1])).save(str(tmp_path / "script.pt"))
    assert shapes_of(tmp_path / "whole.pt") == shapes_of(tmp_path / "script.pt") == by_torch(model.state_dict())


def test_a_sharded_folder_has_the_shapes_of_all_its_shards(tmp_path):
    small_bart().save_pretrained(tmp_path, max_shard_size="4KB")
    shards = sorted(tmp_path.glob("*.safetensors"))
    assert len(shards) > 2
    assert shapes_of(tmp_path) == {name: shape for path in shards for name, shape in by_safetensors(path).items()}


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_cut_or_damaged_file_is_refused(tmp_path, is_zip):
    torch.save(small_module().state_dict(), tmp_path / "m.pt", _use_new_zipfile_serialization=is_zip)
    samples.assert_every_cut_is_refused(tmp_path / "m.pt")
    samples.assert_damage_raises_nothing_else(tmp_path / "m.pt")


@pytest.mark.parametrize(
    ("name", "words", "labels", "types", "max_length"),
    [
        ("openai-community/gpt2", 50257, 50257, 50257, 1024),
        ("google-t5/t5-small", 32128, 32128, None, None),
        ("FacebookAI/roberta-base", 50265, 50265, 1, 512),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", 30522, 2, None, 512),
    ],
)
def test_a_published_model_is_read_where_it_lies(tmp_path, name, words, labels, types, max_length):
    # For the library to read: the real header, and a hole for the weights.
    with huggingface_hub.HfFileSystem().open(f"{name}/model.safetensors", block_size=2**16) as remote:
        length = remote.read(8)
        with open(tmp_path / "copy", "wb") as copy:
            copy.write(length + remote.read(int.from_bytes(length, "little")))
            copy.truncate(remote.size)
    assert shapes_of(f"hf://{name}") == by_safetensors(tmp_path / "copy")
    for path in (f"hf://{name}", f"hf://{name}/config.json"):
        model = read_model(path)
        features = (("input_ids", "token"), ("labels", "label"), ("token_type_ids", "type"))
        assert [getattr(Checkpoint(model).table_for(*feature), "rows", None) for feature in features] == [
            words,
            labels,
            types,
        ]
        assert getattr(model.positions["source"], "max_length", None) == max_length
