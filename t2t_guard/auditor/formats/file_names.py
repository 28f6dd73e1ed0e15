"""What a file's name says about it."""

import re
from typing import Collection, NamedTuple, Optional

QUARANTINE_FOLDER = "t2t_guard_quarantine"
REPAIR_LOG = "repair-log.jsonl"
STAGING_SUFFIX = ".t2t_guard-unfinished"
_OTHER_FOLDERS = (QUARANTINE_FOLDER, ".git", ".hg", ".svn", "lost+found")

_SPLITS = ("train", "dev", "test")
_NUMBERED = re.compile(r"(?P<stem>.*)-(?P<index>[0-9]{5,})-of-(?P<total>[0-9]{5,})(?P<suffix>.*)", re.S)
_T2T_STEM = re.compile(rf"(?P<problem>.+?)(?P<unshuffled>-unshuffled)?-(?:{'|'.join(_SPLITS)})", re.S)
_RECORD_EXTENSION = re.compile(r"\.tf_?record.*|\.(gz|zlib|z|records?|tfr|tfrec)$", re.S)
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|te?mp|part|partial|save)[0-9]*|~|\([0-9]+\)|[ ._-]copy[ 0-9]*)$", re.I)
# These are often named like shards: checksums, record indexes, and sharded checkpoints.
_SIDECAR = re.compile(
    r"\.(crc|crc32c?|md5|sha[0-9]+|md5sum|sha[0-9]+sum|idx|index|tfindex|safetensors|bin|pt|pth)$"
    r"|\.data-[0-9]+-of-[0-9]+(\.tempstate[0-9]+)?$|^\._"
)


class ShardName(NamedTuple):
    dataset: str
    split: str  # All files of one split share this.
    is_t2t: bool = False  # `<problem>-train...`, as tensor2tensor names and globs them.
    number: Optional[int] = None
    total: Optional[int] = None
    suffix: str = ""  # After the numbers.
    leftover: Optional[str] = None  # What kind of stray it is, going by its name.


def is_passed_over(folder_name: str) -> bool:
    return folder_name in _OTHER_FOLDERS or folder_name.endswith(STAGING_SUFFIX)


def is_sidecar(name: str) -> bool:
    return _SIDECAR.search(name) is not None


def is_companion(name: str) -> bool:
    """A file that belongs beside shards, and that a shell's `*` passes along with them."""
    is_manifest = name.startswith("manifest.") and name.endswith(".json")
    return (name.startswith("vocab.") or is_manifest or name == REPAIR_LOG) and not is_named_like_shard(name)


def is_named_like_shard(name: str) -> bool:
    return bool(_NUMBERED.fullmatch(name)) or ".tfrecord" in name or ".tf_record" in name or name[:5] == "part-"


def problem_of(name: str) -> Optional[str]:
    """The problem that a numbered tensor2tensor shard belongs to."""
    shard = parse_name(name, ())
    return shard.dataset if shard.is_t2t and not name.startswith(".") else None


def parse_name(name: str, problems: Collection[str]) -> ShardName:
    """`problems` are those known in the file's folder: training reads all that begins like their shards."""
    leftover = "an unfinished file" if name.endswith(".incomplete") else "a backup" if _BACKUP.search(name) else None
    numbered = _NUMBERED.fullmatch(name)
    t2t = numbered and _T2T_STEM.fullmatch(numbered["stem"])
    if numbered and t2t:
        if t2t["unshuffled"]:
            leftover = "left over from before shuffling"
        numbers = int(numbered["index"]), int(numbered["total"])
        return ShardName(t2t["problem"], numbered["stem"], True, *numbers, numbered["suffix"], leftover)
    for match in re.finditer(f"-({'|'.join(_SPLITS)})", name):
        if name[: match.start()] in problems:
            is_only_shard = match.end() == len(name)
            leftover = None if is_only_shard else leftover or "not named as its shards are"
            return ShardName(name[: match.start()], name[: match.end()], True, leftover=leftover)
    if numbered:
        numbers = int(numbered["index"]), int(numbered["total"])
        stem = numbered["stem"]
        return ShardName(_family(stem), stem, False, *numbers, numbered["suffix"], leftover)
    family = _family(_BACKUP.sub("", name))
    return ShardName(family, family, leftover=leftover)


def _family(name: str) -> str:
    """The name less its extension and its number."""
    if name.startswith("part-"):
        return "part"
    stem = _RECORD_EXTENSION.sub("", name)
    return re.sub(r"([-_.]?[0-9]+-of-[0-9]+|[-_.][0-9]+|[0-9]{3,})$", "", stem) or "records"
