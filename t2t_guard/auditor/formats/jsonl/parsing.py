"""Parses lines of JSON into features. The C extension takes most blocks, and must agree with the Python here.

It needs no NumPy, so that choosing files is quick.
"""

import json
from array import array
from collections import defaultdict
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, native
from t2t_guard.auditor.formats.masks import as_integer
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.rules import INT64_MAX

BARE_FEATURE = "tokens"  # Of a line that is only a list.
# What a row holds under one key. As in native/json.h.
HAS_EMPTY_LIST, HAS_INTEGER, HAS_FLOAT, HAS_BOOLEAN, HAS_OTHER, HAS_NULL, IS_NULL, HAS_HUGE = (2**i for i in range(8))
_HELD = {int: HAS_INTEGER, float: HAS_FLOAT, bool: HAS_BOOLEAN, type(None): HAS_NULL}
_MAX_OTHER_FEATURES = 256
_NOT_A_ROW = {
    False: Fault("unparsable_record", "The line is not one JSON object in UTF-8."),
    True: Fault("unparsable_record", "The line is not one JSON list, as the file's other lines are."),
}
_KEY_TWICE = Fault("unparsable_record", "The line gives a key twice. Some readers fail, and others keep the last.")
Features = Dict[str, Optional[List[Any]]]  # None for a null.


class Cells(NamedTuple):
    """One feature of a block. The first two are buffers of int64, as `json_column` in native/json.h has them."""

    values: Any
    rows: Any
    ever_held: int
    most_values: int


class Parsed(NamedTuple):
    starts: Any  # Of each line that is not blank, likewise.
    features: Dict[str, Cells]
    faults: Dict[int, Fault]
    keys: Sequence[Tuple[int, bytes, Optional[str]]] = ()  # Of the C's table: each one's parent, spelling and feature.


class _KeyTwice(ValueError):
    pass


def parse_exactly(line: bytes) -> Any:
    """Raises ValueError or RecursionError."""
    return _DECODER.decode(line.decode("utf-8"))


def _object(pairs: List[Tuple[str, Any]]) -> Dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _KeyTwice
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
_decoded = lru_cache(maxsize=256)(json.loads)  # Every block has the same keys.


def features_of(record: Any) -> Tuple[Features, Dict[str, int]]:
    """Also each one's longest list. Nested objects give names with dots, and nested lists are laid end to end."""
    found: Features = {}
    longest: Dict[str, int] = defaultdict(int)

    def collect(name: str, value: Any, is_in_list: bool) -> None:
        types = set(map(type, value)) - {type(None)} if type(value) is list else set()
        if type(value) is dict:
            for key, item in value.items():
                collect(f"{name}.{key}", item, is_in_list)
        elif value is None and not is_in_list:
            found.setdefault(name, None)
        elif types and types <= {list, dict}:
            for item in value:
                collect(name, item, True)
        else:
            values = found[name] = found.get(name) or []
            values += value if type(value) is list else [value]
            if types:
                longest[name] = max(longest[name], len(value) - value.count(None))

    for name, value in record.items() if type(record) is dict else [(BARE_FEATURE, record)]:
        collect(name, value, False)
    return found, longest


def parse_block(block: bytes, is_bare: bool, is_needed: Callable[[str], bool]) -> Parsed:
    """`is_bare` says that each line is a list. Of a great many features, only the first and the needed are kept."""
    kernel = chosen_scanner()
    in_c = None if kernel == FALLBACK else _parse_in_c(kernel, block, is_bare)
    return in_c or _parse_in_python(block, is_bare, is_needed)


def _parse_in_c(kernel: str, block: bytes, is_bare: bool) -> Optional[Parsed]:
    found = native().parse_json(kernel, block if block.endswith(b"\n") else block + b"\n", b"[" if is_bare else b"{")
    if not found:
        return None
    names, features, keys = [BARE_FEATURE], {}, []
    for parent, key, *fields in found[1]:
        cells = Cells(*fields)
        if key:
            names.append(f"{names[parent]}.{_decoded(key)}" if parent or is_bare else _decoded(key))
        if cells.ever_held:
            features[names[-1]] = cells
        keys.append((parent, key or b"", names[-1] if cells.ever_held else None))
    named = names if is_bare else names[1:]
    return Parsed(found[0], features, {}, keys) if len(set(named)) == len(named) else None  # A key has many spellings.


def _parse_in_python(block: bytes, is_bare: bool, is_needed: Callable[[str], bool]) -> Parsed:
    lines, starts, records, faults = block.split(b"\n"), array("q"), [], {}
    for start, line in zip(accumulate([0, *(len(line) + 1 for line in lines)]), lines):
        if not line.strip():
            continue
        try:
            record = parse_exactly(line)
            if type(record) is not (list if is_bare else dict):
                raise ValueError
            records.append(features_of(record))
        except (ValueError, RecursionError) as error:
            faults[len(starts)] = _KEY_TWICE if isinstance(error, _KeyTwice) else _NOT_A_ROW[is_bare]
            records.append(({}, {}))
        starts.append(start)
    names = dict.fromkeys(chain.from_iterable(features for features, _ in records))
    kept = (name for index, name in enumerate(names) if index < _MAX_OTHER_FEATURES or is_needed(name))
    return Parsed(starts, {name: _cells(name, records) for name in kept}, faults)


def _cells(name: str, records: List[Tuple[Features, Dict[str, int]]]) -> Cells:
    values, rows, ever_held, most_values = array("q"), array("q"), 0, 0
    for features, longest in records:
        row = features.get(name) or []
        held = sum({_HELD.get(type_, HAS_OTHER) for type_ in set(map(type, row))})
        if not row and name in features:
            held = IS_NULL if features[name] is None else HAS_EMPTY_LIST
        if held != HAS_INTEGER:
            row = [as_integer(value) for value in row if isinstance(value, (int, float))]
        try:
            values.fromlist(row)
        except OverflowError:
            held |= HAS_HUGE
            values.extend(max(-INT64_MAX, min(value, INT64_MAX)) for value in row)
        rows.extend((len(values), longest.get(name) or len(row), held))
        ever_held, most_values = ever_held | held, max(most_values, len(row))
    return Cells(values, rows, ever_held, most_values)
