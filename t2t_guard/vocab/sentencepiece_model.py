"""SentencePiece's `.model`: a protocol buffer whose field 1 repeats once for each piece."""

from contextlib import suppress
from typing import Dict, Tuple

from t2t_guard.protobuf import Malformed, fields
from t2t_guard.vocab.detokenize import join_pieces
from t2t_guard.vocab.special_ids import special_ids
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Vocabulary

_PIECE_TAG = _TEXT_TAG = 0x0A
_TRAINER_SPEC_TAG = 0x12
_SCORE_TAG = 0x15
_TYPE_TAG = _MODEL_TYPE_TAG = 0x18
_UNIGRAM = 1
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
# The trainer's settings name the piece of each role, in fields 46 to 48.
_ROLE_OF_TAG = {46 << 3 | 2: "bos", 47 << 3 | 2: "eos", 48 << 3 | 2: "pad"}


def is_sentencepiece_model(content: bytes) -> bool:
    """A model opens with a piece, which holds a short text and then a score."""
    if len(content) < 4 or content[0] != _PIECE_TAG or content[2] != _TEXT_TAG:
        return False
    return content.startswith(bytes([_SCORE_TAG]), 4 + content[3])


def parse_sentencepiece_model(content: bytes, name: str) -> Vocabulary:
    try:
        return _parse(content, name)
    except Malformed:
        raise FormatError("it is a SentencePiece model that is cut short or damaged") from None


def _parse(content: bytes, name: str) -> Vocabulary:
    tokens: Dict[int, str] = {}
    types, settings = {}, None
    for tag, start, end in fields(content, 0, len(content)):
        if tag == _TRAINER_SPEC_TAG:
            settings = start, end
        elif tag == _PIECE_TAG and end - start > 7 and content[start + 1] == end - start - 7:  # Only text and score.
            tokens[len(tokens)] = content[start + 2 : end - 5].decode("utf-8", "replace")
        elif tag == _PIECE_TAG:
            id_ = len(tokens)
            tokens[id_], types[id_] = _piece(content, start, end)
    # The settings follow the pieces, so without them the file was cut between two pieces.
    if settings is None:
        raise Malformed
    controls = {tokens[id_]: id_ for id_, kind in types.items() if kind == _CONTROL}
    roles = {"unknown": next((id_ for id_, kind in types.items() if kind == _UNKNOWN), None)}
    is_unigram = True
    for tag, start, end in fields(content, *settings):
        if tag == _MODEL_TYPE_TAG:
            is_unigram = content[start] == _UNIGRAM
        if tag in _ROLE_OF_TAG:
            roles[_ROLE_OF_TAG[tag]] = controls.get(content[start:end].decode("utf-8", "replace"))
    markers = [id_ for id_, kind in types.items() if kind == _USER_DEFINED and _is_bracketed(tokens[id_])]
    special = special_ids(roles, [*controls.values(), *markers])
    is_by_frequency = is_unigram and list(types.values()).count(_USER_DEFINED) - len(markers) < 10
    return Vocabulary(len(tokens), name, tokens, join_pieces, special=special, is_by_frequency=is_by_frequency)


def _piece(content: bytes, start: int, end: int) -> Tuple[str, int]:
    """Its text and its type."""
    text, kind = "\ufffd", _NORMAL
    with suppress(Malformed):  # Damage inside a piece leaves the size right, and decoding must not fail.
        for tag, value_start, value_end in fields(content, start, end):
            if tag == _TEXT_TAG:
                text = content[value_start:value_end].decode("utf-8", "replace")
            elif tag == _TYPE_TAG:
                kind = content[value_start]
    return text, kind


def _is_bracketed(piece: str) -> bool:
    return len(piece) > 2 and piece[0] + piece[-1] in ("<>", "[]")
