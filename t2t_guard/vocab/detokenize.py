"""From tokens to text: one function for each way that tokenizers mark the ends of words."""

import re
import sys
import unicodedata
from typing import Callable, Dict, List

Joiner = Callable[[List[str]], str]

_SPACE_MARK = "\u2581"
_SUBWORD_ESCAPE = re.compile(r"\\(u|\\|[0-9]+;)")
_NO_SUCH_CHARACTER = "\u3013"  # What tensor2tensor prints for an escape past the end of Unicode.
_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
_CLINGS_TO_PREVIOUS_WORD = (".", ",", "?", "!", "n't", "'m", "'s", "'ve", "'re")

# Byte-level BPE writes a visible Latin-1 byte as itself, and numbers the others from U+0100.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_OF_CHARACTER = {
    chr(0x100 + _INVISIBLE_BYTES.index(byte) if byte in _INVISIBLE_BYTES else byte): byte for byte in range(256)
}
_CHARACTER_OF_BYTE = {byte: character for character, byte in _BYTE_OF_CHARACTER.items()}


def infer_joiner(tokens: str) -> Joiner:
    """For a file that does not name its tokenizer: the mark that many of its tokens, one per line, bear."""
    joiners: Dict[str, Joiner] = {
        "\n\u0120": join_byte_level,
        "\n" + _SPACE_MARK: join_pieces,
        "\n##": join_wordpieces,
        "</w>\n": join_suffixed,
        "@@\n": join_continued,
    }
    lines = f"\n{tokens}\n"
    count, mark = max((lines.count(mark), mark) for mark in joiners)
    return joiners[mark] if 50 * count >= lines.count("\n") else " ".join


def join_bytes(tokens: List[str]) -> str:
    return "".join(tokens).encode("latin-1", "replace").decode("utf-8", "replace")


def join_subwords(tokens: List[str]) -> str:
    """tensor2tensor: `_` ends a word, and a space is implied between two alphanumeric words."""
    parts = []
    after_alphanumeric = False
    for escaped in filter(None, "".join(tokens).split("_")):
        word = _SUBWORD_ESCAPE.sub(lambda match: _unescape(match.group(1)), escaped)
        alphanumeric = unicodedata.category(word[0])[0] in "LN"
        parts.append(" " + word if alphanumeric and after_alphanumeric else word)
        after_alphanumeric = alphanumeric
    return "".join(parts)


def _unescape(escape: str) -> str:
    if not escape.endswith(";"):
        return "_" if escape == "u" else "\\"
    digits = escape[:-1].lstrip("0") or "0"
    return chr(int(digits)) if len(digits) <= 7 and int(digits) <= sys.maxunicode else _NO_SUCH_CHARACTER


def join_wordpieces(tokens: List[str], prefix: str = "##") -> str:
    """BERT: `##` continues a word."""
    parts = tokens[:1]
    for token in tokens[1:]:
        if token.startswith(prefix):
            parts.append(token[len(prefix) :])
        else:
            parts.append(token if token.startswith(_CLINGS_TO_PREVIOUS_WORD) else " " + token)
    return "".join(parts)


def join_pieces(tokens: List[str]) -> str:
    """SentencePiece: U+2581 is a space, one of which was put in front, and `<0x0A>` is a byte."""
    text = _with_byte_pieces(tokens)
    return (text[1:] if text.startswith(_SPACE_MARK) else text).replace(_SPACE_MARK, " ")


def join_tfds_subwords(tokens: List[str]) -> str:
    """TensorFlow Datasets: a final `_` is a space."""
    return _with_byte_pieces([token[:-1] + " " if token.endswith("_") else token for token in tokens])


def _with_byte_pieces(tokens: List[str]) -> str:
    encoded = b"".join(bytes.fromhex(token[3:5]) if _BYTE_PIECE.fullmatch(token) else _utf8(token) for token in tokens)
    return encoded.decode("utf-8", "replace")


def byte_level_token(content: bytes) -> str:
    return content.decode("latin-1").translate(_CHARACTER_OF_BYTE)


def join_byte_level(tokens: List[str]) -> str:
    """GPT-2: each character stands for one byte."""
    return b"".join(map(_byte_level_bytes, tokens)).decode("utf-8", "replace")


def _byte_level_bytes(token: str) -> bytes:
    try:
        return bytes(_BYTE_OF_CHARACTER[character] for character in token)
    except KeyError:  # Added tokens are stored as plain text.
        return _utf8(token)


def join_suffixed(tokens: List[str], suffix: str = "</w>") -> str:
    """The original BPE: `</w>` ends a word."""
    return "".join(tokens).replace(suffix, " ").rstrip(" ")


def join_continued(tokens: List[str]) -> str:
    """subword-nmt: `@@` ends a piece whose word goes on."""
    return " ".join(tokens).replace("@@ ", "")


def _utf8(token: str) -> bytes:
    return token.encode("utf-8", "replace")
