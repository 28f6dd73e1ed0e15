"""Finds the fsspec driver of a URL."""

import errno
import importlib
import inspect
import re
from typing import Any, Dict, List, Optional, Tuple

import fsspec
from fsspec.asyn import AsyncFileSystem

from t2t_guard.redaction import without_secrets
from t2t_guard.storage import hub
from t2t_guard.storage.failures import Permanent

Info = Dict[str, Any]  # What a driver knows about a name.

_PACKAGES = {
    **dict.fromkeys(("s3", "s3a"), "s3fs"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "adlfs"),
    **dict.fromkeys(("http", "https"), "aiohttp requests"),
    **dict.fromkeys(("sftp", "ssh"), "paramiko"),
    "hdfs": "pyarrow",
    "hf": "huggingface_hub",
}


def connect(url: str) -> Tuple[Any, str]:
    """The file system, and the URL's path in it."""
    if without_secrets(url) != url:
        raise Permanent(
            errno.EINVAL,
            "a password, token or signature in a URL would be copied into reports; "
            "give it to the driver through the environment or fsspec's configuration",
        )
    if hub.is_hub_url(url) and hub.is_offline():
        raise Permanent(errno.ENETDOWN, "HF_HUB_OFFLINE is set; unset it, or name a local copy")
    for scheme in re.findall(r"(?:^|::)([\w+.-]+)(?=://)", url):
        _require_driver(scheme)
    return fsspec.core.url_to_fs(url)


def fresh_info(filesystem: Any, path: str) -> Info:
    _forget_listings(filesystem, path)
    try:
        return filesystem.info(path)
    except FileNotFoundError as error:
        # The HTTP driver says "not found" for every failure.
        if is_web(filesystem) and error.__cause__ and getattr(error.__cause__, "status", 0) not in (404, 410):
            raise error.__cause__ from None
        raise


def fresh_listing(filesystem: Any, path: str) -> List[Info]:
    _forget_listings(filesystem, path)
    try:
        return filesystem.ls(path, detail=True)
    except FileNotFoundError:
        # Some S3 servers have real folders, and an empty one shows only in its parent's listing.
        folder = path.rstrip("/")
        parent = folder.rpartition("/")[0]
        siblings = filesystem.ls(parent, detail=True) if parent else []
        if any(info["name"].rstrip("/") == folder and info["type"] == "directory" for info in siblings):
            return []
        raise


def hides_keys(filesystem: Any, path: str, itself: Info) -> bool:
    """Whether a folder that lists itself does so for keys with `//`, which no driver can list."""
    if "Key" in itself:
        return itself["Key"].endswith("/")
    # gcsfs gives the same entry for the empty object that marks a folder.
    filesystem.invalidate_cache()
    folder = path.rstrip("/")
    return any(name.startswith(f"{folder}//") for name in filesystem.find(folder, prefix="/"))


def is_concurrent(filesystem: Any) -> bool:
    """Other drivers block, and are not thread-safe."""
    is_wrapper = hasattr(filesystem, "fs")  # It is only as asynchronous as what it wraps.
    return isinstance(filesystem, AsyncFileSystem) and not is_wrapper


def is_web(filesystem: Any) -> bool:
    return type(filesystem).__name__ == "HTTPFileSystem"


def _forget_listings(filesystem: Any, path: str) -> None:
    """Drivers keep listings for ever, and answer from them.

    The hub's lists a whole folder to find one file, so its listings are kept until the repository has a new commit.
    """
    commit = _hub_commit(filesystem, path) if filesystem.protocol == "hf" else None
    # The mark lies among the listings, because the driver copies those for each thread.
    if commit is None or f"@{commit}" not in filesystem.dircache:
        filesystem.invalidate_cache()
    if commit:
        filesystem.dircache[f"@{commit}"] = []


def _hub_commit(filesystem: Any, path: str) -> Optional[str]:
    try:
        place = filesystem.resolve_path(path)
    except FileNotFoundError:
        filesystem.invalidate_cache()  # Or it would stay missing after the user has logged in.
        raise
    if not hasattr(place, "repo_id"):  # A bucket has no commits.
        return None
    api = importlib.import_module("huggingface_hub").HfApi(filesystem.endpoint, token=filesystem.token)
    only_commit = {"expand": ["sha"]} if "expand" in inspect.signature(api.repo_info).parameters else {}
    return api.repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision, **only_commit).sha


def _require_driver(scheme: str) -> None:
    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise Permanent(errno.EPROTONOSUPPORT, f"fsspec has no driver for {scheme}://") from None
    except ImportError as error:
        hint = f"pip install {_PACKAGES[scheme]}" if scheme in _PACKAGES else str(error)
        cause = error.__cause__
        state = "is not installed"
        if cause and not isinstance(cause, ModuleNotFoundError):
            state = f"does not import ({cause})"
        raise Permanent(errno.EPROTONOSUPPORT, f"the driver for {scheme}:// {state}: {hint}") from None
