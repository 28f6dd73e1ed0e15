"""Stores that are recognised, but not read."""

import re
from typing import Optional

from t2t_guard.auditor.formats.listing import Listing

_INDEX = "index.json"
_MDS = re.compile(r".*\.mds(\.[a-z0-9]+)?")
_LITDATA = re.compile(r"chunk-[0-9]+-[0-9]+(\.[a-z0-9:]+)?\.bin")


def unread_store(listing: Listing, name: str) -> Optional[str]:
    if _LITDATA.fullmatch(name) and _INDEX in listing.entries and b'"chunks"' in listing.head(_INDEX):
        return "a litdata chunk"
    return "a MosaicML MDS shard" if _MDS.fullmatch(name) else None


def is_index_of_unread_store(listing: Listing, name: str) -> bool:
    return name == _INDEX and any(unread_store(listing, other) for other in listing.entries)
