"""The vocabulary at a path, completed from the files beside it, with a note where they suggest another size."""

import errno
import re
from typing import Iterator, List, Optional

from t2t_guard import storage
from t2t_guard.errors import AuditError
from t2t_guard.storage import hub
from t2t_guard.storage.entry import Kind
from t2t_guard.vocab import special_ids
from t2t_guard.vocab.added_tokens import SENTENCEPIECE_NAMES, Additions, find_additions, has_sentinels
from t2t_guard.vocab.by_name import CONFIG_NAMES, find_vocabulary
from t2t_guard.vocab.folder import Folder
from t2t_guard.vocab.json_formats import NoSize
from t2t_guard.vocab.single_file import as_audit_error, read_file
from t2t_guard.vocab.vocabulary import Doubt, Vocabulary

# Only files with these names are loaded together with their folder.
_TOKENIZER_NAMES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_NAMES)
_NAMES_IN_FOLDER = (*_TOKENIZER_NAMES, "tekken.json")  # A folder stands for the first that it holds.
_T5_RESERVED_PIECES = ["<pad>", "</s>", "<unk>"]
_DEFAULT_RESERVED_PIECES = ["<unk>", "<s>", "</s>"]
_XLM_R_PIECES = 250_000


def read_vocabulary(path: str) -> Vocabulary:
    """Reads a vocabulary, a tokenizer or a model's configuration, given as a file or as its folder.

    Raises:
        AuditError: The file cannot be read, is something else, or leaves its size in doubt.
    """
    with as_audit_error(path):
        path = hub.resolve(path)
    path = _file_in(path) or path
    folder = Folder(storage.dirname(path))
    with as_audit_error(path):
        try:
            base = read_file(path)
        except NoSize:  # transformers leaves a size out of the file where it is the default of the model's class.
            tokenizer = tokenizer_in(folder.path) if storage.basename(path) in CONFIG_NAMES else None
            if tokenizer is None:
                raise
            return tokenizer
    return _completed(base, folder)


def tokenizer_in(folder: str) -> Optional[Vocabulary]:
    """None if the folder holds no file with a tokenizer's usual name."""
    name = next(filter(Folder(folder).has, _NAMES_IN_FOLDER), None)
    return read_vocabulary(storage.join(folder, name)) if name else None


def _completed(base: Vocabulary, folder: Folder) -> Vocabulary:
    vocabulary, counting = base, ""
    remarks: List[Optional[str]] = []
    base.doubt = base.doubt or _sentinels_doubt(base)
    if not base.can_decode:
        remarks = [_complete_table(base, folder)]
    elif base.source in _TOKENIZER_NAMES:
        additions = find_additions(base, folder)
        vocabulary = additions.vocabulary
        if additions.counted:
            counting = f", counting {vocabulary.size - base.size:,} added by {' and '.join(additions.counted)}"
        remarks = list(_left_out(additions, folder))
        table = folder.first_readable(CONFIG_NAMES)
        _complete_tokenizer(additions, folder, table)
        remarks.append(_compare_with_table(vocabulary, table))
        if additions.settings.get("separate_vocabs") is True and base.source == "vocab.json":  # Marian.
            vocabulary.target = read_vocabulary(folder.join("target_vocab.json"))
            vocabulary.files += vocabulary.target.files
    else:
        base.special = special_ids.resolve(base, {}, None)
        _add_merges(base, folder)
    doubt = vocabulary.doubt.reason if vocabulary.doubt else None
    remarks = [base.note, *remarks, doubt, None if counting else _renumbering_hint(base)]
    if counting or any(remarks):
        used = f"Used the {vocabulary.size:,} ids of {vocabulary.source}{counting}"
        vocabulary.note = "; ".join(filter(None, [used, *remarks])) + "."
    return vocabulary


def _file_in(path: str) -> Optional[str]:
    """The file that a folder stands for; None if `path` is no folder."""
    try:
        is_folder: Optional[bool] = storage.look_up(path).kind is Kind.FOLDER
    except OSError as error:  # A store without listings knows no folders, but has their files.
        is_folder = None if storage.is_url(path) and error.errno != errno.EIO else False
    if is_folder is False:
        return None
    folder = Folder(path)
    try:
        name = next(filter(folder.has, (*_NAMES_IN_FOLDER, *CONFIG_NAMES)), None)
    except AuditError:
        if is_folder:
            raise
        return None
    if name is None and is_folder:
        name = _only_vocabulary(path)
    return name and folder.join(name)


