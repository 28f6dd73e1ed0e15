"""What a file's name says about it."""

import re
from functools import lru_cache
from typing import Collection, NamedTuple, Optional, Pattern, Tuple

from t2t_guard.auditor.results.files import Why
from t2t_guard.manifest import OWN_FOLDER

QUARANTINE_FOLDER = "t2t_guard_quarantine"
REPAIR_LOG = "repair-log.jsonl"
STAGING_SUFFIX = ".t2t_guard-unfinished"
_OTHER_FOLDERS = (
    ".git",
    ".hg",
    ".svn",
    ".dvc",
    ".cache",
    "__pycache__",
    "lost+found",
    "__MACOSX",
    "node_modules",
    "site-packages",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
)

_UNFINISHED, _UNSHUFFLED = "unfinished", "left over from before shuffling"
_SPLITS = ("train", "dev", "test")
_NUMBERED = re.compile(r"(?P<stem>.*)-(?P<index>[0-9]{5,})-of-(?P<total>[0-9]{5,})(?P<suffix>.*)", re.S)
_T2T_STEM = re.compile(rf"(?P<problem>.+?)(?P<unshuffled>-unshuffled)?-(?:{'|'.join(_SPLITS)})", re.S)
_SPLIT = re.compile(f"-({'|'.join(_SPLITS)})")
_RECORD_EXTENSION = re.compile(
    r"\.tf_?record.*|(\.(gz|zstd?|zlib|z|records?|tfr|tfrec|parquet|arrow|feather|jsonl?|np[yz]|pth?"
    r"|safetensors|bin|ds|array_?record))+$",
    re.S,
)
# What may follow a TFRecord shard's numbers or extension, a backup's ending aside.
_TFRECORD_ENDING = r"([-_.][0-9]+(-of-[0-9]+)?)?(\.(gz|gzip|zlib|zz?|deflate|snappy))?(\.incomplete)?"
_TFRECORD_EXTENSION = r"\.(tf_?records?|tfrecs?|tfr|records?)"
_TFRECORD_NAME = re.compile(
    rf".*{_TFRECORD_EXTENSION}(-(train|dev|test|eval|val|valid|validation))?{_TFRECORD_ENDING}", re.S
)
_TFRECORD_SUFFIX = re.compile(rf"({_TFRECORD_EXTENSION})?{_TFRECORD_ENDING} ?")
_PART = re.compile(r"part(-[mr])?-[0-9]+(\.gz)?")
_TRAINING_WORD = re.compile(r"^(pre)?train(ing)?$", re.I)
_TEST_WORD = re.compile(r"^(test|predict|pred|inference|unlabell?ed|unsupervised)$", re.I)
_HELD_OUT = ("dev", "val", "valid", "validation", "eval")
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|te?mp|part|partial|save)[0-9]*|~|\([0-9]+\)|[ ._-]copy[ 0-9]*)$", re.I)
# These are often named like shards: checksums and record indexes.
_SIDECAR = re.compile(r"\.(crc|crc32c?|md5|sha[0-9]+|md5sum|sha[0-9]+sum|idx|index|tfindex|dvc)$|^\._")
_NAMED_LIKE_DATA = re.compile(
    r"(^|[^a-z])(train(ing)?|val|valid|validation|dev|test|eval|shard|part|chunk|tokens|ids)([^a-z]|$)|[0-9]+-of-[0-9]+"
    r"|\.tf_?rec",
    re.I,
)
_SPLIT_WORD = re.compile(r"(^|[-_./])((pre)?train(ing)?|val|valid|validation|dev|test|eval)(?=$|[-_./])", re.I)
_HASH = re.compile(r"(?<=[0-9])-[0-9a-f]{4,}(-[0-9a-f]{4,})*(?=$|[._])")  # After a shard's number.
_TEXT_EXTENSION = re.compile(r"\.(txt|text|csv|tsv|md|log|raw|xml|sgm|src|tgt|(?!pt|h5|ds|gz|xz)[a-z]{2})$", re.I)
_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zstd?|lz4)$")
# Of Megatron-LM and NeoX; of Megatron-Core; and of the releases between them.
_INDEX_CACHE = re.compile(
    r".*_indexmap_.*_(doc|sample|shuffle)_idx\.npy|.*_indexmap_.*[0-9]+s\.npy|[0-9a-f]{32}_(doc|sample|shuffle)_idx\.npy"
    r"|.*-(train|valid|test|\w*Dataset)-(document|sample|shuffle|dataset|dataset_sample)_index\.npy"
    r"|[0-9a-f]{32}_(sample_)?index\.npy",
    re.S,
)
_WEIGHTS = re.compile(
    r".*\.(ckpt|keras|onnx|onnx_data|gguf|tflite|distcp|pt2)|.*ckpt(-[0-9]+)?\.(meta|data-[0-9]+-of-[0-9]+)"
    r"|(saved_model|keras_metadata|fingerprint|frozen_graph|graph)\.pb|\.metadata|checkpoint_[0-9]+"
    r"|((pytorch|diffusion_pytorch|adapter|tf|flax|best)_)?"
    r"(model|weights|params|checkpoint|ckpt|optimizer|scheduler|scaler|rng_state|random_states|training_args|consolidated)"
    r"([-_.][0-9]+(-of-[0-9]+)?)*(\.weights)?\.(bin|pth?|h5|hdf5|msgpack|pb|pkl|joblib|npz|safetensors)",
    re.S,
)
# What tools call their files. A name counts only where the content shows no ids.
_KNOWN_NAMES = (
    (re.compile(r"manifest\..*\.json"), "a manifest", Why.COMPANION),
    (re.compile(re.escape(REPAIR_LOG)), "the log of a repair", Why.COMPANION),
    (re.compile(r"vocab\..*|.*\.(subwords|spm|tiktoken|model)"), "a vocabulary", Why.COMPANION),
    (re.compile(r".*\.tfevents\..*"), "a TensorBoard log", Why.TRAINING_LOG),
    (re.compile(r"mlflow\.db|\.coverage|Thumbs\.db"), "a tool's own database", Why.TRAINING_LOG),
    (_WEIGHTS, "a model's weights", Why.WEIGHTS),
    (re.compile(r".*\.(bmp|ico|mp3|pyc|ttf|otf|woff2?)", re.I), "not token data, by its extension", Why.NO_IDS),
)


