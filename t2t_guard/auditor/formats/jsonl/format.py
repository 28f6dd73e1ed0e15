"""Chooses the files of JSON lines whose first lines hold ids."""

import codecs
import re
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Mapping, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.base import Claim, Shard
from t2t_guard.auditor.formats.columnar.faults import Damage, Unread
from t2t_guard.auditor.formats.columnar.format import FLOATS, INTEGERS, TEXT, Field, StoreFormat, may_hold_tokens
from t2t_guard.auditor.formats.jsonl import lines
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.schema import roles

_NAMED_SO = re.compile(r"\.(jsonl|ndjson|jsonlines)\b")
_SHORTEST_TEXT = 16  # In ids. A shorter list under an unusual name is more likely a shape or a log's detail.


class Jsonl(StoreFormat):
    name = "jsonl"
    causes: Mapping[str, str] = {"wrong_kind": "not_integers", "unparsable_record": "not_json"}

    def choose(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        others = (name for name in names if not file_names.is_companion(name) and not file_names.is_sidecar(name))
        for family in families(
            name for name in others if not file_names.parse_name(name, listing.problems).is_t2t or "." in name
        ):
            if any(_holds_ids(listing, name) for name in family):
                yield from (self.shard(listing, name) for name in family)

    def verbs(self, shard: Shard) -> Any:
        from t2t_guard.auditor.formats.jsonl.reader import VERBS

        return VERBS


def _holds_ids(listing: Listing, name: str) -> bool:
    head, is_named_so = listing.head(name), _NAMED_SO.search(name) is not None
    start = (signatures.inflated_start(head) or head).lstrip(codecs.BOM_UTF8 + b" \t\r\n")
    if not (is_named_so or re.match(rb'\{[ \t]*"', start)):
        return False
    records = []
    try:
        with storage.open_file(listing.path_of(name)) as stream:
            for record in lines.first_records(stream):
                records.append(record)
    except (Unread, MemoryError):
        if is_named_so and not records:  # The scan will say why it cannot be read.
            return True
    except (Damage, OSError):
        if is_named_so and re.search(rb'ids"\s*:\s*\[', start):
            return True
    longest: Dict[Tuple[str, str], int] = {}
    for record in records:
        for feature, values in record.items():
            with suppress(StopIteration):
                key = feature, _holds(values or [])
                longest[key] = max(longest.get(key, 0), len(values or ()))
    fields = [
        Field(feature, holds, length > 1 if _is_usual(feature) else is_named_so and length >= _SHORTEST_TEXT)
        for (feature, holds), length in longest.items()
        if is_named_so or holds != TEXT
    ]
    return may_hold_tokens(listing, fields)


def _is_usual(feature: str) -> bool:
    return roles.role_of(feature) == roles.TOKEN or feature in roles.LAST_RESORT_TOKENS


def _holds(values: List[Any]) -> str:
    first = next(value for value in values if value is not None)
    return INTEGERS if type(first) is int else FLOATS if type(first) is float else TEXT
