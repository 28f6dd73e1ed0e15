"""Vocabularies with one token on each line: tensor2tensor's, BERT's, fairseq's, tiktoken's and others."""

import binascii
import re
from typing import Callable, List

from t2t_guard.vocab import detokenize
from t2t_guard.vocab.special_ids import SpecialIds
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.tfds_formats import parse_tfds
from t2t_guard.vocab.vocabulary import Doubt, Tokens, Vocabulary

FAIRSEQ_NAME = re.compile(r"(.+\.)?dict(\..+)?\.txt", re.IGNORECASE)
_FAIRSEQ_RESERVED = ["<s>", "<pad>", "</s>", "<unk>"]
_FAIRSEQ_LINE = re.compile(r"(.*) (-?[0-9]+)( #fairseq:overwrite)?")
_TIKTOKEN_START = re.compile(r"[A-Za-z0-9+/]{2}== 0[ \t\r]*\n[A-Za-z0-9+/]{2}== 1[ \t\r]*(\n|$)")
_SAMPLE_CHARACTERS = 4096
_MOST_SPECIAL_TOKENS = 2048  # That follow a tiktoken file's ranks. Llama 3 has 256, and Llama 4 has this many.
_QUOTES = ("'", '"')
_SCORE = re.compile(r"-?[0-9]+([.,][0-9]+)?(e[-+]?[0-9]+)?", re.IGNORECASE)
_SEVERAL_FIELDS = re.compile(r"\S[ \t]+\S|\S[,;][0-9]+$")


def parse_lines(text: str, name: str) -> Vocabulary:
    """Lines end at a line feed alone, as in TensorFlow: U+2028 and form feeds can be tokens."""
    if "\r" in text:
        if text.count("\r") > 2 * text.count("\n"):
            raise FormatError("its lines end in a bare carriage return; save it with LF or CRLF")
        text = text.replace("\r", "")
    sample = [line for line in text[:_SAMPLE_CHARACTERS].split("\n") if line.strip()]

    tfds = parse_tfds(text, name)
    if tfds:
        return tfds
    if is_tiktoken(text):
        return _parse_tiktoken(text, name)
    if (FAIRSEQ_NAME.fullmatch(name) and sample and _FAIRSEQ_LINE.fullmatch(sample[0].rstrip())) or (
        "\nmadeupword0000 0" in text[-_SAMPLE_CHARACTERS:]
    ):
        return _parse_fairseq(text, name)
    if name.endswith(".tokens"):
        return _one_per_line(text, name, str.strip, " ".join)
    if ".subwords" in name or _looks_like_subwords(sample):
        return _one_per_line(text, name, _unquoted, detokenize.join_subwords)
    if _looks_like_scored_pieces(sample):
        return Vocabulary.of(_scored_pieces(text), name, detokenize.join_pieces)
    if _looks_like_probabilities(sample):
        text = re.sub(r"\t.*", "", text)
    else:
        _reject_other_text(sample, _line_count(text))
    return _one_per_line(text, name, str.strip, detokenize.infer_joiner(text))


def _one_per_line(text: str, name: str, token: Callable[[str], str], join: detokenize.Joiner) -> Vocabulary:
    """Tokenizers count blank lines at the end, but an editor may have added them after the model was built."""
    tokens, filled = dict(enumerate(map(token, _lines(text)))), _line_count(text.rstrip(" \t\n"))
    doubt = Doubt(filled, len(tokens), "it ends in blank lines, which count as ids")
    return Vocabulary.of(tokens, name, join, doubt=doubt if filled < len(tokens) else None)


def is_tiktoken(text: str) -> bool:
    """Each line is a token in base64 and its rank, and the first tokens are single bytes."""
    return bool(_TIKTOKEN_START.match(text))


