"""The kinds of finding. A fault is one way to be of a kind; a finding is a fault at a place."""

from typing import Collection, NamedTuple, Optional

ERROR, WARNING = "error", "warning"


class Kind(NamedTuple):
    severity: str
    meaning: str
    is_inferred: bool = False  # It may be a warning or an error, by the evidence, and --ignore hides both.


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
    "missing_feature": Kind(ERROR, "A shard without an id feature that it should have"),
    "length_mismatch": Kind(ERROR, "A mask, types or labels of another length than their ids"),
    "too_long": Kind(ERROR, "A sequence longer than the model or --max_length allows"),
    "null_id": Kind(ERROR, "A null where an id or a list belongs"),
    "narrow_dtype": Kind(ERROR, "An integer type that cannot hold the vocabulary"),
    "bad_index": Kind(ERROR, "An index that disagrees with its data"),
    "table_mismatch": Kind(ERROR, "A checkpoint that does not fit the vocabulary"),
    "unusual_encoding": Kind(WARNING, "A spelling on which readers differ"),
    "empty_shard": Kind(WARNING, "A shard with no records"),
    "missing_shard": Kind(WARNING, "A gap in the shards' numbers"),
    "stray_file": Kind(WARNING, "A backup or leftover among the shards"),
    "duplicate_shard": Kind(WARNING, "A shard with the same records as another"),
    "split_overlap": Kind(WARNING, "Evaluation records that are also in training"),
    "nothing_to_learn": Kind(WARNING, "Records whose labels are all -100, or whose mask is all 0", True),
    "unlabelled_split": Kind(WARNING, "A split whose labels are all -1"),
    "empty_sequence": Kind(WARNING, "Sequences with no token but special ones"),
    "mixed_lengths": Kind(WARNING, "A fixed length that some shards or records break"),
    "vocab_mismatch": Kind(WARNING, "Ids that this vocabulary probably did not write", True),
    "missing_eos": Kind(WARNING, "Targets that never end", True),
    "masked_eos": Kind(WARNING, "An EOS that never carries loss", True),
    "repeated_bos": Kind(WARNING, "Sequences that start with two BOS"),
    "inner_padding": Kind(WARNING, "The pad id between tokens"),
    "unknown_flood": Kind(WARNING, "A large share of the unknown id", True),
    "reserved_ids_are_words": Kind(WARNING, "Ordinary words at the ids that the framework takes as pad and EOS"),
    "wrong_width": Kind(WARNING, "Ids that look as if read at another width than they were written", True),
    "misaligned_labels": Kind(WARNING, "Labels that are shifted wrongly, or are another record's", True),
    "loss_on_padding": Kind(WARNING, "Padding that carries loss", True),
    "placeholder_mismatch": Kind(ERROR, "More or fewer image tokens than the image fills", True),
    "untrained_tokens": Kind(ERROR, "Ids whose rows in the model are blank and frozen", True),
    "truncated_targets": Kind(WARNING, "Most records cut before their EOS"),
    "missing_bos": Kind(WARNING, "A BOS in some shards or records, and not in others"),
    "identical_pair": Kind(WARNING, "A chosen answer that equals the rejected one"),
}
INFERRED = tuple(name for name, kind in KINDS.items() if kind.is_inferred)
_SOMETIMES_WARNINGS = ("negative_id", "too_long", "table_mismatch")
IGNORABLE = (
    *(name for name, kind in KINDS.items() if kind.severity == WARNING or kind.is_inferred),
    *_SOMETIMES_WARNINGS,
)
BIT_OF_KIND = {name: 1 << index for index, name in enumerate(KINDS)}


class Fault(NamedTuple):
    kind: str
    message: str = ""  # It may hold the fields that verdict/wording.py fills. A bad id is worded by rules.py.
    cause: str = "unknown"  # What the diagnosis blames it on.
    severity: Optional[str] = None  # Where it is not that of its kind.

    @property
    def is_error(self) -> bool:
        return (self.severity or KINDS[self.kind].severity) == ERROR

    def is_hidden_by(self, ignore: Collection[str]) -> bool:
        return self.kind in ignore and (KINDS[self.kind].is_inferred or not self.is_error)


PADDING_LEAK, NEGATIVE_ID, ID_TOO_LARGE = BAD_IDS = Fault("padding_leak"), Fault("negative_id"), Fault("id_too_large")
LENGTH_MISMATCH = Fault(
    "length_mismatch", "{feature} has {value} values, but {partner} has {limit}.", "misaligned_features"
)
TOO_LONG = Fault("too_long", "{feature} has {value} ids, and the limit is {limit} ({length_source}).", "not_truncated")
POINTS_OUTSIDE = Fault(
    "id_too_large",
    "{feature}[{position}] = {value} is not in [0, {limit}), the length of {partner}.",
    "misaligned_features",
)
SIGN_FAULTS = (LENGTH_MISMATCH, TOO_LONG, POINTS_OUTSIDE)  # In the order of spec.Sign.
