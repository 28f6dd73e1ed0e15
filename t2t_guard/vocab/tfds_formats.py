"""The `.subwords`, `.tokens` and `.bytes` files of TensorFlow Datasets' text encoders. Id 0 is always padding."""

import json
import re
from typing import List, Optional

from t2t_guard.vocab.detokenize import join_tfds_subwords
from t2t_guard.vocab.special_ids import special_ids
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Vocabulary

_HEADER = re.compile(r"### (Subword|Token|Byte)TextEncoder[ \t]*\n### Metadata: (.*)\n?")
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_MAX_BUCKETS = 2**24


def parse_tfds(text: str, name: str) -> Optional[Vocabulary]:
    """None unless the text opens with their two header lines."""
    header = _HEADER.match(text)
    if header is None:
        return None
    lines = text[header.end() :].split("\n")
    if not lines[-1]:
        lines.pop()
    if header[1] == "Token":
        return _whole_words(lines, header[2], name)
    if header[1] == "Subword":
        lines = list(filter(None, (line.strip()[1:-1] for line in lines)))
    tokens = dict(enumerate(["<pad>", *lines, *_BYTES]))
    return Vocabulary.of(tokens, name, join_tfds_subwords, special=special_ids({"pad": 0}))


def _whole_words(lines: List[str], metadata: str, name: str) -> Vocabulary:
    """Unknown words are hashed into buckets, which follow the listed words."""
    try:
        buckets = json.loads(metadata).get("oov_buckets", 1)
    except (AttributeError, RecursionError, ValueError):
        buckets = None
    if type(buckets) is not int or not 0 <= buckets <= _MAX_BUCKETS:
        raise FormatError("its Metadata line does not give a plausible oov_buckets")
    tokens = dict(enumerate(["<pad>", *map(str.strip, lines), *["UNK"] * buckets]))
    special = special_ids({"pad": 0, "unknown": len(lines) + 1 if buckets == 1 else None})
    return Vocabulary.of(tokens, name, " ".join, special=special)
