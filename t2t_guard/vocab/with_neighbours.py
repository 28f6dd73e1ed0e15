"""The vocabulary at a path, with a note where the files beside it suggest another size."""

from typing import Optional, Sequence

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.vocab.added_tokens import SENTENCEPIECE_NAMES, Additions, find_additions, has_sentinels
from t2t_guard.vocab.single_file import read_file
from t2t_guard.vocab.vocabulary import Vocabulary

# Only files with these names are loaded together with their folder.
_TOKENIZER_NAMES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_NAMES)
_CONFIG_NAMES = ("config.json", "bert_config.json")
_T5_RESERVED_PIECES = ["<pad>", "</s>", "<unk>"]


def read_vocabulary(path: str) -> Vocabulary:
    """Reads a vocabulary, a tokenizer or a model's configuration.

    Raises:
        AuditError: The file cannot be read, is something else, or leaves its size in doubt.
    """
    vocabulary, folder = read_file(path), storage.dirname(path)
    counting = ""
    remarks = [vocabulary.note]
    if not vocabulary.can_decode:
        remarks.append(_compare_with_tokenizer(vocabulary, folder))
    elif vocabulary.source in _TOKENIZER_NAMES:
        additions = find_additions(vocabulary, folder)
        if additions.counted:
            count = additions.vocabulary.size - vocabulary.size
            counting = f", counting {count:,} added by {' and '.join(additions.counted)}"
        vocabulary = additions.vocabulary
        remarks += [_describe_other_size(additions), _compare_with_table(vocabulary, folder)]
    if not counting:
        remarks.append(_sentinel_hint(vocabulary))
    if counting or any(remarks):
        used = f"Used the {vocabulary.size:,} ids of {vocabulary.source}{counting}"
        vocabulary.note = "; ".join(filter(None, [used, *remarks])) + "."
    return vocabulary


def _compare_with_table(tokenizer: Vocabulary, folder: str) -> Optional[str]:
    table = _first_readable(folder, _CONFIG_NAMES)
    if table is None or table.size == tokenizer.size:
        return None
    if table.size > tokenizer.size:
        return f"the model's table in {table.source} has {table.size:,} rows"
    return f"the model's table in {table.source} has only {table.size:,} rows, and must be resized to hold them"


def _compare_with_tokenizer(table: Vocabulary, folder: str) -> Optional[str]:
    tokenizer = _first_readable(folder, _TOKENIZER_NAMES)
    if tokenizer is None:
        return None
    try:
        size = find_additions(tokenizer, folder).vocabulary.size
    except AuditError:
        return None
    return None if size == table.size else f"the tokenizer in {tokenizer.source} has {size:,}"


def _describe_other_size(additions: Additions) -> Optional[str]:
    if not additions.other_sizes:
        return None
    name, size = next(iter(additions.other_sizes.items()))
    return f"{name} beside it implies {size:,}, but its ids do not continue these"


def _sentinel_hint(vocabulary: Vocabulary) -> Optional[str]:
    """T5's own code and SeqIO add the sentinels at run time, and no file records it."""
    if not vocabulary.source.endswith((".model", ".vocab")) or has_sentinels(vocabulary):
        return None
    if [vocabulary.tokens.get(id_) for id_ in range(3)] != _T5_RESERVED_PIECES:
        return None
    return f"if your code adds T5's 100 sentinels, pass --vocab_size {vocabulary.size + 100}"


def _first_readable(folder: str, names: Sequence[str]) -> Optional[Vocabulary]:
    """These files only feed a note, so an unreadable one is skipped."""
    for name in names:
        path = storage.join(folder, name)
        if storage.is_file(path):
            try:
                return read_file(path)
            except AuditError:
                continue
    return None
