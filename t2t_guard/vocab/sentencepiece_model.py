"""SentencePiece's `.model`: a protocol buffer whose field 1 repeats once for each piece."""

from functools import partial
from typing import Iterator, Tuple

from t2t_guard.vocab.charsets import FormatError
from t2t_guard.vocab.detokenize import join_pieces
from t2t_guard.vocab.vocabulary import Tokens, Vocabulary

_PIECE_TAG = _TEXT_TAG = 0x0A
_TRAINER_SPEC_TAG = 0x12
_SCORE_TAG = 0x15
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_DAMAGED = "it is a SentencePiece model that is cut short or damaged"


def is_sentencepiece_model(content: bytes) -> bool:
    """A model opens with a piece, which holds a short text and then a score."""
    if len(content) < 4 or content[0] != _PIECE_TAG or content[2] != _TEXT_TAG:
        return False
    return content.startswith(bytes([_SCORE_TAG]), 4 + content[3])


def parse_sentencepiece_model(content: bytes, name: str) -> Vocabulary:
    tags = [tag for tag, _, _ in _fields(content, 0, len(content))]
    # The settings follow the pieces, so without them the file was cut between two pieces.
    if _TRAINER_SPEC_TAG not in tags:
        raise FormatError(_DAMAGED)
    return Vocabulary(tags.count(_PIECE_TAG), name, partial(_pieces, content), join_pieces)


def _pieces(content: bytes) -> Tokens:
    spans = (span for tag, *span in _fields(content, 0, len(content)) if tag == _PIECE_TAG)
    return {id_: _text_of_piece(content, start, end) for id_, (start, end) in enumerate(spans)}


def _text_of_piece(content: bytes, start: int, end: int) -> str:
    try:
        for tag, text_start, text_end in _fields(content, start, end):
            if tag == _TEXT_TAG:
                return content[text_start:text_end].decode("utf-8", "replace")
    except FormatError:
        pass  # Damage inside a piece leaves the size right, and decoding must not fail.
    return "\ufffd"


def _fields(content: bytes, position: int, end: int) -> Iterator[Tuple[int, int, int]]:
    """Each field's tag, and where its value starts and ends."""
    while position < end:
        tag = content[position]
        if tag == _PIECE_TAG and position + 1 < end and content[position + 1] < 0x80:  # Nearly every field.
            start = position + 2
            position = start + content[position + 1]
        else:
            tag, start = _varint(content, position, end)
            start, position = _value_span(content, tag, start, end)
        if position > end:
            raise FormatError(_DAMAGED)
        yield tag, start, position


def _value_span(content: bytes, tag: int, start: int, end: int) -> Tuple[int, int]:
    field, wire_type = tag >> 3, tag & 7
    if field and wire_type == _LENGTH_DELIMITED:
        length, start = _varint(content, start, end)
        return start, start + length
    if field and wire_type == _VARINT:
        return start, _varint(content, start, end)[1]
    if field and wire_type in _FIXED_WIDTHS:
        return start, start + _FIXED_WIDTHS[wire_type]
    raise FormatError(_DAMAGED)


def _varint(content: bytes, position: int, end: int) -> Tuple[int, int]:
    value = 0
    for index, byte in enumerate(content[position : min(position + 10, end)]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise FormatError(_DAMAGED)