def _only_vocabulary(folder: str) -> str:
    with as_audit_error(folder):
        listed = [entry.name for entry in storage.list_folder(folder) if entry.kind is Kind.FILE]
    names = find_vocabulary("", "", listed).offers
    # SentencePiece writes each model's pieces a second time, as text.
    names = tuple(name for name in names if not (name.endswith(".vocab") and f"{name[:-6]}.model" in names))
    if not names:
        raise AuditError(f"the folder {folder} holds no tokenizer.json, vocab.txt, config.json or other vocabulary")
    if len(names) > 1:
        raise AuditError(
            f"the folder {folder} holds {len(names):,} vocabularies, such as {names[0]} and {names[1]}; name one"
        )
    return names[0]


def _complete_tokenizer(additions: Additions, folder: Folder, table: Optional[Vocabulary]) -> None:
    """Sets its special ids, and lists the files that it came from."""
    tokenizer = additions.vocabulary
    files: List[str] = [*tokenizer.files, *folder.documents_read()]
    alone, from_table = special_ids.resolve(tokenizer, additions.settings, None), table.special if table else None
    tokenizer.special = special_ids.resolve(tokenizer, additions.settings, from_table) if from_table else alone
    if table and tokenizer.special != alone:
        files += table.files
    tokenizer.files = tuple(dict.fromkeys(files))
    _add_merges(tokenizer, folder)


def _add_merges(tokenizer: Vocabulary, folder: Folder) -> None:
    """As transformers, Megatron and OpenAI name them."""
    name = re.sub(r"vocab\.json$", "merges.txt", tokenizer.source).replace("encoder.json", "vocab.bpe")
    if name != tokenizer.source and folder.has(name):
        tokenizer.merges = folder.join(name)
        tokenizer.files += (tokenizer.merges,)


def _complete_table(table: Vocabulary, folder: Folder) -> Optional[str]:
    """Takes the special ids of the tokenizer beside a configuration, and says if its size differs."""
    base = folder.first_readable(_TOKENIZER_NAMES)
    if base is None:
        return None
    try:
        additions = find_additions(base, folder)
    except AuditError:
        return None
    _complete_tokenizer(additions, folder, table)
    tokenizer = additions.vocabulary
    if tokenizer.special:
        table.special = tokenizer.special
        table.files = tuple(dict.fromkeys(table.files + tokenizer.files))
    return None if tokenizer.size == table.size else f"the tokenizer in {tokenizer.source} has {tokenizer.size:,}"


def _compare_with_table(tokenizer: Vocabulary, table: Optional[Vocabulary]) -> Optional[str]:
    if table is None or table.size == tokenizer.size:
        return None
    if table.size > tokenizer.size:
        return f"the model's table in {table.source} has {table.size:,} rows"
    return f"the model's table in {table.source} has only {table.size:,} rows, and must be resized to hold them"


def _left_out(additions: Additions, folder: Folder) -> Iterator[str]:
    for name, size in list(additions.other_sizes.items())[:1]:
        yield f"{name} beside it implies {size:,}, but its ids do not continue these"
    if folder.denied:
        yield f"the store denied access to {', '.join(folder.denied)} beside it, so any tokens added there are left out"


def _first_pieces(pieces: Vocabulary) -> List[Optional[str]]:
    return [pieces.tokens.get(id_) for id_ in range(3)] if pieces.source.endswith((".model", ".vocab")) else []


def _sentinels_doubt(pieces: Vocabulary) -> Optional[Doubt]:
    """T5's code adds them to a SentencePiece model at run time, and no file records it."""
    if _first_pieces(pieces) != _T5_RESERVED_PIECES or has_sentinels(pieces):
        return None
    size = pieces.size + 100
    return Doubt(pieces.size, size, f"if your code adds T5's 100 sentinels, pass --vocab_size {size}")


def _renumbering_hint(pieces: Vocabulary) -> Optional[str]:
    is_fairseqs = pieces.source == "sentencepiece.bpe.model" or pieces.size == _XLM_R_PIECES
    if is_fairseqs and _first_pieces(pieces) == _DEFAULT_RESERVED_PIECES:
        return (
            "Transformers and fairseq give these pieces other ids and add tokens (XLM-R has 2 more), "
            "so pass tokenizer.json or dict.txt if one of them wrote the data"
        )
    return None
