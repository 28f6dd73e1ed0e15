"""Tokens that Transformers adds to a vocabulary file from the files beside it.

The tokenizer of such a folder writes those ids into good data, so they count. They count only
where they continue this file's numbering, since a folder can also hold another tokenizer's files.
"""

from typing import Dict, Iterator, List, NamedTuple

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.vocab.charsets import FormatError
from t2t_guard.vocab.json_formats import Document, added_tokens, parse_json, tokens_by_id
from t2t_guard.vocab.single_file import as_audit_error, read_document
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


class _Neighbour(NamedTuple):
    name: str
    tokens: Tokens  # All that the file numbers.
    added: Tokens


def find_additions(base: Vocabulary, folder: str) -> Additions:
    neighbours = list(_neighbours(base, folder))
    vocabulary, counted = base, []
    for name, tokens, added in neighbours:
        if base.source in SENTENCEPIECE_NAMES and name in _WHOLE_TOKENIZERS:
            _refuse_if_renumbered(base, folder, name, tokens)
        new = {id_: token for id_, token in added.items() if id_ >= vocabulary.size}
        fills_the_range = new and 2 * len(new) >= max(new) + 1 - vocabulary.size
        if fills_the_range and _mostly_agree(tokens, vocabulary.tokens):
            vocabulary = vocabulary.extended(new)
            counted.append(name)
    implied = {name: max(tokens) + 1 for name, tokens, _ in neighbours if tokens}
    other_sizes = {
        name: size
        for name, size in implied.items()
        if size > vocabulary.size or (name == "tokenizer.json" and size < base.size)
    }
    return Additions(vocabulary, counted, other_sizes)


def has_sentinels(vocabulary: Vocabulary) -> bool:
    return "<extra_id_0>" in "\n".join(vocabulary.tokens.values())


def _neighbours(base: Vocabulary, folder: str) -> Iterator[_Neighbour]:
    for name in (*_WHOLE_TOKENIZERS, "tokenizer_config.json", "added_tokens.json"):
        if name == base.source or (name == "vocab.json" and base.source not in SENTENCEPIECE_NAMES):
            continue
        path = storage.join(folder, name)
        if not storage.is_file(path):
            continue
        document = read_document(path)
        with as_audit_error(path):
            if name == "tokenizer.json":
                added = added_tokens(document)
            elif name == "tokenizer_config.json":
                added = {**_sentinels(document, base), **_configured_tokens(document)}
            elif name == "added_tokens.json":
                added = tokens_by_id(list(document.values()), list(document))
            else:
                added = {}
            tokens = parse_json(document, name).tokens if name in _WHOLE_TOKENIZERS else added
        yield _Neighbour(name, tokens, added)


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


def _refuse_if_renumbered(pieces: Vocabulary, folder: str, name: str, tokens: Tokens) -> None:
    """XLM-R and Marian give the same pieces other ids. Only the user knows which wrote the data."""
    size = max(tokens, default=-1) + 1
    if size == pieces.size or _mostly_agree(tokens, pieces.tokens):
        return
    if 2 * len(set(pieces.tokens.values()).intersection(tokens.values())) > pieces.size:
        raise AuditError(
            f"{storage.join(folder, pieces.source)} has {pieces.size:,} ids, but {name} beside it "
            f"numbers the same pieces differently and has {size:,}; pass {name} if Transformers "
            f"wrote the data, or --vocab_size {pieces.size} if SentencePiece did"
        )
