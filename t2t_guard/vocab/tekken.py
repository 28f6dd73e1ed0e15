"""Mistral's `tekken.json`: a block of special ids, then as many of its tiktoken ranks as the size leaves room for."""

import binascii
from typing import Any, Dict

from t2t_guard.vocab.detokenize import byte_level_token, join_byte_level
from t2t_guard.vocab.special_ids import SpecialIds
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Vocabulary

_MAX_SPECIAL_TOKENS = 2**20
_UNLISTED = {0: "<unk>", 1: "<s>", 2: "</s>", 11: "<pad>"}  # The first files do not list their special tokens.


def is_tekken(document: Dict[str, Any]) -> bool:
    return isinstance(document.get("config"), dict) and "default_num_special_tokens" in document["config"]


def parse_tekken(document: Dict[str, Any], name: str) -> Vocabulary:
    try:
        size, first = document["config"]["default_vocab_size"], document["config"]["default_num_special_tokens"]
        if not (0 <= first <= _MAX_SPECIAL_TOKENS and first < size <= first + len(document["vocab"])):
            raise ValueError
        listed = {entry["rank"]: str(entry["token_str"]) for entry in document.get("special_tokens") or ()}
        tokens = {id_: (listed or _UNLISTED).get(id_, f"<SPECIAL_{id_}>") for id_ in range(first)}
        ids = {token: id_ for id_, token in tokens.items()}
        for id_, entry in enumerate(document["vocab"][: size - first], first):
            tokens[id_] = byte_level_token(binascii.a2b_base64(entry["token_bytes"]))
    except (KeyError, TypeError, ValueError):
        raise FormatError("it is a Tekken tokenizer whose sizes or tokens are damaged") from None
    special = SpecialIds(ids.get("<pad>"), ids.get("</s>"), ids.get("<s>"), ids.get("<unk>"), frozenset(range(first)))
    return Vocabulary(size, name, tokens, join_byte_level, special=special, merges_by_id=True)
