"""What can be wrong with a TFRecord file, and its wording. These state facts; only the diagnosis guesses."""

from functools import partial
from typing import NamedTuple, Optional

from t2t_guard.auditor.formats import signatures
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.formatting import plural

_unparsable, _unusual = partial(Fault, "unparsable_record"), partial(Fault, "unusual_encoding")
_wrong_kind = partial(Fault, "wrong_kind")
_corrupt, _cut = partial(Fault, "corrupt_record"), partial(Fault, "truncated_file", cause="unfinished_write")

NOT_EXAMPLE = _unparsable("The record is not a tf.train.Example or SequenceExample.")
BAD_ENTRY = _unparsable("TensorFlow cannot parse the record: an entry of its features is not one name and one value.")
HIDDEN_FEATURES = _unparsable("The tag before the features is padded, so TensorFlow silently sees none of them.")
BAD_LIST = _unparsable("TensorFlow cannot parse the list in {feature}.")
BAD_VARINT = _unparsable("{feature} holds an integer that is cut off or over ten bytes long.")
BAD_LENGTH = _unparsable("A length in {feature} does not match its bytes, so values may be missing.")
LOST_VALUES = _unparsable("{feature} holds several lists or runs, and TensorFlow silently reads only the first.")
AMBIGUOUS_DUPLICATE = _unparsable("{feature} occurs twice, last without a kind; TensorFlow's parsers disagree on it.")
FLOAT_IDS = _wrong_kind("{feature} is stored as floats, and ids must be int64. If it holds no ids, pass --features.")
BYTES_AMONG_IDS = _wrong_kind("{feature} is stored as bytes here, but as int64 in other records.")
MIXED_STEPS = _wrong_kind("The steps of {feature} are of different kinds.")
NOT_PACKED = _wrong_kind("{feature} is not whole integers in bytes of the same type here as in the first records.")
EMPTY_RECORD = _unusual("The record holds no features.")
VALUE_FIRST = _unusual("An entry has its value before its name, which TensorFlow 1.15 cannot parse.")
LONG_LENGTH = _unusual("A length is padded to over five bytes. TensorFlow reads it; protobuf does not.")
STRAY_BYTES = _unusual("The record has stray bytes outside its features. TensorFlow skips them; protobuf may fail.")
DUPLICATE = _unusual("{feature} occurs more than once, as when two Examples are joined. Only the last is read.")
BAD_NAME = _unusual("The name {feature} is not UTF-8. TensorFlow reads it; protobuf does not.")
BAD_OTHER_VARINT = _unusual("{feature} holds a malformed integer. TensorFlow fails only if it reads that feature.")
IN_RECORDS = (  # In the order of their numbers in native/scanner.h.
    *(NOT_EXAMPLE, BAD_ENTRY, HIDDEN_FEATURES, BAD_LIST, BAD_VARINT, BAD_LENGTH, LOST_VALUES),
    *(AMBIGUOUS_DUPLICATE, FLOAT_IDS, BYTES_AMONG_IDS, MIXED_STEPS, NOT_PACKED, EMPTY_RECORD, VALUE_FIRST),
    *(LONG_LENGTH, STRAY_BYTES, DUPLICATE, BAD_NAME, BAD_OTHER_VARINT),
)

BAD_PAYLOAD = _corrupt("The record fails its checksum.", "damaged_bytes")
BAD_HEADER = _corrupt("The record's length fails its checksum; {size} passed over.", "damaged_bytes")
ZEROED = _corrupt("The record is zero-filled; {size} passed over.", "unfinished_write")
INTERRUPTED = _corrupt("The record claims {claimed}, but another starts after {size}.", "unfinished_write")
TEXT_MODE = _corrupt("The record fails its checksum, and begins with CRLF in place of LF.", "text_mode_transfer")
BAD_STREAM = _corrupt(
    "The {compression} stream is corrupt or fails its checksum, so nothing later can be read.", "damaged_bytes"
)
CUT_HEADER = _cut("The file ends {size} into a record's header, after {records}. TensorFlow stays silent.")
CUT_RECORD = _cut("The file ends {size} into a record that claims {claimed}, after {records}. TensorFlow raises.")
CUT_STREAM = _cut("The {compression} stream is unfinished, after {records}. TensorFlow stays silent.")
TRAILING_BYTES = Fault("trailing_data", "The last record is followed by {size} that cannot be a record.")
TRAILING_ZEROS = Fault("trailing_data", "The last record is followed by {size} of zeros.", "unfinished_write")
AFTER_STREAM = Fault("trailing_data", "More bytes follow the {compression} stream. TensorFlow ignores them or raises.")


class Damage(NamedTuple):
    """A fault outside the intact records."""

    fault: Fault
    record: Optional[int]  # None where no record is to blame.
    offset: int
    size: int  # Of the bytes passed over.
    claimed: int = 0  # The payload length in a valid header.

    def worded(self, compression: str, records: int, end: int, is_first: bool) -> Fault:
        """`records` and `end` are those of the whole file."""
        sizes = {"size": plural(self.size, "byte"), "claimed": plural(self.claimed, "byte")}
        message = self.fault.message.format(records=plural(records, "record"), compression=compression.upper(), **sizes)
        if self.fault is BAD_STREAM:
            message += " TensorFlow raises, and may withhold earlier records too."
        elif self.fault.kind == "corrupt_record" and is_first and self.record is not None:
            lost = f"{plural(records - self.record, 'record')} ({plural(end - self.offset, 'byte')})"
            message += f" TensorFlow stops here, and loses {lost}, this one included."
        return self.fault._replace(message=message)


def joined_gzip(members: int, has_data_after_empty: bool) -> Fault:
    joined = f"The file is {members:,} GZIP streams joined"
    if has_data_after_empty:
        return _unusual(f"{joined}, one of them empty. TensorFlow may silently stop there.", severity=ERROR)
    return _unusual(f"{joined}. TensorFlow 1.15 silently reads only the first, and later versions may stop early.")


def not_tfrecord(head: bytes, is_inflated: bool) -> Fault:
    content = signatures.identify(head)
    if content == signatures.UNKNOWN and head[4:12] == bytes(8):
        content = "framed without checksums"
    elif content == signatures.UNKNOWN and head.startswith(b"\n"):
        content = "perhaps an Example without a record's frame"
    elif content == "gzipped":
        content = "gzipped twice"
    is_failed_download = content in (signatures.LFS_POINTER, signatures.WEB_PAGE, signatures.ERROR_REPLY)
    message = f"This is not a TFRecord file: {'inflated, ' * is_inflated}it is {content}."
    return Fault("not_tfrecord", message, "not_downloaded" if is_failed_download else "not_record_data")
