"""One module or folder for each kind of store."""

from typing import Dict, Optional

from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.array_record.format import ArrayRecord
from t2t_guard.auditor.formats.arrow.format import Arrow, Parquet
from t2t_guard.auditor.formats.base import Claim, Format, Shard
from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, scanner_names
from t2t_guard.auditor.formats.flat.format import Flat, Npy
from t2t_guard.auditor.formats.jsonl.format import Jsonl
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.formats.megatron.format import Megatron
from t2t_guard.auditor.formats.memory import Memory
from t2t_guard.auditor.formats.tfrecord.format import TFRecord
from t2t_guard.auditor.results.report import PassedOver

__all__ = ["FALLBACK", "FORMATS", "chosen_scanner", "scanner_names", "shard_by_default"]

_IN_ORDER = (TFRecord(), Megatron(), Arrow(), Parquet(), ArrayRecord(), Npy(), Flat(), Jsonl(), Memory())
FORMATS: Dict[str, Format] = {format_.name: format_ for format_ in _IN_ORDER}


def shard_by_default(listing: Listing, name: str, judged: Claim, is_only_file: bool) -> Optional[Shard]:
    """A file that the user named, and that is nothing else, is read as TFRecords: its start may be damaged."""
    head = listing.head(name)
    if signatures.is_token_store(head) or file_names.has_binary_extension(name):
        return None
    is_unexplained = not isinstance(judged, PassedOver) or signatures.UNKNOWN in judged.reason
    is_opaque = signatures.identify(head) == signatures.UNKNOWN and is_unexplained and (is_only_file or "." not in name)
    is_log = ".tfevents." in name and is_only_file
    return FORMATS["tfrecord"].shard(listing, name) if is_opaque or is_log or name in listing.unreadable else None
