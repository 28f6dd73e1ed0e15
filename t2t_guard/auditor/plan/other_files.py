"""What to say of a file that no format claims: that it may hold tokens, or why it is passed over."""

import re
from typing import Optional, Union

from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.listing import HEAD_BYTES, Listing
from t2t_guard.auditor.formats.unread_stores import is_index_of_unread_store, unread_store
from t2t_guard.auditor.results.files import PassedOver, Unchecked, Why
from t2t_guard.formatting import flag
from t2t_guard.storage import Kind

_BY_NAME = [
    (re.compile(pattern, re.I), reason, why)
    for pattern, reason, why in (
        (r"^manifest\..*\.json$", "a manifest", Why.COMPANION),
        (
            r"^vocab\.|\.(subwords|spm|tiktoken)$|^(spiece|tokenizer|sentencepiece).*\.model$",
            "a vocabulary",
            Why.COMPANION,
        ),
        (r"\.tfevents\.", "a TensorBoard log", Why.TRAINING_LOG),
        (file_names.INDEX_CACHE, "an index cache", Why.CACHE),
        (file_names.WEIGHTS, "a model's weights", Why.WEIGHTS),
        (
            r"\.(png|jpe?g|gif|webp|bmp|tiff?|pdf|wav|flac|mp3|ogg|mp4|pyc|so)$",
            "not token data, by its extension",
            Why.NO_IDS,
        ),
    )
]
_BINARY_EXTENSION = re.compile(r"\.(bin|np[yz]|parquet|arrow|array_?record|ds|mds|pt|h5|hdf5|pkl|zst|gz|tar|zip)\b")
_TEXT_NAME = re.compile(r"\.(txt|text|csv|tsv|md|log|raw|xml|sgm|src|tgt|(?!pt|h5|ds|gz|xz)[a-z]{2})$", re.I)
_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zstd?|lz4)$")
_IDS_IN_TEXT = re.compile(rb'(input|token)_ids"\s*:\s*\[|\A[^\n]*\b(input|token)_ids\b[^\n]*\n[^\n]*[0-9][, ]+-?[0-9]')


def judge(listing: Listing, name: str) -> Union[PassedOver, Unchecked]:
    path = listing.path_of(name)
    for pattern, reason, why in _BY_NAME:
        if pattern.search(name):
            return PassedOver(path, reason, why)
    if file_names.is_sidecar(name):
        return PassedOver(path, "a checksum or an index", Why.CHECKSUM)
    if is_index_of_unread_store(listing, name):
        return PassedOver(path, "the index of a store that is not read", Why.METADATA)
    store = unread_store(listing, name)
    if store:
        return Unchecked(file=path, reason=f"is {store}, a format that is not read")
    is_named_like_data = file_names.is_named_like_data(name)
    kind, head = listing.entries[name].kind, listing.head(name)
    if name in listing.unreadable:
        return Unchecked.unreadable(path, listing.unreadable[name])
    if kind in (Kind.SPECIAL, Kind.DANGLING):
        return Unchecked(file=path, reason=f"is {kind.value}") if is_named_like_data else PassedOver(path, kind.value)
    harmless = _harmless_content(name, head)
    if harmless:
        return PassedOver(path, harmless)
    what = signatures.identify(head) if head else "empty"
    if is_named_like_data or signatures.is_token_store(head):
        return Unchecked(
            file=path,
            reason=f"may hold tokens, but is {what}. If it holds none, leave it out",
            flag=flag("exclude", _literal(name)),
        )
    return PassedOver(path, f"{what}, and not named like a split or a shard")


def _harmless_content(name: str, head: bytes) -> Optional[str]:
    """What the file is, if that rules out stored ids."""
    inflated, inner_name = signatures.inflated_start(head), _COMPRESSION.sub("", name)
    content = head if inflated is None else inflated
    if inflated is not None and len(head) < HEAD_BYTES and not signatures.is_whole_gzip(head):
        return None
    member = signatures.first_archive_member(content)
    if member is not None:
        return "an archive of text" if _TEXT_NAME.search(_COMPRESSION.sub("", member)) else None
    if _IDS_IN_TEXT.search(content.replace(b"\0", b"")) and not name.endswith((".py", ".md", ".log", ".ipynb")):
        return None
    if inner_name != name and _TEXT_NAME.search(inner_name):
        return "compressed text"
    if signatures.is_text(content) and not _BINARY_EXTENSION.search(name if inflated is None else inner_name):
        is_placeholder = signatures.known_format(content) == signatures.LFS_POINTER and not _TEXT_NAME.search(name)
        return None if is_placeholder else "text" if content else "empty"
    return None


def _literal(name: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", name)
