"""Models and tokenizers in the local cache of the Hugging Face hub. Nothing here uses the network."""

import errno
import os
import re
from typing import Optional

SCHEME = "hf://"
_PART = r"\w[\w.-]*"
_NAME = re.compile(rf"({_PART}/)?{_PART}", re.ASCII)
_URL = re.compile(rf"{SCHEME}(?P<name>{_PART}/{_PART})(@(?P<revision>{_PART}))?(?P<file>(/{_PART})*)/?", re.ASCII)
_FILE_ENDING = re.compile(r"\.[a-z][a-z0-9]*$")


def is_hub_url(path: str) -> bool:
    return path.startswith(SCHEME)


def is_name(path: str) -> bool:
    return bool(_NAME.fullmatch(path))


def is_offline() -> bool:
    setting = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE") or ""
    return setting.upper() in ("1", "ON", "YES", "TRUE")


def resolve(path: str) -> str:
    """The cache's copy for `OWNER/MODEL` if no such path exists, and for `hf://` when offline. Else `path`.

    Raises:
        OSError: It has the form of a model's name, and the cache lacks it.
    """
    url = _URL.fullmatch(path) if is_offline() else None
    if url:
        folder = cached(url["name"], url["revision"] or "main")
        if folder is None:
            raise OSError(errno.ENOENT, "it is not in the Hugging Face cache, and HF_HUB_OFFLINE is set")
        return folder + url["file"]
    if not is_name(path) or os.path.lexists(path):
        return path
    folder, owner = cached(path), os.path.dirname(path)
    if folder is None and owner and not os.path.exists(owner) and not _FILE_ENDING.search(path):
        hint = f"nor a model in the Hugging Face cache; to read it from the hub, pass {SCHEME}{path}"
        raise OSError(errno.ENOENT, f"{os.strerror(errno.ENOENT)}, {hint}")
    return folder or path


def cached(name: str, revision: str = "main") -> Optional[str]:
    """The folder that holds whichever of the model's files have been downloaded."""
    if not is_name(name):
        return None
    repository = os.path.join(_cache(), "models--" + name.replace("/", "--"))
    reference = os.path.join(repository, "refs", revision)
    if os.path.isfile(reference):
        with open(reference, encoding="ascii", errors="replace") as stream:
            revision = stream.read(100).strip()
    folder = os.path.join(repository, "snapshots", revision)
    return folder if revision.isalnum() and os.path.isdir(folder) else None


def _cache() -> str:
    home = os.environ.get("HF_HOME") or os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")
    return os.path.expandvars(os.path.expanduser(cache))
