"""Why files, or whole records, are at fault."""

from collections import defaultdict
from typing import Dict, Iterator, List, Mapping, Sequence, Set

from t2t_guard import storage
from t2t_guard.auditor.formats import FORMATS
from t2t_guard.auditor.results.report import Diagnosis
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.auditor.verdict.wording import Located, Scans
from t2t_guard.formatting import plural

_SALVAGE = "--repair_dir OUT keeps every intact record."
# What each cause's files show, and the fix.
_CAUSES = {
    "not_downloaded": (
        "a git-lfs pointer or a web server's reply in place of data",
        "Download the data again, with `git lfs pull` or from its direct address.",
    ),
    "not_record_data": (
        "something other than TFRecords",
        "Move the file out of the way, or unpack or convert it.",
    ),
    "unfinished_write": (
        "a write that stopped part-way",
        f"Close the writer or finish the copy, check for a full disk, and write it again. {_SALVAGE}",
    ),
    "generation_stopped": (
        "a generation that stopped before its end",
        "Delete what it left, find out why it stopped, and generate again.",
    ),
    "text_mode_transfer": (
        "CRLF where records begin with LF",
        "Copy the data again in binary mode. In git, mark it `binary` in .gitattributes.",
    ),
    "damaged_bytes": (
        "bytes that changed after they were written",
        f"Restore the file from its source, or regenerate it. {_SALVAGE}",
    ),
    "compressed_shard": (
        "compressed records, and tensor2tensor reads only plain ones",
        "Inflate the shards under their plain names. --repair_dir OUT does that.",
    ),
    "nothing_written": (
        "no records, like all of its split",
        "Check the input of whatever made it. A filter or a max_length may have dropped every record.",
    ),
    "vocabulary_changed": (
        "another vocabulary than the one that the manifest recorded",
        "Restore the old vocabulary, or delete the shards and their manifest and generate again. A repair cannot help.",
    ),
    "wrong_checkpoint": (
        "ids of a vocabulary that does not fit the checkpoint",
        "Use the model's own vocabulary. If you added tokens to it, give the model's table rows for them, "
        "as resize_token_embeddings does. A repair cannot help.",
    ),
    "shards_changed": (
        "fewer or more records than the manifest lists",
        "Copy the missing or changed shards again. If you changed them on purpose, delete the manifest, "
        "and write a new one with --write_manifest.",
    ),
    "index_mismatch": (
        "data or an index that is missing, or that does not fit the other",
        "Copy the data and its index again, both from the same run, or regenerate them. A repair cannot help.",
    ),
    "wrong_dtype": (
        "ids that look as if read at another width than they were written",
        "Pass the --dtype that the writer used, and make sure that training reads the same. A repair cannot help.",
    ),
    "narrow_type": (
        "ids in an integer type that cannot hold the vocabulary",
        "Tokenize again into a wider type, such as int32. Converting the stored ids would not restore them.",
    ),
    "null_values": (
        "nulls or missing keys where ids belong",
        "Filter out empty texts before you tokenize, and write every feature in every row. "
        "--repair_dir OUT leaves these records out.",
    ),
    "not_json": (
        "lines that are not JSON objects",
        "Write one object a line, from one process at a time. --repair_dir OUT leaves these lines out.",
    ),
    "not_integers": (
        "an id feature that is not stored as integers",
        "Write ids as integers. If the feature holds no ids, name those that do with --features.",
    ),
    "not_int64": (
        "an id feature that is not stored as int64",
        "Write ids with tf.train.Int64List. If the feature holds no ids, name those that do with --features.",
    ),
    "feature_not_written": (
        "no values of an id feature that the dataset should have",
        "Write every shard with the same features, spelled the same. A repair cannot help.",
    ),
    "misaligned_features": (
        "a mask, types, labels or positions that do not fit their ids",
        "Pad and truncate them together with the ids, and regenerate. --repair_dir OUT leaves these records out. "
        "If the labels are a text of their own, pass --task seq2seq",
    ),
    "not_truncated": (
        "sequences that are too long",
        "Truncate or split the text when you tokenize it. --repair_dir OUT leaves these records out.",
    ),
    "labels_all_ignored": (
        "only -100 as labels, like all of its dataset",
        "Look at a record with --show FILE:RECORD. Usually the answer was not found, or truncation cut it off.",
    ),
    "mask_of_zeros": (
        "a mask of only 0, like all of its dataset",
        "Set it to 1 at the tokens that count. Usually the chat template marks no answer, or truncation cut it off.",
    ),
    "unknown": (
        "bytes that TensorFlow cannot read in full, which fits no known cause",
        f"Check the program that wrote them. {_SALVAGE}",
    ),
}
_CAUSE_OF_KIND = {
    "unparsable_record": "unknown",
    "wrong_kind": "not_int64",
    "length_mismatch": "misaligned_features",
    "too_long": "not_truncated",
    "null_id": "null_values",
}


def diagnose_files(troubled: Scans, findings: Sequence[Located]) -> Iterator[Diagnosis]:
    paths: Dict[str, List[str]] = defaultdict(list)
    for shard, scan in troubled:
        for cause in _causes_in(scan, FORMATS[shard.format].causes):
            paths[cause].append(shard.path)
    damaged = {shard.path for shard, scan in troubled if scan.damage}
    for path, fault in ((found.path, found.raw.fault) for found in findings):
        if fault.is_error and not (fault.cause == "shards_changed" and path in damaged):
            paths[fault.cause].append(path)
    for cause, (shows, fix) in _CAUSES.items():
        files = sorted(set(paths[cause]))
        if files:
            others = f" and {plural(len(files) - 1, 'other file')} show" if len(files) > 1 else " shows"
            yield Diagnosis(cause, f"{storage.basename(files[0])}{others} {shows}.", fix)


def _causes_in(scan: FileScan, of_format: Mapping[str, str]) -> Set[str]:
    causes = {fault.cause for fault in scan.damage}
    if "text_mode_transfer" in causes:  # It explains all other damage.
        causes = {"text_mode_transfer"}
    causes |= {fault.cause for fault in scan.remarks if fault.is_error or fault.cause != "unknown"}
    if "wrong_dtype" in causes:  # Then the file only seems to end inside an id.
        causes.discard("unfinished_write")
    if any(stats.records_with(Sign.POINTS_OUTSIDE) for stats in scan.tally.features.values()):
        causes.add("misaligned_features")
    return causes | {cause for kind, cause in {**_CAUSE_OF_KIND, **of_format}.items() if kind in scan.tally.counts}