class ShardName(NamedTuple):
    dataset: str
    split: str  # All files of one split share this.
    is_t2t: bool = False  # `<problem>-train...`, as tensor2tensor names and globs them.
    number: Optional[int] = None
    total: Optional[int] = None
    suffix: str = ""  # After the numbers.
    leftover: Optional[str] = None  # What kind of stray it is, going by its name.

    @property
    def is_unfinished(self) -> bool:
        """Whether a generation that ran to its end would not have left it."""
        return self.leftover in (_UNFINISHED, _UNSHUFFLED)


def why_not_searched(folder_name: str) -> Optional[str]:
    if folder_name == QUARANTINE_FOLDER or folder_name.endswith(STAGING_SUFFIX):
        return "a repair's quarantine or unfinished work"
    if folder_name == OWN_FOLDER:
        return "the folder for t2t_guard's own files"
    return "a folder that another program keeps for itself" if folder_name in _OTHER_FOLDERS else None


def is_training_split(split: str, folder_label: str = "") -> bool:
    return _names_split(_TRAINING_WORD, split, folder_label)


def is_test_split(split: str, folder_label: str = "") -> bool:
    return _names_split(_TEST_WORD, split, folder_label)


@lru_cache(maxsize=256)
def _names_split(word: Pattern[str], split: str, folder_label: str) -> bool:
    """The last such word counts: `test_problem-train` is for training, and `train/test` is not."""
    words = re.split(r"[^A-Za-z]+", f"{folder_label} {split}")
    named = [one for one in words if _TRAINING_WORD.search(one) or _TEST_WORD.search(one) or one in _HELD_OUT]
    return bool(named) and word.search(named[-1]) is not None


def split_off(name: str) -> Tuple[str, str]:
    """The split that a name tells of, and the rest of it: `train_labels` gives `train` and `labels`."""
    rest = _SPLIT_WORD.sub("", name).strip("-_./")
    split = " ".join(match[2] for match in _SPLIT_WORD.finditer(name))
    return (f"{split} {rest}", "") if rest.isdecimal() else (split, rest)


def without_hash(name: str) -> str:
    """`part-00001-9be2d.parquet` gives `part-00001.parquet`."""
    return _HASH.sub(lambda found: found[0] if found[0][1:].replace("-", "").isdecimal() else "", name)


def uncompressed(name: str) -> str:
    return re.sub(r"\.tgz$", "", _COMPRESSION.sub("", name))


def has_text_extension(name: str) -> bool:
    return _TEXT_EXTENSION.search(name) is not None


def is_index_cache(name: str) -> bool:
    return _INDEX_CACHE.fullmatch(name) is not None


def is_tensorboard_log(name: str) -> bool:
    return name.startswith("events.out.tfevents.")


