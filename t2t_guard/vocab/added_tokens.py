"""Tokens that Transformers adds to a vocabulary file from the files beside it.

The tokenizer of such a folder writes those ids into good data, so they count. They count only
where they continue this file's numbering, since a folder can also hold another tokenizer's files.
"""

from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from t2t_guard.errors import AuditError
from t2t_guard.vocab.folder import Folder
from t2t_guard.vocab.json_formats import Document, added_tokens, inverted, parse_json, tokens_by_id
from t2t_guard.vocab.single_file import as_audit_error
from t2t_guard.vocab.special_ids import SpecialIds, named_tokens
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Tokens, Vocabulary

SENTENCEPIECE_NAMES = (
    "spiece.model",
    "tokenizer.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
    "spm.model",
    "source.spm",
    "target.spm",
)
_WHOLE_TOKENIZERS = ("tokenizer.json", "vocab.json")


class Additions(NamedTuple):
    vocabulary: Vocabulary  # With the added tokens.
    counted: List[str]  # The files that added some.
    other_sizes: Dict[str, int]  # The files that imply another size, and that size.
    settings: Document  # Those that name special tokens, unless they are another tokenizer's.


class _Neighbour(NamedTuple):
    name: str
    tokens: Tokens  # All that the file numbers.
    added: Tokens
    special: Optional[SpecialIds] = None


def find_additions(base: Vocabulary, folder: Folder) -> Additions:
    neighbours = list(_neighbours(base, folder))
    vocabulary, counted = base, []
    for name, tokens, added, special in neighbours:
        if base.source in SENTENCEPIECE_NAMES and name in _WHOLE_TOKENIZERS:
            _refuse_if_renumbered(base, folder, name, tokens)
        if not _mostly_agree(tokens, vocabulary.tokens):
            continue
        new = {id_: token for id_, token in added.items() if id_ >= vocabulary.size}
        if new and 2 * len(new) >= max(new) + 1 - vocabulary.size:
            vocabulary = vocabulary.extended(new)
            counted.append(name)
        if name == "tokenizer.json" and not base.encoder_source and tokens.items() >= base.tokens.items():
            vocabulary.encoder_source = "tokenizers", folder.join(name)
        if special and max(special.all) < vocabulary.size:
            vocabulary.special = special
    implied = {neighbour.name: max(neighbour.tokens) + 1 for neighbour in neighbours if neighbour.tokens}
    other_sizes = {
        name: size
        for name, size in implied.items()
        if size > vocabulary.size or (name == "tokenizer.json" and size < base.size)
    }
    if "tokenizer_config.json" in other_sizes:
        return Additions(vocabulary, counted, other_sizes, {})
    name_of_settings, settings = _settings(folder)
    unnumbered = [] if other_sizes else _unnumbered(settings, vocabulary)
    if unnumbered:
        vocabulary = vocabulary.extended(dict(enumerate(unnumbered, vocabulary.size)))
        counted = list(dict.fromkeys([*counted, name_of_settings]))
    return Additions(vocabulary, counted, other_sizes, settings)


def has_sentinels(vocabulary: Vocabulary) -> bool:
    return "<extra_id_0>" in "\n".join(vocabulary.tokens.values())


def _settings(folder: Folder) -> Tuple[str, Document]:
    """As in Transformers, the older special_tokens_map.json rules unless the configuration numbers its tokens."""
    config = folder.document("tokenizer_config.json")
    older = {} if "added_tokens_decoder" in config else folder.document("special_tokens_map.json")
    return "special_tokens_map.json" if older else "tokenizer_config.json", {**config, **older}


def _unnumbered(settings: Document, vocabulary: Vocabulary) -> List[str]:
    """Special tokens that the settings name and no file numbers. Transformers gives them the next ids."""
    named = named_tokens(settings)
    known = set(vocabulary.tokens.values()) if named else set()
    return [token for token in named if token not in known and "\u2581" + token not in known]


def _neighbours(base: Vocabulary, folder: Folder) -> Iterator[_Neighbour]:
    wholes = _WHOLE_TOKENIZERS if base.source in SENTENCEPIECE_NAMES else ("tokenizer.json",)
    for name in (*wholes, "tokenizer_config.json", "added_tokens.json"):
        if name != base.source and folder.has(name):
            with as_audit_error(folder.join(name)):
                yield _neighbour(name, folder.document(name), base)


def _neighbour(name: str, document: Document, base: Vocabulary) -> _Neighbour:
    if name in _WHOLE_TOKENIZERS:
        whole = parse_json(document, name)
        return _Neighbour(name, whole.tokens, added_tokens(document) if name == "tokenizer.json" else {}, whole.special)
    is_config = name == "tokenizer_config.json"
    added = {**_sentinels(document, base), **_configured_tokens(document)} if is_config else inverted(document)
    return _Neighbour(name, added, added)


def _configured_tokens(config: Document) -> Tokens:
    entries = config.get("added_tokens_decoder") or {}
    try:
        ids, tokens = list(map(int, entries)), [entry["content"] for entry in entries.values()]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise FormatError("its added_tokens_decoder is not a map of ids to tokens") from None
    return tokens_by_id(ids, tokens)


def _sentinels(config: Document, base: Vocabulary) -> Tokens:
    """T5 numbers its `extra_ids` downwards from the end."""
    count = config.get("extra_ids")
    if not count or base.source not in SENTENCEPIECE_NAMES or has_sentinels(base):
        return {}
    if type(count) is not int or not 0 < count <= 2**20:
        raise FormatError(f"its extra_ids is {count!r:.40}, which is not a plausible count")
    return {base.size + count - 1 - index: f"<extra_id_{index}>" for index in range(count)}


def _mostly_agree(first: Tokens, second: Tokens) -> bool:
    """Half is enough, because people rename unused tokens."""
    agreements = [token == second[id_] for id_, token in first.items() if id_ in second]
    return 2 * sum(agreements) >= len(agreements)


def _refuse_if_renumbered(pieces: Vocabulary, folder: Folder, name: str, tokens: Tokens) -> None:
    """XLM-R and Marian give the same pieces other ids. Only the user knows which wrote the data."""
    size = max(tokens, default=-1) + 1
    if size == pieces.size or _mostly_agree(tokens, pieces.tokens):
        return
    if 2 * len(set(pieces.tokens.values()).intersection(tokens.values())) > pieces.size:
        raise AuditError(
            f"{folder.join(pieces.source)} has {pieces.size:,} ids, but {name} beside it "
            f"numbers the same pieces differently and has {size:,}; pass {name} if Transformers "
            f"wrote the data, or --vocab_size {pieces.size} if SentencePiece did"
        )
