"""One file, read by itself. Its content picks the format."""

import re
from contextlib import contextmanager
from dataclasses import replace
from typing import Iterator, Optional, Tuple

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.vocab.json_formats import Document, is_tokenizer, load_json, parse_json, parse_token_list
from t2t_guard.vocab.line_formats import is_tiktoken, parse_lines
from t2t_guard.vocab.sentencepiece_model import is_sentencepiece_model, parse_sentencepiece_model
from t2t_guard.vocab.text import FormatError, decode_text
from t2t_guard.vocab.vocabulary import Vocabulary

MAX_FILE_BYTES = 128 * 2**20
_JSON_LIST = re.compile(r'\s*\[\s*"[^\n]*?"[ \t]*,')
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^\n]*?"[ \t]*:')


@contextmanager
def as_audit_error(path: str) -> Iterator[None]:
    """Turns a failure to read or parse into an AuditError that names `path`."""
    try:
        yield
    except OSError as error:
        raise AuditError(f"cannot read the vocabulary {path}: {storage.describe(error)}") from None
    except FormatError as error:
        raise AuditError(f"cannot use {path} as a vocabulary: {error}") from None


def read_file(path: str) -> Vocabulary:
    """Call it inside `as_audit_error`."""
    vocabulary, library = _parse(storage.read_bytes(path, MAX_FILE_BYTES), storage.basename(path))
    return replace(vocabulary, files=(path,), encoder_source=(library, path) if library else None)


def _parse(content: bytes, name: str) -> Tuple[Vocabulary, Optional[str]]:
    """With the library that can encode from this file."""
    if is_sentencepiece_model(content):
        return parse_sentencepiece_model(content, name), "sentencepiece"
    text = decode_text(content)
    is_json = name.lower().endswith(".json")
    if _JSON_LIST.match(text) or (is_json and text.lstrip().startswith("[")):
        return parse_token_list(text, name), None
    if is_json or _JSON_OBJECT.match(text):
        document = load_json(text)
        return parse_json(document, name), "tokenizers" if is_tokenizer(document) else None
    if name.lower().endswith((".model", ".spm")) and not is_tiktoken(text):
        raise FormatError("it is not a SentencePiece model")
    return parse_lines(text, name), None


def read_document(path: str) -> Document:
    with as_audit_error(path):
        return load_json(decode_text(storage.read_bytes(path, MAX_FILE_BYTES)))
