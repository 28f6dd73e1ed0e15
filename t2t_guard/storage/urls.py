"""The spelling of fsspec URLs, chained ones included: `zip://folder/name::s3://bucket/all.zip`."""

import re
from typing import NamedTuple

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]+(::.*)?://")
_PARTS = re.compile(r"(.*?://)(.*?)((?:::[a-z0-9]+)+://.*)?", re.S)


class Url(NamedTuple):
    scheme: str  # With its `://`.
    path: str
    container: str  # The rest of a chain, with its `::`.

    def __str__(self) -> str:
        return "".join(self)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        folder, slash, _ = self.path.rpartition("/")
        return self._replace(path=folder or slash)

    def child(self, name: str) -> "Url":
        slash = "/" if self.path and not self.path.endswith("/") else ""
        return self._replace(path=self.path + slash + name)


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def parse_url(url: str) -> Url:
    parts = _PARTS.fullmatch(url)
    assert parts, "is_url() comes first"
    return Url(*parts.groups(""))
