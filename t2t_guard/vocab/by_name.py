"""Which file in a data_dir is a feature's vocabulary, judged by names alone."""

import re
from itertools import chain
from typing import Collection, Dict, List, NamedTuple, Optional, Tuple

from t2t_guard.vocab import builtin_problems
from t2t_guard.vocab.line_formats import FAIRSEQ_NAME

CONFIG_NAMES = ("config.json", "bert_config.json")
_MAX_OFFERS = 5
_TEXT_FEATURES = ("inputs", "targets", "context")
_DEFAULT_NAME = re.compile(
    r"vocab\.(?P<dataset>.*)\.([0-9]+\.subwords|tokens)(\.(?P<side>[a-z]{2}|src|tgt|source|target|inputs|targets))?",
    re.DOTALL,
)
_VOCABULARY_ENDINGS = (".subwords", ".tokens", ".model", ".spm", ".tiktoken", "tokenizer.json", "tekken.json")
_SOMETHING_ELSE = re.compile(r"^manifest\.|^\.|-[0-9]+-of-[0-9]+|\.tf_?record|\.(gz|xz|zip|incomplete)$")


class Match(NamedTuple):
    files: Tuple[str, ...] = ()  # They match equally well: one is used, several leave the feature unchecked.
    is_bytes: bool = False  # A built-in character-level problem, which has no file.
    offers: Tuple[str, ...] = ()  # A few other vocabularies, best first. Never taken without a flag.


def find_vocabulary(dataset: str, feature: str, file_names: Collection[str]) -> Match:
    """Matches `feature` of the shards whose prefix is `dataset` against the names in their folder.

    With an empty `dataset` and `feature`, every vocabulary in the folder is offered.
    Calls in a row that pass the same tuple of names share one index, and take constant time.
    """
    if builtin_problems.has_no_vocabulary(dataset, feature):
        return Match()
    if builtin_problems.is_character_level(dataset, feature):
        return Match(is_bytes=True)
    index = _Index.of(file_names)
    if not dataset and not feature:
        return Match(offers=index.every)
    files = index.own_files(dataset, feature) if feature in _TEXT_FEATURES else []
    return Match(tuple(files), False, index.offers(dataset, files))


class _Index:
    _latest: Optional["_Index"] = None

    @classmethod
    def of(cls, file_names: Collection[str]) -> "_Index":
        index = cls._latest
        # By identity, because hashing or comparing a tuple reads all of it.
        if index is None or index._file_names is not file_names or not isinstance(file_names, (tuple, frozenset)):
            index = cls._latest = cls(file_names)
        return index

    def __init__(self, file_names: Collection[str]) -> None:
        self._file_names = file_names
        # Whole tokenizers come first, and configurations last.
        names = sorted(filter(_looks_like_vocabulary, file_names))
        self.every = tuple(sorted(names, key=lambda name: (name in CONFIG_NAMES, not name.endswith("tokenizer.json"))))
        self._names = frozenset(names)
        self._by_dataset: Dict[Tuple[str, bool], List[str]] = {}
        self._by_first_words: Dict[Tuple[str, ...], List[str]] = {}
        for name in self.every:
            default = _DEFAULT_NAME.fullmatch(name)
            if default:
                self._by_dataset.setdefault((default["dataset"], bool(default["side"])), []).append(name)
            for words in _first_words(name[len("vocab.") :] if name.startswith("vocab.") else name):
                self._by_first_words.setdefault(words, []).append(name)

    def own_files(self, dataset: str, feature: str) -> List[str]:
        files = list(self._by_dataset.get((dataset, False), ()))
        one_sided = self._by_dataset.get((dataset, True), [])
        if "enzh" in dataset.split("_"):
            files += [name for name in one_sided if name.endswith(".zh" if feature == "targets" else ".en")]
        elif len(files + one_sided) > 1:  # Only the problem's code says which side reads which.
            files += one_sided
        exception = builtin_problems.vocabulary_name(dataset, feature)
        return [*files, exception] if exception in self._names else files

    def offers(self, dataset: str, taken: List[str]) -> Tuple[str, ...]:
        """Names that share more of the dataset's first words come first."""
        offers: List[str] = []
        for name in chain.from_iterable(self._by_first_words.get(words, ()) for words in _first_words(dataset)):
            if len(offers) == _MAX_OFFERS:
                break
            if name not in taken and name not in offers:
                offers.append(name)
        return tuple(offers)


def _first_words(name: str) -> List[Tuple[str, ...]]:
    """From all of its words down to none."""
    words = tuple(re.split(r"[._]", name))
    return [words[:count] for count in range(len(words), -1, -1)]


def _looks_like_vocabulary(name: str) -> bool:
    likely = "vocab" in name or name.endswith(_VOCABULARY_ENDINGS) or name in CONFIG_NAMES
    return bool(likely or FAIRSEQ_NAME.fullmatch(name)) and not _SOMETHING_ELSE.search(name)
