"""The kinds of finding. A fault is one way to be of a kind; a finding is a fault at a place."""

from typing import NamedTuple, Optional

ERROR, WARNING = "error", "warning"


class Kind(NamedTuple):
    severity: str
    meaning: str


KINDS = {
    "padding_leak": Kind(ERROR, "A run of -1 or -100 where padding belongs"),
    "negative_id": Kind(ERROR, "A negative id that is not padding"),
    "id_too_large": Kind(ERROR, "An id at or past the bound"),
    "unparsable_record": Kind(ERROR, "A record that its reader refuses, or reads only in part"),
    "wrong_kind": Kind(ERROR, "An id feature that is not stored as integers"),
    "corrupt_record": Kind(ERROR, "Bytes that fail their checksum or cannot be decoded"),
    "truncated_file": Kind(ERROR, "A file that ends early"),
    "trailing_data": Kind(ERROR, "Bytes after the last record"),
    "not_tfrecord": Kind(ERROR, "A file that should hold TFRecords, and is something else"),
    "wrong_compression": Kind(ERROR, "A compressed shard, which tensor2tensor cannot read"),
    "stale_data": Kind(ERROR, "A vocabulary or shard that differs from the manifest"),
    "unusual_encoding": Kind(WARNING, "A spelling on which readers differ"),
    "empty_shard": Kind(WARNING, "A shard with no records"),
    "missing_shard": Kind(WARNING, "A gap in the shards' numbers"),
    "stray_file": Kind(WARNING, "A backup or leftover among the shards"),
}
BIT_OF_KIND = {name: 1 << index for index, name in enumerate(KINDS)}


class Fault(NamedTuple):
    kind: str
    message: str = ""  # `{feature}` stands for the feature's name. A bad id is worded by rules.py.
    cause: str = "unknown"  # What the diagnosis blames it on.
    severity: Optional[str] = None  # Where it is not that of its kind.

    @property
    def is_error(self) -> bool:
        return (self.severity or KINDS[self.kind].severity) == ERROR


PADDING_LEAK, NEGATIVE_ID, ID_TOO_LARGE = BAD_IDS = Fault("padding_leak"), Fault("negative_id"), Fault("id_too_large")
