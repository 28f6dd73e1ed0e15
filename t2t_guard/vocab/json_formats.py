"""Vocabularies in JSON: `tokenizer.json`, `vocab.json`, and a model's configuration."""

import json
from functools import partial
from typing import Any, Dict, List, Mapping, Optional, Sequence

from t2t_guard.rules import INT64_MAX
from t2t_guard.vocab import detokenize
from t2t_guard.vocab.special_ids import SpecialIds, special_ids
from t2t_guard.vocab.tekken import is_tekken, parse_tekken
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Tokens, Vocabulary

Document = Dict[str, Any]

_SIZE_KEYS = ("vocab_size", "decoder_vocab_size", "src_vocab_size", "tgt_vocab_size", "text_vocab_size")
_MAX_CONFIG_KEYS = 1000
_MODEL_PARTS = ("text_config", "encoder", "decoder")


class NoSize(FormatError):
    """It may be a model's configuration that leaves vocab_size at its class's default."""


def load_json(text: str, expected: type = dict) -> Any:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is not valid JSON ({error})") from None
    if not isinstance(document, expected):
        raise FormatError("its JSON is not an object")
    return document


def parse_token_list(text: str, name: str) -> Vocabulary:
    listed = load_json(text, list)
    tokens = tokens_by_id(range(len(listed)), listed)
    if len(tokens) < 2:
        raise FormatError("it is a list of fewer than two tokens")
    if 2 * sum(len(token.split()) > 1 for token in listed) > len(listed):
        raise FormatError(f"it is a list of texts, such as {max(listed[:9], key=len)[:40]!r}, not of tokens")
    return Vocabulary.of(tokens, name)


def parse_json(document: Document, name: str) -> Vocabulary:
    """The content decides, because `model` and `vocab_size` can be tokens and files get renamed."""
    if not name.endswith("config.json") and _is_token_map(document):
        return Vocabulary.of({id_: token for token, id_ in document.items()}, name)
    if is_tokenizer(document):
        return _parse_tokenizer(document, name)
    if is_tekken(document):
        return parse_tekken(document, name)
    if name.endswith("vocab.json") or len(document) > _MAX_CONFIG_KEYS:
        inverted(document)  # Names the entry at fault, if it is one.
        raise FormatError("its values are not token ids: distinct integers that count up from about 0")
    size = _table_size(document)
    return Vocabulary(size, name, special=special_ids_of_model(document, size))


def is_tokenizer(document: Document) -> bool:
    return isinstance(document.get("model"), dict) and "vocab" in document["model"]


def tokens_by_id(ids: Sequence[Any], tokens: Sequence[Any]) -> Tokens:
    """Pairs up ids and tokens that came from JSON, and checks them."""
    well_typed = set(map(type, ids)) == {int} and set(map(type, tokens)) == {str}
    if not (well_typed and min(ids) >= 0 and max(ids) < INT64_MAX):
        for id_, token in zip(ids, tokens):
            if type(id_) is not int or not 0 <= id_ < INT64_MAX or not isinstance(token, str):
                raise FormatError(f"it gives the token {token!r:.40} the id {id_!r:.40}")
    return dict(zip(ids, tokens))


def inverted(ids: Mapping[str, Any]) -> Tokens:
    return tokens_by_id(list(ids.values()), list(ids))


def added_tokens(tokenizer: Document) -> Tokens:
    entries = tokenizer.get("added_tokens") or ()
    try:
        return tokens_by_id([entry["id"] for entry in entries], [entry["content"] for entry in entries])
    except (KeyError, TypeError):
        raise FormatError("its added_tokens are not a list of ids and contents") from None


def _is_token_map(document: Document) -> bool:
    """Ids mostly differ and leave few gaps, unlike word counts and a model's dimensions."""
    if set(map(type, document.values())) != {int}:
        return False
    ids = set(document.values())
    return len(ids) > max(1, 0.9 * len(document)) and min(ids) >= 0 and max(ids) < 2 * len(ids)


def _parse_tokenizer(tokenizer: Document, name: str) -> Vocabulary:
    entries = tokenizer["model"]["vocab"]
    if isinstance(entries, dict):
        tokens = inverted(entries)
    elif isinstance(entries, list) and all(isinstance(entry, list) and entry for entry in entries):
        tokens = tokens_by_id(range(len(entries)), [entry[0] for entry in entries])  # Unigram: [piece, score].
    else:
        raise FormatError("its model.vocab is neither a map of tokens to ids nor a list of scored pieces")
    added = added_tokens(tokenizer)
    last_listed = max(tokens, default=-1)
    tokens.update(added)
    if not tokens:
        raise FormatError("it is a tokenizer that has no tokens yet")
    size, packed_size = max(tokens) + 1, last_listed + 1 + sum(id_ > last_listed for id_ in added)
    note = None
    if packed_size < size:
        note = f"its added_tokens skip some ids, and a library that closes the gap has only {packed_size:,}"
    join = _joiner_of_decoder(tokenizer.get("decoder"))
    vocabulary = Vocabulary(size, name, tokens, join, note, _special_ids_of_tokenizer(tokenizer, tokens))
    if isinstance(entries, list):  # Converters may reorder a Unigram model's pieces, so the scores must say it.
        scores = [entry[-1] for entry in entries[:1000] if isinstance(entry[-1], float) and entry[-1] < 0]
        vocabulary.is_by_frequency = len(scores) > 500 and scores == sorted(scores, reverse=True)
    return vocabulary


