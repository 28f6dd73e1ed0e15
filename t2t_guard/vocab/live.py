"""A tokenizer in memory, described as its saved files would be. It is not changed, and no library is imported."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Dict, Optional

from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.vocab import detokenize, special_ids
from t2t_guard.vocab.json_formats import Document, inverted, load_json, parse_json
from t2t_guard.vocab.sentencepiece_model import parse_sentencepiece_model
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Tokens, Vocabulary, byte_vocabulary


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    """Takes a tokenizer of transformers, tokenizers, SentencePiece, tiktoken, tensor2tensor or Keras, or a processor.

    Raises:
        AuditError: It is none of those, and has no `vocab_size`.
    """
    name = type(tokenizer).__name__
    try:
        vocabulary = _read(tokenizer, name)
    except FormatError as error:
        raise AuditError(printable(f"cannot use the {name} as a tokenizer: {error}")) from None
    settings = _settings(tokenizer)
    for side in filter(None, (vocabulary, vocabulary.target)):
        side.special = special_ids.resolve(side, settings, None)
    return vocabulary


def _read(tokenizer: Any, name: str) -> Vocabulary:
    has = partial(hasattr, tokenizer)
    whole = _whole(getattr(tokenizer, "backend_tokenizer", tokenizer), name)
    if whole:
        return whole
    if has("get_vocab"):
        return _from_python(tokenizer, name)
    if has("serialized_model_proto"):
        content = tokenizer.serialized_model_proto()
        return replace(parse_sentencepiece_model(content, name), encoder_source=("sentencepiece", content))
    if has("decode_single_token_bytes"):
        return _from_tiktoken(tokenizer, name)
    if has("all_subtoken_strings"):  # tensor2tensor's subwords.
        return _listed(dict(enumerate(tokenizer.all_subtoken_strings)), name, detokenize.join_subwords)
    if has("_id_to_token"):  # Its whole words.
        return _listed(dict(tokenizer._id_to_token), name, " ".join)
    if has("get_vocabulary"):  # Keras.
        return _listed(dict(enumerate(map(str, tokenizer.get_vocabulary()))), name)
    size = getattr(tokenizer, "vocab_size", None)
    if has("tokenizer"):  # A processor, or a SeqIO vocabulary.
        inner = vocabulary_of(tokenizer.tokenizer)
        if size in (None, inner.size):
            return inner
    if type(size) is not int or size < 1:
        raise FormatError("it has neither get_vocab() nor a vocab_size")
    is_bytes = has("num_reserved_ids") and any(kind.__name__ == "ByteTextEncoder" for kind in type(tokenizer).__mro__)
    return byte_vocabulary() if is_bytes and size == byte_vocabulary().size else Vocabulary(size, name)


def _whole(backend: Any, name: str) -> Optional[Vocabulary]:
    """From the text of its `tokenizer.json`. None unless the tokenizers library can write one."""
    try:
        text = backend.to_str()
    except Exception:  # The library raises nothing more specific.
        return None
    return replace(parse_json(load_json(text), name), encoder_source=("tokenizers", text.encode()))


def _from_python(tokenizer: Any, name: str) -> Vocabulary:
    ids = tokenizer.get_vocab()
    is_bytes = all(chr(byte) in ids for byte in range(256)) and chr(256) not in ids  # ByT5.
    keeps_spaces = 10 * sum(token.startswith(" ") for token in ids) > len(ids)  # Mistral's Tekken.
    vocabulary = _listed(inverted(ids), name, detokenize.join_bytes if is_bytes else "".join if keeps_spaces else None)
    if hasattr(tokenizer, "special_tokens_map"):  # transformers.
        # Tokens that are spelt alike, as parts of characters may be, are one entry in get_vocab().
        vocabulary.size = max(vocabulary.size, len(tokenizer))
        vocabulary.encode = partial(tokenizer.encode, add_special_tokens=False)
    if getattr(tokenizer, "separate_vocabs", False):  # Marian.
        vocabulary.target = _listed(inverted(tokenizer.target_encoder), f"{name}'s target vocabulary")
    return vocabulary


def _from_tiktoken(encoding: Any, name: str) -> Vocabulary:
    marked = {encoding.encode_single_token(token): token for token in encoding.special_tokens_set}
    tokens = {}
    for id_ in range(encoding.n_vocab):
        with suppress(KeyError):  # Its special ids leave gaps.
            tokens[id_] = marked.get(id_) or detokenize.byte_level_token(encoding.decode_single_token_bytes(id_))
    vocabulary = _listed(tokens, name, detokenize.join_byte_level)
    vocabulary.special, vocabulary.encode = special_ids.special_ids({}, marked), encoding.encode_ordinary
    return vocabulary


def _listed(tokens: Tokens, name: str, join: Optional[detokenize.Joiner] = None) -> Vocabulary:
    if not tokens:
        raise FormatError("it has no tokens yet")
    return Vocabulary.of(tokens, name, join)


def _settings(tokenizer: Any) -> Document:
    """What transformers would save in tokenizer_config.json: null for a token that was given as None."""
    tokenizer = tokenizer if hasattr(tokenizer, "get_vocab") else getattr(tokenizer, "tokenizer", None)
    if not hasattr(tokenizer, "special_tokens_map"):
        return {}
    settings: Dict[str, Any] = {key: None for key in getattr(tokenizer, "init_kwargs", ()) if key.endswith("_token")}
    added = getattr(tokenizer, "added_tokens_decoder", None)
    marked = [str(token) for token in added.values() if token.special] if isinstance(added, dict) else []
    return {
        **settings,
        **tokenizer.special_tokens_map,
        "extra_special_tokens": [*tokenizer.all_special_tokens, *marked],
    }
