"""A byte-level tokenizer.json, written again as files that no library loads alone."""

import base64
import json
from functools import partial
from pathlib import Path

from t2t_guard.vocab.detokenize import byte_level_token

_BYTE_OF = {byte_level_token(bytes([byte])): byte for byte in range(256)}


def _model(path):
    return json.loads(Path(path).read_bytes())["model"]


def with_merges(path, folder, names=("vocab.json", "merges.txt")):
    model = _model(path)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    (folder / names[0]).write_text(json.dumps(model["vocab"]))
    (folder / names[1]).write_text("\n".join(["#version: 0.2", *merges, ""]), "utf-8")
    return str(folder / names[0])


def without_merges(path, folder):
    (folder / "vocab.json").write_text(json.dumps(_model(path)["vocab"]))
    return str(folder / "vocab.json")


def _in_base64(path):
    vocab = _model(path)["vocab"]
    return [base64.b64encode(bytes(map(_BYTE_OF.get, token))).decode() for token in sorted(vocab, key=vocab.get)]


def as_tiktoken(path, folder):
    """Only for a tokenizer whose ids are in the order of its merges."""
    (folder / "ranks.tiktoken").write_text("".join(f"{token} {rank}\n" for rank, token in enumerate(_in_base64(path))))
    return str(folder / "ranks.tiktoken")


def as_tekken(path, folder):
    vocab = [{"rank": rank, "token_bytes": token} for rank, token in enumerate(_in_base64(path))]
    config = {"default_vocab_size": len(vocab), "default_num_special_tokens": 0}
    (folder / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocab}))
    return str(folder / "tekken.json")


BARE_FORMS = {
    "transformers": with_merges,
    "Megatron": partial(with_merges, names=("gpt2-vocab.json", "gpt2-merges.txt")),
    "OpenAI": partial(with_merges, names=("encoder.json", "vocab.bpe")),
    "alone": without_merges,
    "tiktoken": as_tiktoken,
    "Tekken": as_tekken,
}
