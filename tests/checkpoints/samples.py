"""Checkpoints that need no framework to write, and checks that every format's tests share."""

import json
import random

import numpy as np
import pytest

from t2t_guard.checkpoints import files, read_model
from t2t_guard.errors import AuditError
from t2t_guard.schema.tables import Checkpoint

BERT = {
    "bert.embeddings.word_embeddings.weight": (100, 8),
    "bert.embeddings.position_embeddings.weight": (16, 8),
    "bert.embeddings.token_type_embeddings.weight": (2, 8),
    "bert.encoder.layer.0.output.dense.weight": (8, 32),
}
BERT_CONFIG = {"model_type": "bert", "vocab_size": 100, "type_vocab_size": 2, "max_position_embeddings": 16}


def write_safetensors(path, shapes):
    """The weights are a hole in the file."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * int(np.prod(shape))
        header[name] = {"dtype": "F32", "shape": list(shape), "data_offsets": [start, end]}
    content = json.dumps(header).encode()
    with open(path, "wb") as stream:
        stream.write(len(content).to_bytes(8, "little") + content)
        stream.truncate(8 + len(content) + end)
    return path


def write_model(folder, shapes=None, config=None, tokens=None):
    folder.mkdir(exist_ok=True)
    if shapes is not None:
        write_safetensors(folder / "model.safetensors", shapes)
    if config is not None:
        (folder / "config.json").write_text(json.dumps(config))
    if tokens is not None:
        write_wordpieces(folder / "vocab.txt", tokens)
    return folder


def write_wordpieces(path, size):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    path.write_text("".join(f"{token}\n" for token in [*special, *(f"w{n}" for n in range(len(special), size))]))
    return path


def shapes_of(path):
    return files.read_shapes(files.locate(str(path)).weights)


def rows_of(path, feature="input_ids", role="token"):
    table = Checkpoint(read_model(str(path))).table_for(feature, role)
    return table and table.rows


def facts(model):
    """All that the audit learns from it, without the names of its tensors."""
    sides = ("source", "target")
    words = [{table.rows for table in model.words(side)} for side in sides]
    classes, output = ({table.rows for table in model.with_purpose(purpose)} for purpose in ("classes", "output words"))
    types = [{table.rows for table in model.beside_words("types", side)} for side in sides]
    lengths = [found and (found.max_length, found.ids and found.ids.rows) for found in model.positions.values()]
    rest = model._replace(folder="", source="", tables=(), positions={}, is_live=False)
    return words, classes or output or words[1], types, lengths, rest


def refusal(path):
    with pytest.raises(AuditError) as raised:
        read_model(str(path))
    message = str(raised.value)
    assert message.isprintable() and len(message) < 1000
    return message


def assert_every_cut_is_refused(path):
    content = path.read_bytes()
    for length in sorted({*range(0, len(content), max(1, len(content) // 60)), len(content) - 1}):
        path.write_bytes(content[:length])
        assert path.name in refusal(path)
    path.write_bytes(content)


def assert_damage_raises_nothing_else(path, rounds=400):
    content, chance, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(rounds):
        damaged = bytearray(content)
        for _ in range(chance.choice((1, 2, 20))):
            damaged[chance.randrange(len(damaged))] = chance.choice((0, 1, 0x7F, 0xFF, chance.randrange(256)))
        path.write_bytes(damaged)
        try:
            read_model(str(path))
        except AuditError as error:
            assert str(error).isprintable()
            refused += 1
    assert refused
