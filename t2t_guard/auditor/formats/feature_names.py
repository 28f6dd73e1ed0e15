"""A file that is one array has no key to name its feature, so its own name may."""

import re
from typing import Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.file_names import split_off
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.schema import hints

FEATURE = "tokens"  # Of a store without names.
_ENDING = re.compile(r"([-_.]?[0-9]+(-of-[0-9]+)?)*(\.(npy|npz|pth?|safetensors|bin))?$")


def subject_of(name: str) -> str:
    """The name less its split, its number and its extension: `train_doc_ids_03.npy` gives `doc_ids`."""
    return split_off(name[: _ENDING.search(name).start()])[1]  # type: ignore[union-attr]


def feature_of(listing: Listing, name: str) -> Tuple[Optional[str], str]:
    """The feature that the file or its folder is named for, and what its partners' names would share."""
    subject = subject_of(name)
    if subject and listing.is_asked_for(subject):
        feature: Optional[str] = subject
        rest = name.replace(subject, "", 1)
    else:
        feature, rest = hints.feature_within(name.rpartition(".")[0] or name)
        rest += name[name.rfind(".") :] if "." in name else ""
    return feature or feature_of_folder(listing), " ".join(re.findall(r"[^-_. ]+", rest))


def feature_of_folder(listing: Listing) -> Optional[str]:
    """As in `labels/train.npy`."""
    feature, rest = hints.feature_within(storage.basename(listing.path.rstrip("/")))
    return None if rest else feature