def _parse_tiktoken(text: str, name: str) -> Vocabulary:
    tokens = {}
    for number, line in enumerate(_lines(text), start=1):
        if line.strip():
            try:
                token, rank = line.split()
                tokens[int(rank)] = detokenize.byte_level_token(binascii.a2b_base64(token))
            except ValueError:
                raise FormatError(f"line {number:,} is not a token in base64 and its rank") from None
    vocabulary = Vocabulary.of(tokens, name, detokenize.join_byte_level, merges_by_id=True)
    reason = "tiktoken's special tokens are not in the file, so pass --vocab_size if the data has any"
    vocabulary.doubt = Doubt(vocabulary.size, vocabulary.size + _MOST_SPECIAL_TOKENS, reason)
    return vocabulary


def _parse_fairseq(text: str, name: str) -> Vocabulary:
    """Each line is a token and its count. Four reserved ids come before the first."""
    listed, counts = list(_FAIRSEQ_RESERVED), []
    for number, line in enumerate(_lines(text.rstrip()), start=1):
        fields = _FAIRSEQ_LINE.fullmatch(line.rstrip())
        if fields is None:
            raise FormatError(f"line {number:,} is not a token, a space and a count, as in fairseq's dictionaries")
        if fields[1] in _FAIRSEQ_RESERVED and not fields[3]:
            raise FormatError(f"it lists {fields[1]}, so it is not fairseq's dictionary; pass --vocab_size")
        listed.append(fields[1])
        counts.append(fields[2])
    if len(counts) > 2 and any(counts == list(map(str, range(first, first + len(counts)))) for first in (0, 1)):
        raise FormatError("its lines end in ids, where fairseq's dictionaries have counts; pass --vocab_size")
    special = SpecialIds(pad=1, eos=2, bos=0, unknown=3, all=frozenset(range(4)))
    return Vocabulary.of(dict(enumerate(listed)), name, special=special)


def _line_count(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def _lines(text: str) -> List[str]:
    return (text[:-1] if text.endswith("\n") else text).split("\n")


def _unquoted(line: str) -> str:
    line = line.rstrip()
    return line[1:-1] if _is_quoted(line) else line


def _is_quoted(line: str) -> bool:
    return line.startswith(_QUOTES) and line.endswith(line[0])


def _looks_like_subwords(sample: List[str]) -> bool:
    first = [line.rstrip() for line in sample[:8]]
    return "<pad>_" in first[:1] or (len(first) > 1 and all(map(_is_quoted, first)))


def _looks_like_scored_pieces(sample: List[str]) -> bool:
    """Reserved pieces score 0 and learned ones less, which sets scores apart from counts and ids."""
    scores = [line.rpartition("\t")[2].strip() for line in sample[:-1] or sample if "\t" in line]
    return 2 * len(scores) >= len(sample) > 0 and all(score == "0" or score[:1] == "-" for score in scores)


def _looks_like_probabilities(sample: List[str]) -> bool:
    """As Lingvo writes them. Fractions set them apart from counts and ids."""
    scores = [line.partition("\t")[2].strip() for line in sample[:-1] or sample if "\t" in line]
    if 2 * len(scores) < len(sample) - 1 or not all(map(_SCORE.fullmatch, scores)):
        return False
    return any(not float(score.replace(",", ".")).is_integer() for score in scores)


def _scored_pieces(text: str) -> Tokens:
    pieces = []
    for number, line in enumerate(_lines(text), start=1):
        if not line.strip():
            continue
        piece, tab, score = line.rstrip().rpartition("\t")
        if not tab or not _SCORE.fullmatch(score):
            raise FormatError(f"line {number:,} is not a piece, a tab and a score; pass the .model file")
        pieces.append(piece or "\n")  # The piece that is a line feed is written unescaped.
    return dict(enumerate(pieces))


def _reject_other_text(sample: List[str], size: int) -> None:
    """A corpus or a table of counts has lines too, but their number is not a vocabulary size."""
    with_fields = [line for line in sample if _SEVERAL_FIELDS.search(line)]
    if 2 * len(with_fields) > len(sample):
        raise FormatError(
            f"its lines hold several fields, such as {with_fields[0][:40]!r}, where one token is expected"
        )
    if size < 2:
        raise FormatError("it has a single line, where one token per line is expected")
