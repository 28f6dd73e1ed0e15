"""An Example's features as Python lists, and back."""

import struct
from typing import Any, Dict, List, Optional, Sequence

from t2t_guard.auditor.formats.tfrecord import example
from t2t_guard.auditor.formats.tfrecord.engine import native
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, encode_field, encode_varint
from t2t_guard.formatting import feature_name

_MAX_VARINT_BYTES = 10


def decode_example(payload: bytes, limit: Optional[int] = None) -> Optional[Dict[str, List[Any]]]:
    """At most `limit` values of each feature. None if it is not an Example."""
    try:
        entries = example.parse_example(payload, set())
    except example.Unparsable:
        return None
    features: Dict[str, List[Any]] = {}
    for (name, in_lists), entry in entries.items():
        values = decode_values(example.open_values(entry.value, in_lists), limit)
        features.setdefault(feature_name(name), []).extend(values)
    return features


def decode_values(values: example.Values, limit: Optional[int] = None) -> List[Any]:
    items: List[Any] = []
    for run in values.runs:
        reader, tagged = run.values.copy(), run.tagged
        if values.kind == example.INTEGERS and native() and not tagged:
            items += native().decode_varints(reader.rest()[: limit and limit * _MAX_VARINT_BYTES])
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
    packed = struct.pack(f"<{len(values)}f", *values) if is_float else b"".join(map(encode_varint, values))
    return encode_field(kind, encode_field(TAG_1, packed))
