"""What to say of a file that no format claims. It is passed over only on evidence; otherwise it may hold tokens."""

from typing import Union

from t2t_guard.auditor.formats import file_names, numbers, signatures, unread_stores
from t2t_guard.auditor.formats.contents import may_hide_ids, what_it_holds
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.storage import Kind

_METADATA = ("state.json", "dataset_info.json", "dataset_dict.json", "features.json")  # Hugging Face's and TFDS's.


def judge(listing: Listing, name: str) -> Union[PassedOver, Unchecked]:
    path, kind, head = listing.path_of(name), listing.entries[name].kind, listing.head(name)
    if kind is Kind.SPECIAL:
        is_data = file_names.is_named_like_data(name)
        return Unchecked(file=path, reason=f"is {kind.value}") if is_data else PassedOver(path, kind.value)
    if unread_stores.is_indexed_shard(listing, name):
        return unread_stores.indexed_shard(listing, name)
    if f"{file_names.checkpoint_of(name)}.index" in listing.entries and not signatures.is_token_store(head):
        return PassedOver(path, "the weights of a TensorFlow checkpoint", Why.WEIGHTS)
    held, known = what_it_holds(listing, name), file_names.known_as(name)
    if held and _is_metadata(listing, name):
        return PassedOver(path, "a store's own metadata", Why.METADATA)
    if held or (known and not may_hide_ids(name, head)):
        return PassedOver(path, *(known or held))  # type: ignore[misc]
    if name in listing.unreadable:
        return Unchecked.unreadable(path, listing.unreadable[name])
    if kind is Kind.DANGLING:
        is_log = file_names.has_text_extension(name) or name == "latest-run"
        return PassedOver(path, kind.value) if is_log else Unchecked(file=path, reason=f"is {kind.value}")
    if head.startswith(signatures.HDF5):
        return unread_stores.hdf5_file(listing, name)
    if signatures.is_tar(signatures.inflated_start(head) or head):
        return unread_stores.webdataset_shard(listing, name)
    what = signatures.identify(head) if head else "empty"
    if what == signatures.UNKNOWN and numbers.likely_dtype(head):
        return listing.may_hold_tokens(name, "looks like bare ids. To audit it, name it and pass --dtype")
    return listing.may_hold_tokens(name, f"may hold tokens, but is {what}")


def _is_metadata(listing: Listing, name: str) -> bool:
    if name == unread_stores.INDEX:
        return any(unread_stores.is_indexed_shard(listing, other) for other in listing.entries)
    return name in _METADATA and any(other in listing.entries for other in _METADATA[1:3])