def _special_ids_of_tokenizer(tokenizer: Document, tokens: Tokens) -> Optional[SpecialIds]:
    marked = [entry["id"] for entry in tokenizer.get("added_tokens") or () if entry.get("special")]
    model = tokenizer["model"]
    roles = {
        "pad": _at(tokenizer, "padding", "pad_id"),
        "unknown": _at(model, "unk_id") if "unk_id" in model else _at(model, "vocab", model.get("unk_token")),
    }
    # Padding that was enabled without naming a token has id 0, whatever that is.
    if type(roles["pad"]) is not int or tokens.get(roles["pad"]) != _at(tokenizer, "padding", "pad_token"):
        roles["pad"] = None
    for step in _steps(tokenizer.get("post_processor"), "processors"):
        for role, key, place in (("bos", "cls", 0), ("eos", "sep", -1)):
            template_token = _at(step, "single", place, "SpecialToken", "id")
            found = _at(step, "special_tokens", template_token, "ids", 0) if template_token else _at(step, key, 1)
            roles[role] = roles.get(role) if found is None else found
    return special_ids({role: id_ for role, id_ in roles.items() if type(id_) is int and id_ in tokens}, marked)


def special_ids_of_model(config: Document, size: int) -> Optional[SpecialIds]:
    """`eos_token_id` may list several ids. Those past `size` are defaults of the class, left from a larger table."""
    parts = [config, *(config.get(key) for key in _MODEL_PARTS)]
    roles, every = {}, []
    for role, key in (("pad", "pad"), ("eos", "sep"), ("eos", "eos"), ("bos", "cls"), ("bos", "bos")):
        given = next((id_ for id_ in (_at(part, f"{key}_token_id") for part in parts) if id_ is not None), None)
        ids = [id_ for id_ in (given if isinstance(given, list) else [given]) if type(id_) is int and id_ >= 0]
        if ids:
            roles[role] = ids[0]
            every += ids
    return special_ids({role: id_ for role, id_ in roles.items() if id_ < size}, (id_ for id_ in every if id_ < size))


def _at(value: Any, *keys: Any) -> Any:
    """What lies at that path in a JSON value, or None."""
    try:
        for key in keys:
            value = value[key]
    except (IndexError, KeyError, TypeError):
        return None
    return value


def _steps(component: Any, key: str) -> List[Document]:
    """A tokenizer's component is one step, or a sequence of them under `key`."""
    steps = component.get(key, [component]) if isinstance(component, dict) else []
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def _joiner_of_decoder(decoder: Any) -> detokenize.Joiner:
    for step in _steps(decoder, "decoders"):
        kind = step.get("type")
        if kind == "ByteLevel":
            return detokenize.join_byte_level
        if kind in ("Metaspace", "ByteFallback", "Replace"):
            return detokenize.join_pieces
        if kind == "WordPiece":
            prefix = str(step.get("prefix", "##"))
            return detokenize.join_wordpieces if prefix == "##" else partial(detokenize.join_wordpieces, prefix=prefix)
        if kind == "BPEDecoder":
            suffix = str(step.get("suffix", "</w>"))
            return detokenize.join_suffixed if suffix == "</w>" else partial(detokenize.join_suffixed, suffix=suffix)
        if kind == "Fuse":
            return "".join
    return " ".join


def _table_size(config: Document) -> int:
    parts = {"": config, **{f"{key}.": config.get(key) for key in _MODEL_PARTS}}
    sizes = {
        prefix + key: part[key]
        for prefix, part in parts.items()
        if isinstance(part, dict)
        for key in _SIZE_KEYS
        if part.get(key) is not None
    }
    if not sizes:
        raise NoSize("it has no vocab_size, and is neither a tokenizer nor a map of tokens to ids")
    for key, size in sizes.items():
        if type(size) is not int or not 0 < size <= INT64_MAX:
            raise FormatError(f"its {key} is {json.dumps(size):.40}, which is not a positive integer")
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{key} is {size}" for key, size in sizes.items())
        raise FormatError(f"it gives several sizes ({listed}); pass --vocab_size FEATURE=N for each feature")
    more = config.get("additional_vocab_size")  # Idefics keeps its added tokens in a second table.
    return next(iter(sizes.values())) + (more if type(more) is int and 0 < more < 2**32 else 0)
