"""Builders of small vocabulary files."""

import json
import struct

from t2t_guard.vocab import read_vocabulary


def write(folder, name, content):
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content, ensure_ascii=False, indent=1)
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def read(folder, name, content):
    return read_vocabulary(write(folder, name, content))


def lines(tokens):
    return "".join(token + "\n" for token in tokens)


def subwords(tokens):
    return lines(f"'{token}'" for token in ["<pad>_", "<EOS>_", *tokens])


def numbered(tokens, start=0):
    return {token: id_ for id_, token in enumerate(tokens, start)}


def tokenizer(tokens, added=None, decoder=None):
    return {
        "added_tokens": [{"id": id_, "content": token} for token, id_ in (added or {}).items()],
        "decoder": decoder,
        "model": {"type": "BPE", "vocab": numbered(tokens)},
    }


def sentencepiece_model(pieces):
    def field(tag, value):
        return bytes([tag, len(value)]) + value

    score = b"\x15" + struct.pack("<f", -1.5)
    trainer_spec = field(0x12, bytes([0x20, len(pieces)]))
    return b"".join(field(0x0A, field(0x0A, piece.encode()) + score) for piece in pieces) + trainer_spec
