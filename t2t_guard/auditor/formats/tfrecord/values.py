"""An Example's features as Python lists, and back."""

import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

from t2t_guard.auditor.formats.base import MAX_SAMPLED_VALUES
from t2t_guard.auditor.formats.compiled import native
from t2t_guard.auditor.formats.masks import as_checked
from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.packing import Packings, unpacked
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1
from t2t_guard.formatting import feature_name
from t2t_guard.protobuf import MAX_VARINT_BYTES, Malformed, encode_field, encode_varint

_encode_id = lru_cache(maxsize=2**16)(encode_varint)


class UsualEntry(NamedTuple):
    stored_name: bytes
    values: List[Any]
    start: int  # Of the whole entry, in the payload.
    end: int


def usual_entries(payload: bytes, limit: Optional[int] = None) -> Optional[Dict[str, UsualEntry]]:
    """Quickly, through the C extension. None without it, or if the Example is odd in any way."""
    found = (native() and native().decode_entries(payload, limit or len(payload))) or ()
    entries = {feature_name(entry[0]): UsualEntry._make(entry) for entry in found if entry[1] is not None}
    return entries if entries and len(entries) == len(found) else None


def decode_example(payload: bytes, limit: Optional[int] = None) -> Optional[Dict[str, List[Any]]]:
    """At most `limit` values of each feature. None if it is not an Example."""
    usual = usual_entries(payload, limit)
    if usual:
        return {name: entry.values for name, entry in usual.items()}
    try:
        entries = example.parse_example(payload, set())
    except example.Unparsable:
        return None
    features: Dict[str, List[Any]] = {}
    for (name, in_lists), entry in entries.items():
        values = decode_values(example.open_values(entry.value, in_lists), limit)
        features.setdefault(feature_name(name), []).extend(values)
    return features


def sampled_features(payload: bytes, packings: Packings) -> Dict[str, List[Any]]:
    """As a scan counts them."""
    features = decode_example(payload, MAX_SAMPLED_VALUES) or {}
    features = unpacked(features, packings, MAX_SAMPLED_VALUES) if packings else features
    return {name: as_checked(name, values) for name, values in features.items()}


def shown_features(payload: bytes, packings: Packings) -> Dict[str, List[Any]]:
    features = decode_example(payload)
    return {"(not an Example)": [payload]} if features is None else unpacked(features, packings)


def decode_values(values: example.Values, limit: Optional[int] = None) -> List[Any]:
    items: List[Any] = []
    for run in values.runs:
        reader, tagged = run.values.copy(), run.tagged
        if values.kind == example.INTEGERS and native() and not tagged:
            items += native().decode_varints(reader.rest()[: limit and limit * MAX_VARINT_BYTES])
        elif values.kind == example.INTEGERS and not tagged:
            with suppress(Malformed):  # As in C, the ids before it stay.
                while reader:
                    items.append(reader.int64())
        elif values.kind == example.INTEGERS:
            try:
                items += example.decode_integers((run,))
            except example.Unparsable:
                return []
        elif values.kind == example.FLOATS:
            layout, size = ("<xf", 5) if tagged else ("<f", 4)
            whole = min(len(reader) // size, limit or len(reader)) * size
            items += [value for (value,) in struct.iter_unpack(layout, reader.rest()[:whole])]
        while values.kind == example.BYTES and reader:
            items.append(reader.field(TAG_1).rest())
    return items[:limit]


def encode_values(kind: int, values: Sequence[Any]) -> bytes:
    """A Feature, as protobuf would spell it."""
    if kind == example.BYTES:
        return encode_field(kind, b"".join(encode_field(TAG_1, value) for value in values))
    is_float = kind == example.FLOATS
    packed = struct.pack(f"<{len(values)}f", *values) if is_float else b"".join(map(_encode_id, values))
    return encode_field(kind, encode_field(TAG_1, packed))
