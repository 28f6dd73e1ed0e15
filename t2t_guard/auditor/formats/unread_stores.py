"""Stores that the audit does not read, and the line of Python that audits each through its own reader."""

import re
from contextlib import suppress
from typing import Optional, Union

from t2t_guard import storage
from t2t_guard.auditor.formats.feature_names import feature_of_folder
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.formats.stated import json_at
from t2t_guard.auditor.results.files import PassedOver, Unchecked

INDEX = "index.json"
_MDS = re.compile(r".*\.mds(\.[a-z0-9]+)?")
_LITDATA = re.compile(r"chunk-[0-9]+-[0-9]+(\.[a-z0-9:]+)?\.bin")
_ZARR_HEADERS = (".zarray", "zarr.json")


def with_line(listing: Listing, name: str, reason: str, source: str) -> Unchecked:
    """`source` is the Python that opens it. An empty `name` stands for the folder."""
    size = listing.options.vocab_sizes.get(None, "N")
    line = f"t2t_guard.audit({source}, vocab_size={size})"
    return Unchecked(
        file=listing.path_of(name) if name else listing.path, reason=f"{reason}. Audit it in Python: {line}"
    )


def _unread(listing: Listing, name: str, what: str, source: str) -> Unchecked:
    return with_line(listing, name, f"is {what}, which only its own library reads", source)


def is_indexed_shard(listing: Listing, name: str) -> bool:
    is_litdata = _LITDATA.fullmatch(name) and INDEX in listing.entries and b'"chunks"' in listing.head(INDEX)
    return bool(is_litdata or _MDS.fullmatch(name))


def indexed_shard(listing: Listing, name: str) -> Unchecked:
    folder = listing.path or "."
    if _MDS.fullmatch(name):
        where = "remote" if storage.is_url(folder) else "local"
        return _unread(
            listing, name, "a MosaicML MDS shard", f"streaming.StreamingDataset({where}={folder!r}, batch_size=1)"
        )
    # It drops the ids that fill no block, so only training's own size shows all that training gets.
    loader = ", item_loader=litdata.TokensLoader(TRAINING_BLOCK_SIZE)" * (b'"TokensLoader"' in listing.tail(INDEX))
    return _unread(listing, name, "a litdata chunk", f"litdata.StreamingDataset({folder!r}{loader})")


def hdf5_file(listing: Listing, name: str) -> Unchecked:
    return _unread(listing, name, "an HDF5 file", f"dict(h5py.File({listing.path_of(name)!r}, 'r'))")


def webdataset_shard(listing: Listing, name: str) -> Unchecked:
    source = f"webdataset.WebDataset({listing.path_of(name)!r}, shardshuffle=False).decode()"
    source += ".map(lambda sample: {key.split('.')[0]: value for key, value in sample.items()})"
    return _unread(listing, name, "a tar archive that may hold tokens, as a WebDataset shard does", source)


def zarr_array(listing: Listing) -> Optional[Union[PassedOver, Unchecked]]:
    """For a folder that is one array. Its header gives the type of all its chunks."""
    for name in (name for name in _ZARR_HEADERS if name in listing.entries):
        with suppress(LookupError, TypeError):
            header = json_at(listing.path_of(name))
            dtype = str(header["dtype" if name == ".zarray" else "data_type"])
            if re.match(r"[<>|][fb]|b?float|bool", dtype) or header["shape"] in ([], [1]):
                return PassedOver(listing.path, "a Zarr array that holds no ids")
            source = f"{{{feature_of_folder(listing) or 'tokens'!r}: zarr.open({listing.path!r}, mode='r')}}"
            return _unread(listing, "", "a Zarr array", source)
    return None
