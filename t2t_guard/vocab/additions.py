"""Tokens that Transformers adds to a vocabulary file from the files beside it.

The tokenizer of such a folder writes those ids into good data, so they count. They count only
where they continue this file's numbering, since a folder can also hold another tokenizer's files.
"""

from typing import Dict, Iterator, List, NamedTuple, Tuple

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.vocab.files import blaming, read_document, read_file
from t2t_guard.vocab.json_formats import Document, added_tokens, parse_json, tokens_by_id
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


class Additions(NamedTuple):
    vocabulary: Vocabulary  # With the added tokens.
    counted: List[str]  # The files that added some.
    passed_over: Dict[str, int]  # The files whose higher ids do not fit, and the size that each implies.


def find_additions(base: Vocabulary, folder: str) -> Additions:
    if base.source in SENTENCEPIECE_NAMES:
        _refuse_if_renumbered(base, folder)
    vocabulary, counted, passed_over = base, [], {}
    for name, declared, added in _declarations(base, folder):
        new = {id_: token for id_, token in added.items() if id_ >= vocabulary.size}
        if not new:
            continue
        fills_the_range = 2 * len(new) >= max(new) + 1 - vocabulary.size
        if fills_the_range and _mostly_agree(declared, vocabulary.tokens):
            vocabulary = vocabulary.extended(new)
            counted.append(name)
        else:
            passed_over[name] = max(new) + 1
    return Additions(vocabulary, counted, passed_over)


def has_sentinels(vocabulary: Vocabulary) -> bool:
    return any(token.endswith("<extra_id_0>") for token in vocabulary.tokens.values())


def _declarations(base: Vocabulary, folder: str) -> Iterator[Tuple[str, Tokens, Tokens]]:
    """A file's name, all the tokens that it numbers, and the added ones among them."""
    for name in ("tokenizer.json", "tokenizer_config.json", "added_tokens.json"):
        path = storage.join(folder, name)
        if name == base.source or not storage.is_file(path):
            continue
        document = read_document(path)
        with blaming(path):
            if name == "tokenizer.json":
                added = added_tokens(document)
                if added and max(added) >= base.size:
                    yield name, parse_json(document, name).tokens, added
            elif name == "tokenizer_config.json":
                added = {**_sentinels(document, base), **_configured_tokens(document)}
                yield name, added, added
            else:
                added = tokens_by_id(zip(document.values(), document))
                yield name, added, added


def _configured_tokens(config: Document) -> Tokens:
    entries = config.get("added_tokens_decoder") or {}
    try:
        pairs = [(int(id_), entry["content"]) for id_, entry in entries.items()]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise FormatError("its added_tokens_decoder is not a map of ids to tokens") from None
    return tokens_by_id(pairs)


def _sentinels(config: Document, base: Vocabulary) -> Tokens:
    """T5 numbers its `extra_ids` downwards from the end."""
    count = config.get("extra_ids")
    if not count or base.source not in SENTENCEPIECE_NAMES or has_sentinels(base):
        return {}
    if type(count) is not int or not 0 < count <= 2**20:
        raise FormatError(f"its extra_ids is {count!r:.40}, which is not a plausible count")
    return {base.size + count - 1 - index: f"<extra_id_{index}>" for index in range(count)}


def _mostly_agree(first: Tokens, second: Tokens) -> bool:
    """Not wholly, because people rename unused tokens."""
    shared = first.keys() & second.keys()
    return 2 * sum(first[id_] == second[id_] for id_ in shared) >= len(shared)


def _refuse_if_renumbered(pieces: Vocabulary, folder: str) -> None:
    """XLM-R and Marian give the same pieces other ids. Only the user knows which wrote the data."""
    for name in ("tokenizer.json", "vocab.json"):
        path = storage.join(folder, name)
        if not storage.is_file(path):
            continue
        other = read_file(path)
        if other.size == pieces.size or _mostly_agree(other.tokens, pieces.tokens):
            return
        if 2 * len(set(pieces.tokens.values()).intersection(other.tokens.values())) > pieces.size:
            raise AuditError(
                f"{storage.join(folder, pieces.source)} has {pieces.size:,} ids, but {name} beside it "
                f"numbers the same pieces differently and has {other.size:,}; pass {name} if Transformers "
                f"wrote the data, or --vocab_size {pieces.size} if SentencePiece did"
            )
