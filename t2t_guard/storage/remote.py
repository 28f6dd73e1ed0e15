"""Files behind an fsspec URL."""

import errno
import fnmatch
import glob
from typing import Any, BinaryIO, Iterator, List, Sequence, Set, cast

from t2t_guard.storage.drivers import Info, connect, fresh_info, fresh_listing, is_web
from t2t_guard.storage.entry import Entry, Kind
from t2t_guard.storage.failures import Permanent, with_retries
from t2t_guard.storage.remote_file import RemoteFile
from t2t_guard.storage.urls import Url, parse_url

_KINDS = {"file": Kind.FILE, "directory": Kind.FOLDER}
_HADOOP_MARKER = "_$folder$"


def look_up(path: str) -> Entry:
    return with_retries(lambda: _look_up(parse_url(path)))


def list_folder(folder: str) -> List[Entry]:
    return with_retries(lambda: _list_folder(parse_url(folder)))


def expand_glob(pattern: str) -> List[str]:
    """Unlike fsspec's own glob, this raises where a folder cannot be listed."""
    url = parse_url(pattern)
    steps = url.path.split("/")
    fixed = next((i for i, step in enumerate(steps) if glob.has_magic(step)), len(steps) - 1)
    root = url._replace(path="".join(f"{step}/" for step in steps[:fixed]))
    return list({str(match) for match in _matches(root, steps[fixed:])})


def open_file(path: str) -> BinaryIO:
    def attempt() -> RemoteFile:
        filesystem, inner_path = connect(path)
        info = fresh_info(filesystem, inner_path)
        kind = _kind(filesystem, info)
        if kind is not Kind.FILE:
            raise Permanent(errno.EINVAL, kind.value)
        if info.get("size") is None:
            raise Permanent(errno.EIO, "the server does not give its size, so a cut would go unseen")
        return RemoteFile(filesystem, inner_path, info)

    return cast(BinaryIO, with_retries(attempt))


def _look_up(url: Url) -> Entry:
    filesystem, path = connect(str(url))
    info = fresh_info(filesystem, path)
    kind = _kind(filesystem, info)
    # In an object store, a name can be an object and a folder at once. An empty one then marks the folder.
    may_be_folder = kind is Kind.FILE and (not info.get("size") or not url.name) and not is_web(filesystem)
    if may_be_folder and _has_children(url):
        kind = Kind.FOLDER
    if kind is Kind.FILE and not url.name:
        raise NotADirectoryError
    return _entry(url._replace(path=url.path.rstrip("/")), kind, info)


def _has_children(url: Url) -> bool:
    try:
        return bool(_list_folder(url))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def _list_folder(url: Url) -> List[Entry]:
    filesystem, path = connect(str(url))
    if is_web(filesystem):
        raise Permanent(errno.EINVAL, "a web server has no dependable listing; name each file")
    entries, listing = [], fresh_listing(filesystem, path)
    for info in listing:
        if info["name"].strip("/") != path.strip("/"):
            entries.append(_listed(url.child(info["name"].rstrip("/").rpartition("/")[2]), info))
        elif info["type"] == "directory" and info.get("Key", "").endswith("/"):
            entries.append(Entry("/", Kind.UNKNOWN))  # S3 keys with `//`, which the driver cannot list.
        elif info["type"] == "file" and not info["name"].endswith("/") and len(listing) == 1:
            raise NotADirectoryError  # A file lists as itself.
    folders = {entry.name for entry in entries if entry.kind is Kind.FOLDER}
    return [entry for entry in entries if not _is_folder_marker(entry, folders)]


def _listed(url: Url, info: Info) -> Entry:
    if info["type"] in _KINDS and not info.get("islink"):
        return _entry(url, _KINDS[info["type"]], info)
    try:
        return look_up(str(url))
    except OSError:
        return Entry(url.name, Kind.UNKNOWN)


def _is_folder_marker(entry: Entry, folders: Set[str]) -> bool:
    is_empty_file = entry.kind is Kind.FILE and not entry.size
    return is_empty_file and (entry.name in folders or entry.name.endswith(_HADOOP_MARKER))


def _kind(filesystem: Any, info: Info) -> Kind:
    if is_web(filesystem) and (info.get("mimetype") == "text/html" or info["name"].endswith("/")):
        raise Permanent(errno.EINVAL, "a web page, such as an index or a login form; name each file")
    # Not SPECIAL, which is passed over: an unfamiliar type may hide records.
    return _KINDS.get(info["type"], Kind.UNKNOWN)


def _entry(url: Url, kind: Kind, info: Info) -> Entry:
    size = int(info.get("size") or 0) if kind is Kind.FILE else 0
    return Entry(url.name, kind, size, identity=str(url))


def _matches(folder: Url, steps: Sequence[str]) -> Iterator[Url]:
    """As in a shell, `**` spans folders, and a wildcard does not match a leading dot."""
    step, rest = steps[0], steps[1:]
    if not step:
        yield from _matches(folder, rest) if rest else [folder]
        return
    try:
        entries = list_folder(str(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    if step == "**" and rest:
        yield from _matches(folder, rest)
    for entry in entries:
        if fnmatch.fnmatchcase(entry.name, step) and (step[0] == "." or entry.name[0] != "."):
            if not rest:
                yield folder.child(entry.name)
            if entry.kind is Kind.FOLDER and (rest or step == "**"):
                yield from _matches(folder.child(entry.name), steps if step == "**" else rest)
