"""Files behind an fsspec URL."""

import errno
import fnmatch
import glob
import shlex
from typing import Any, BinaryIO, Iterator, List, NamedTuple, Set, Tuple, Union, cast

from t2t_guard.storage.batches import for_each
from t2t_guard.storage.drivers import Info, connect, fresh_info, fresh_listing, hides_keys, is_web
from t2t_guard.storage.entry import Entry, Kind
from t2t_guard.storage.failures import Permanent, with_retries
from t2t_guard.storage.remote_file import RemoteFile
from t2t_guard.storage.urls import Url, parse_url

_KINDS = {"file": Kind.FILE, "directory": Kind.FOLDER}
_HADOOP_MARKER = "_$folder$"
_DOUBLE_SLASH = Entry("/", Kind.UNKNOWN)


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
    matches, searches = set(), {_Search(root, tuple(steps[fixed:]))}
    while searches:  # One level of folders at a time.
        matches |= {str(search.folder) for search in searches if search.is_done}
        pending = [search for search in searches if not search.is_done]
        listings = for_each(list_folder, [str(search.folder) for search in pending])
        searches = {later for search, listing in zip(pending, listings) for later in search.after(listing)}
    return list(matches)


def open_file(path: str) -> BinaryIO:
    def attempt() -> RemoteFile:
        filesystem, inner_path = connect(path)
        info = fresh_info(filesystem, inner_path)
        kind = _kind(filesystem, info)
        if kind is not Kind.FILE:
            raise Permanent(errno.EINVAL, kind.value)
        _require_ranges(path, info)
        return RemoteFile(filesystem, inner_path, info)

    return cast(BinaryIO, with_retries(attempt))


def read_once(path: str, size: int) -> bytes:
    with open_file(path) as stream:
        return stream.read(size)


def is_withheld(path: str) -> bool:
    """Whether a name that was refused exists. A store that may not be listed refuses absent names too."""
    url = parse_url(path)
    try:
        return any(entry.name == url.name for entry in list_folder(str(url.parent)))
    except (FileNotFoundError, NotADirectoryError, PermissionError, Permanent):
        return False


def _require_ranges(path: str, info: Info) -> None:
    if info.get("contentEncoding") == "gzip":
        raise Permanent(
            errno.EIO,
            "it is stored with Content-Encoding: gzip, so it cannot be read in ranges; audit a local copy, "
            f"or run: gcloud storage objects update --clear-content-encoding {shlex.quote(path)}",
        )
    if info.get("size") is None:
        raise Permanent(
            errno.EIO,
            "the server does not give its size, or sends it with a Content-Encoding, so a cut would go unseen; "
            "audit a local copy",
        )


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
        elif info["type"] == "directory" and hides_keys(filesystem, path, info):
            entries.append(_DOUBLE_SLASH)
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


class _Search(NamedTuple):
    """What is left of a pattern. As in a shell, `**` spans folders, and a wildcard does not match a leading dot."""

    folder: Url
    steps: Tuple[str, ...]

    @property
    def is_done(self) -> bool:
        return not any(self.steps)

    def after(self, listing: Union[List[Entry], OSError]) -> Iterator["_Search"]:
        if isinstance(listing, (FileNotFoundError, NotADirectoryError)):
            return
        if isinstance(listing, OSError):
            raise listing
        step, rest = self.steps[0], self.steps[1:]
        if step in ("", "**") and rest:
            here = self._replace(steps=rest)
            yield from [here] if here.is_done else here.after(listing)
        for entry in listing:
            if entry == _DOUBLE_SLASH and (step == "**" or (step == "*" and rest)):
                raise Permanent(errno.EINVAL, f"{self.folder} holds keys with //, which cannot be listed")
            if fnmatch.fnmatchcase(entry.name, step) and (step[0] == "." or entry.name[0] != "."):
                if not rest:
                    yield _Search(self.folder.child(entry.name), ())
                if entry.kind is Kind.FOLDER and (rest or step == "**"):
                    yield _Search(self.folder.child(entry.name), self.steps if step == "**" else rest)
