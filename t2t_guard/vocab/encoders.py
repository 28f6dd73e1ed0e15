"""From text back to ids, with the tokenizer's own library."""

import importlib
from typing import Any, Optional

from t2t_guard import storage
from t2t_guard.vocab.single_file import MAX_FILE_BYTES
from t2t_guard.vocab.text import decode_text
from t2t_guard.vocab.vocabulary import Encoder, Vocabulary


class CannotEncode(Exception):
    """The message is a clause that says what is missing."""


class FaultySetup(CannotEncode):
    """The user can mend it: the library is missing or cannot load the file, or a file of merges is wrong."""


def library_encoder(vocabulary: Vocabulary) -> Optional[Encoder]:
    """None if no file of this vocabulary says how to encode."""
    if vocabulary.encoder_source is None:
        return vocabulary.encode
    library, source = vocabulary.encoder_source
    try:
        module = importlib.import_module(library)
    except ImportError:
        raise FaultySetup(f"it needs the tokenizers extra: pip install {library}") from None
    try:
        content = source if isinstance(source, bytes) else storage.read_bytes(source, MAX_FILE_BYTES)
        return _sentencepiece(module, content) if library == "sentencepiece" else _tokenizers(module, content)
    except (KeyboardInterrupt, MemoryError, CannotEncode):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        reason = " ".join(str(error).split())[:200]
        name = vocabulary.source if isinstance(source, bytes) else storage.basename(source)
        raise FaultySetup(f"{library} cannot load {name} ({reason})") from None


def _sentencepiece(module: Any, content: bytes) -> Encoder:
    processor = module.SentencePieceProcessor()
    processor.LoadFromSerializedProto(content)
    return processor.EncodeAsIds


def _tokenizers(module: Any, content: bytes) -> Encoder:
    tokenizer = module.Tokenizer.from_str(decode_text(content))
    if getattr(tokenizer.model, "dropout", None):
        raise CannotEncode("it splits words at random")
    if hasattr(tokenizer, "compile"):  # From 1.0 on.
        compiled = tokenizer.compile()
        return lambda text: list(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None).ids)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
