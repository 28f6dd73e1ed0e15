"""Which file in a data_dir is a feature's vocabulary, judged by names alone."""

import re
from itertools import takewhile
from typing import Collection, List, NamedTuple, Tuple

from t2t_guard.vocab import builtin_problems

_TEXT_FEATURES = ("inputs", "targets", "context")
_DEFAULT_ENDING = r"\.([0-9]+\.subwords|tokens)"
_ONE_SIDE_ENDING = _DEFAULT_ENDING + r"\.([a-z]{2}|src|tgt|source|target|inputs|targets)"
_VOCABULARY_ENDINGS = (".subwords", ".tokens", ".model", ".spm", "tokenizer.json")
_CONFIG_NAMES = ("config.json", "bert_config.json")
_SOMETHING_ELSE = re.compile(r"^manifest\.|^\.|-[0-9]+-of-[0-9]+|\.tf_?record|\.(gz|xz|zip|incomplete)$")


class Match(NamedTuple):
    files: Tuple[str, ...] = ()  # They match equally well: one is used, several leave the feature unchecked.
    is_bytes: bool = False  # A built-in character-level problem, which has no file.
    offers: Tuple[str, ...] = ()  # Other vocabularies, best first. Never taken without a flag.


def find_vocabulary(dataset: str, feature: str, file_names: Collection[str]) -> Match:
    """Matches `feature` of the shards whose prefix is `dataset` against the names in their folder."""
    if builtin_problems.has_no_vocabulary(dataset, feature):
        return Match()
    if builtin_problems.is_character_level(dataset, feature):
        return Match(is_bytes=True)
    candidates = sorted(name for name in file_names if _looks_like_vocabulary(name))
    files = _own_files(dataset, feature, candidates) if feature in _TEXT_FEATURES else []
    offers = sorted((name for name in candidates if name not in files), key=lambda name: _rank(dataset, name))
    return Match(tuple(files), False, tuple(offers))


def _looks_like_vocabulary(name: str) -> bool:
    likely = "vocab" in name or name.endswith(_VOCABULARY_ENDINGS) or name in _CONFIG_NAMES
    return likely and not _SOMETHING_ELSE.search(name)


def _own_files(dataset: str, feature: str, candidates: List[str]) -> List[str]:
    def named(ending: str) -> List[str]:
        pattern = re.compile(re.escape(f"vocab.{dataset}") + ending)
        return [name for name in candidates if pattern.fullmatch(name)]

    files = named(_DEFAULT_ENDING)
    one_sided = named(_ONE_SIDE_ENDING)
    if "enzh" in dataset.split("_"):
        files += [name for name in one_sided if name.endswith(".zh" if feature == "targets" else ".en")]
    elif len(files + one_sided) > 1:  # Only the problem's code says which side reads which.
        files += one_sided
    exception = builtin_problems.vocabulary_name(dataset, feature)
    return [*files, exception] if exception in candidates else files


def _rank(dataset: str, name: str) -> Tuple[int, bool, bool]:
    """Names that share more of the dataset's come first, then whole tokenizers; configurations last."""
    stem = name[len("vocab.") :] if name.startswith("vocab.") else name
    word_pairs = zip(re.split(r"[._]", dataset), re.split(r"[._]", stem))
    shared_words = list(takewhile(lambda pair: pair[0] == pair[1], word_pairs))
    return -len(shared_words), name in _CONFIG_NAMES, not name.endswith("tokenizer.json")
