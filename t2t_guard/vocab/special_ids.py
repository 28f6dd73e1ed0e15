"""The ids that are not text: pad, EOS, BOS, unknown, and markers such as masks and sentinels."""

import re
from typing import TYPE_CHECKING, Any, Dict, FrozenSet, Iterable, List, Mapping, NamedTuple, Optional

from t2t_guard.vocab.detokenize import join_byte_level

if TYPE_CHECKING:
    from t2t_guard.vocab.vocabulary import Vocabulary


class SpecialIds(NamedTuple):
    """None means that the tokenizer has no such token. For BERT, `bos` is [CLS] and `eos` is [SEP]."""

    pad: Optional[int] = None
    eos: Optional[int] = None
    bos: Optional[int] = None
    unknown: Optional[int] = None
    all: FrozenSet[int] = frozenset()  # Those four, and sentinels, masks and chat markers.


# In lower case, and without the `_` that ends one of tensor2tensor's subwords.
_USUAL_NAMES = {
    "pad": ("<pad>", "[pad]", "<|pad|>", "<|padding|>", "_pad"),
    "eos": ("<eos>", "</s>", "[sep]", "[eos]", "<end>", "<|endoftext|>", "<|end_of_text|>", "_eos"),
    "bos": ("<bos>", "<s>", "[cls]", "[bos]", "<sos>", "<start>", "<|startoftext|>", "<|begin_of_text|>", "_go"),
    "unknown": ("<unk>", "[unk]", "<oov>", "<|unk|>", "_unk"),
}
_ROLE_OF_NAME = {name: role for role, names in _USUAL_NAMES.items() for name in names}
_MARKER = re.compile(r"\u2581?(<\|\w+\|>|<extra_id_[0-9]+>|<(mask|sep|cls)>)_?")
_CAPITALS = re.compile(r"(</?[A-Z]{2,}>|\[/?[A-Z]{2,}\])_?")
_FIRST_WORD = 10
_KEYS_OF_ROLE = {
    "pad": ("pad_token",),
    "eos": ("eos_token", "sep_token"),
    "bos": ("bos_token", "cls_token"),
    "unknown": ("unk_token",),
}
# In the order in which Transformers numbers those that its vocabulary lacks.
_TOKEN_KEYS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
_TOKEN_LIST_KEYS = ("additional_special_tokens", "extra_special_tokens")


def special_ids(roles: Mapping[str, Optional[int]], others: Iterable[int] = ()) -> Optional[SpecialIds]:
    known = {role: id_ for role, id_ in roles.items() if id_ is not None}
    every = frozenset((*known.values(), *others))
    return SpecialIds(all=every)._replace(**known) if every else None  # type: ignore[arg-type]


def resolve(vocabulary: "Vocabulary", settings: Mapping[str, Any], model: Optional[SpecialIds]) -> Optional[SpecialIds]:
    """Each role comes from the first of these that gives it.

    1. `settings`: the names in tokenizer_config.json and special_tokens_map.json.
    2. What the vocabulary file itself marks.
    3. The usual names, such as `<pad>`.
    4. `model`: config.json, which often keeps its class's defaults, and so counts only if it agrees with the rest.
    """
    tokens, stated, named = vocabulary.tokens, vocabulary.special, set(named_tokens(settings))
    candidates = {
        id_: token for id_, token in tokens.items() if token[:1] in "<[_" or token[-1] == ">" or token in named
    }
    id_of = {token: id_ for id_, token in candidates.items()}
    every = {id_of[token] for token in named if token in id_of}
    every |= stated.all if stated else set()
    is_merged = vocabulary.join is join_byte_level
    for id_, token in candidates.items():
        # Among the words, `_pad` is part of a name, and `<s>` is an HTML tag if BPE merged it or the file marks others.
        may_be_word = stated or token[:1] == "_" or (is_merged and id_ < vocabulary.first_added)
        by_name = (id_ < _FIRST_WORD or not may_be_word) and (_usual_role(token) or _CAPITALS.fullmatch(token))
        if by_name or _MARKER.fullmatch(token):
            every.add(id_)

    roles: Dict[str, Optional[int]] = dict.fromkeys(_USUAL_NAMES)
    for id_ in sorted(every, reverse=True):
        role = _usual_role(tokens.get(id_, ""))
        if role:
            roles[role] = id_
    if roles["bos"] is None and tokens.get(roles["eos"]) == "<|endoftext|>":  # type: ignore[arg-type]
        roles["bos"] = roles["eos"]
    if not stated and roles["unknown"] is None and tokens.get(1) == "<EOS>":  # tensor2tensor's whole words.
        roles["unknown"] = next((id_ for id_, token in tokens.items() if token == "UNK"), None)
    if 0 not in tokens and 1 in tokens:  # Keras's word index leaves 0 for padding.
        roles["pad"] = 0
    roles.update(_roles_of(stated))
    for role, keys in _KEYS_OF_ROLE.items():
        given = [_content(settings[key]) for key in keys if key in settings]
        if given:
            roles[role] = next((id_of[token] for token in given if token in id_of), None)

    from_model = _roles_of(model)
    if all(roles[role] in (None, id_) and (id_ in every or not every) for role, id_ in from_model.items()):
        roles.update(from_model)
    # GPT-2 names its EOS as the unknown token, but never writes it for unknown text.
    unknown = roles["unknown"]
    if unknown is not None and (unknown == roles["eos"] or _usual_role(tokens.get(unknown, "")) == "eos"):
        roles["unknown"] = None
    return special_ids(roles, every)


def named_tokens(settings: Mapping[str, Any]) -> List[str]:
    """The special tokens that a tokenizer's settings name, each once."""
    entries = [settings.get(key) for key in _TOKEN_KEYS]
    for key in _TOKEN_LIST_KEYS:
        listed = settings.get(key)
        entries += listed.values() if isinstance(listed, dict) else listed if isinstance(listed, list) else ()
    numbered = settings.get("added_tokens_decoder")
    if isinstance(numbered, dict):
        entries += [entry for entry in numbered.values() if isinstance(entry, dict) and entry.get("special")]
    return list(dict.fromkeys(filter(None, map(_content, entries))))


def _content(entry: Any) -> Optional[str]:
    content = entry.get("content") if isinstance(entry, dict) else entry
    return content if isinstance(content, str) else None


def _usual_role(token: str) -> Optional[str]:
    return _ROLE_OF_NAME.get((token[:-1] if token.endswith(">_") else token).lower())


def _roles_of(special: Optional[SpecialIds]) -> Dict[str, int]:
    return {role: id_ for role in _USUAL_NAMES for id_ in [getattr(special, role, None)] if id_ is not None}