def checkpoint_of(name: str) -> Optional[str]:
    """The prefix of the TensorFlow checkpoint whose values it would hold."""
    found = re.fullmatch(r"(.*)\.data-[0-9]{5}-of-[0-9]{5}", name, re.S)
    return found[1] if found else None


def known_as(name: str) -> Optional[Tuple[str, Why]]:
    known = next(((what, why) for pattern, what, why in _KNOWN_NAMES if pattern.fullmatch(name)), None)
    return known or (("a checksum or an index", Why.CHECKSUM) if is_sidecar(name) else None)


def is_named_like_data(name: str) -> bool:
    return _NAMED_LIKE_DATA.search(name) is not None


def is_known_as_weights(name: str) -> bool:
    return _WEIGHTS.fullmatch(name) is not None


def is_sidecar(name: str) -> bool:
    return _SIDECAR.search(name) is not None


def is_companion(name: str) -> bool:
    """A file that belongs beside shards, and that a shell's `*` passes along with them."""
    is_manifest = name.startswith("manifest.") and name.endswith(".json")
    return (name.startswith("vocab.") or is_manifest or name == REPAIR_LOG) and not (
        _NUMBERED.fullmatch(name) or has_tfrecord_extension(name)
    )


def has_tfrecord_extension(name: str) -> bool:
    return not is_sidecar(name) and _TFRECORD_NAME.fullmatch(_BACKUP.sub("", name).rstrip()) is not None


def is_numbered_without_extension(name: str) -> bool:
    """As many writers name TFRecords, and some name text."""
    numbered = _NUMBERED.fullmatch(_BACKUP.sub("", name))
    is_plain = numbered and "." not in numbered["stem"] and _TFRECORD_SUFFIX.fullmatch(numbered["suffix"])
    return bool(is_plain or _PART.fullmatch(name))


def problem_of(name: str) -> Optional[str]:
    """The problem that a numbered tensor2tensor shard belongs to."""
    numbered = _NUMBERED.fullmatch(name)
    return _problem_of(numbered["stem"], numbered["suffix"]) if numbered else None


@lru_cache(maxsize=256)
def _problem_of(stem: str, suffix: str) -> Optional[str]:
    shard = _t2t_name(stem, suffix)
    is_tfrecord = _TFRECORD_SUFFIX.fullmatch(_BACKUP.sub("", suffix)) and not stem.startswith(".")
    return shard.dataset if shard and is_tfrecord else None


@lru_cache(maxsize=256)
def _t2t_name(stem: str, suffix: str) -> Optional[ShardName]:
    """All but the numbers, which thousands of shards may share."""
    t2t = _T2T_STEM.fullmatch(stem)
    if not t2t:
        return None
    leftover = _UNSHUFFLED if t2t["unshuffled"] else _leftover(suffix)
    return ShardName(t2t["problem"], stem, True, suffix=suffix, leftover=leftover)


def _leftover(ending: str) -> Optional[str]:
    return _UNFINISHED if ending.endswith(".incomplete") else "a backup" if _BACKUP.search(ending) else None


def parse_name(name: str, problems: Collection[str]) -> ShardName:
    """`problems` are those known in the file's folder: training reads all that begins like their shards."""
    numbered = _NUMBERED.fullmatch(name)
    t2t = numbered and _t2t_name(numbered["stem"], numbered["suffix"])
    if numbered and t2t:
        return ShardName(*t2t[:3], int(numbered["index"]), int(numbered["total"]), *t2t[5:])
    leftover = _leftover(numbered["suffix"] if numbered else name)
    for match in _SPLIT.finditer(name) if problems else ():
        if name[: match.start()] in problems:
            is_only_shard = match.end() == len(name)
            leftover = None if is_only_shard else leftover or "not named as its shards are"
            return ShardName(name[: match.start()], name[: match.end()], True, leftover=leftover)
    if numbered:
        numbers = int(numbered["index"]), int(numbered["total"])
        stem = numbered["stem"]
        return ShardName(_family(stem), stem, False, *numbers, numbered["suffix"], leftover)
    family = _family(without_hash(_BACKUP.sub("", re.sub(r"\.incomplete$", "", name))))
    return ShardName(family, family, leftover=leftover)


@lru_cache(maxsize=256)
def _family(name: str) -> str:
    """The name less its extension and its number."""
    if name.startswith("part-"):
        return "part"
    stem = _RECORD_EXTENSION.sub("", name)
    return re.sub(r"([-_.]?[0-9]+-of-[0-9]+|[-_.][0-9]+|[0-9]{3,})$", "", stem) or "records"
