"""The message of each finding inside a file. Findings state facts; only the diagnosis guesses causes."""

from typing import Optional

from t2t_guard.auditor.formats.tfrecord.damage import Damage, Harm
from t2t_guard.auditor.formats.tfrecord.walk import FileScan
from t2t_guard.auditor.plan.bounds import Bound
from t2t_guard.auditor.results.tally import Event, Fault
from t2t_guard.formatting import feature_name, plural
from t2t_guard.rules import describe_range, describe_value

_FAULTS = {
    Fault.NOT_EXAMPLE: "The record is not a tf.train.Example or SequenceExample.",
    Fault.BAD_ENTRY: "TensorFlow cannot parse the record: an entry of its features is not one name and one value.",
    Fault.HIDDEN_FEATURES: "The tag before the features is padded, so TensorFlow silently sees none of them.",
    Fault.BAD_LIST: "TensorFlow cannot parse the list in {feature}.",
    Fault.BAD_VARINT: "{feature} holds an integer that is cut off or over ten bytes long.",
    Fault.BAD_LENGTH: "A length in {feature} does not match its bytes, so values may be missing.",
    Fault.LOST_VALUES: "{feature} holds several lists or runs, and TensorFlow silently reads only the first.",
    Fault.AMBIGUOUS_DUPLICATE: "{feature} occurs twice, last without a kind; TensorFlow's parsers disagree on it.",
    Fault.FLOAT_IDS: "{feature} is stored as floats, and ids must be int64. If it holds no ids, pass --features.",
    Fault.BYTES_AMONG_IDS: "{feature} is stored as bytes here, but as int64 in other records.",
    Fault.MIXED_STEPS: "The steps of {feature} are of different kinds.",
    Fault.EMPTY_RECORD: "The record holds no features.",
    Fault.VALUE_FIRST: "An entry has its value before its name, which TensorFlow 1.15 cannot parse.",
    Fault.LONG_LENGTH: "A length is padded to over five bytes. TensorFlow reads it; protobuf does not.",
    Fault.STRAY_BYTES: "The record has stray bytes outside its features. TensorFlow skips them; protobuf may fail.",
    Fault.DUPLICATE: "{feature} occurs more than once, as when two Examples are joined. Only the last is read.",
    Fault.BAD_NAME: "The name {feature} is not UTF-8. TensorFlow reads it; protobuf does not.",
    Fault.BAD_OTHER_VARINT: "{feature} holds a malformed integer. TensorFlow fails only if it reads that feature.",
}

_HARMS = {
    Harm.BAD_PAYLOAD: "The record fails its checksum.",
    Harm.BAD_HEADER: "The record's length fails its checksum; {size} passed over.",
    Harm.ZEROED: "The record is zero-filled; {size} passed over.",
    Harm.INTERRUPTED: "The record claims {claimed}, but another starts after {size}.",
    Harm.TEXT_MODE: "The record fails its checksum, and begins with CRLF in place of LF.",
    Harm.BAD_STREAM: "The {compression} stream is corrupt or fails its checksum, so nothing later can be read.",
    Harm.CUT_HEADER: "The file ends {size} into a record's header, after {records}. TensorFlow stays silent.",
    Harm.CUT_RECORD: "The file ends {size} into a record that claims {claimed}, after {records}. TensorFlow raises.",
    Harm.CUT_STREAM: "The {compression} stream is unfinished, after {records}. TensorFlow stays silent.",
    Harm.TRAILING_BYTES: "The last record is followed by {size} that cannot be a record.",
    Harm.TRAILING_ZEROS: "The last record is followed by {size} of zeros.",
    Harm.AFTER_STREAM: "More bytes follow the {compression} stream. TensorFlow ignores them or raises.",
    Harm.NOT_RECORDS: "This is not a TFRecord file: {it} is {content}.",
}


def event_message(event: Event, bound: Optional[Bound]) -> str:
    feature = feature_name(event.feature or b"")
    if bound is None or not event.fault.is_bad_id:
        return _FAULTS[event.fault].format(feature=feature)
    found = describe_value(feature, [event.position], event.value)
    return f"{found} {describe_range(bound.size, bound.allow, bound.source)}."


def damage_message(damage: Damage, scan: FileScan) -> str:
    message = _HARMS[damage.harm].format(
        size=plural(damage.size, "byte"),
        claimed=plural(damage.claimed, "byte"),
        records=plural(scan.records, "record"),
        compression=scan.compression.upper(),
        it="it" if scan.compression == "none" else "inflated, it",
        content=scan.content,
    )
    if damage.harm is Harm.BAD_STREAM:
        return f"{message} TensorFlow raises, and may withhold earlier records too."
    if damage.harm.kind == "corrupt_record" and damage.record == scan.intact_before_damage:
        lost = scan.records - (scan.intact_before_damage or 0)
        extent = plural(scan.end - damage.offset, "byte")
        return f"{message} TensorFlow stops here, and loses {plural(lost, 'record')} ({extent}), this one included."
    return message
