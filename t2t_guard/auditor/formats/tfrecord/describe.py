"""Learns how shards of Examples store their integers, from features.json, the first records and --dtype."""

from contextlib import suppress
from itertools import chain, islice
from typing import Any, Dict, Iterator, List, Optional, Sequence

from t2t_guard.auditor.checks.dtypes import narrow_dtypes
from t2t_guard.auditor.formats import masks, signatures, stated
from t2t_guard.auditor.formats.base import Format, Part, Shard
from t2t_guard.auditor.formats.listing import Listing
from t2t_guard.auditor.formats.tfrecord.packing import TYPES, Form, Packing, open_tensor
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.schema import roles

_RECORDS, _SHARDS = 8, 3
_DTYPE_OF_TENSOR = {number: dtype for dtype, (_, number) in TYPES.items()}


def described(format_: Format, listing: Listing, siblings: Sequence[Shard]) -> List[Shard]:
    """One parser reads all siblings, so the first of them speaks for all."""
    classes, tensors = stated.of_tfds(stated.json_beside(listing, "features.json"))
    packings = {name: Packing(Form.BYTES, *tensor) for name, tensor in tensors.items() if _may_be_read(name, tensor[0])}
    for shard in islice((shard for shard in siblings if shard.size), _SHARDS):
        first = _first_values(format_, shard)
        found = {name: _packing_of(name, values, listing) for name, values in first.items() if name not in tensors}
        packings.update({name: packing for name, packing in found.items() if packing})
        if first:
            break
    return [shard._replace(classes=classes, packings=packings) if classes or packings else shard for shard in siblings]


def _first_values(format_: Format, shard: Shard) -> Dict[str, List[Any]]:
    found: Dict[str, List[Any]] = {}
    with suppress(OSError):  # The scan will report it.
        for _, features in format_.sample(shard, None, 1, _RECORDS):
            for name, values in features.items():
                found.setdefault(name, []).extend(values)
    return found


def _packing_of(name: str, values: List[Any], listing: Listing) -> Optional[Packing]:
    if not values or not isinstance(values[0], bytes):
        return None
    tensor, dtype = open_tensor(values[0]), listing.options.dtype
    if tensor:
        dtype = _DTYPE_OF_TENSOR.get(tensor.type)
        return Packing(Form.TENSOR, dtype) if dtype and _may_be_read(name, dtype, listing.may_hold_ids(name)) else None
    is_text = all(not isinstance(value, bytes) or signatures.is_text(value) for value in values)
    return Packing(Form.BYTES, dtype) if dtype and listing.may_hold_ids(name) and not is_text else None


def _may_be_read(name: str, dtype: str, is_named: bool = False) -> bool:
    """Single bytes under an unknown name are more likely an image."""
    if dtype == "bool":
        return masks.takes_booleans(name)
    return dtype in TYPES and (dtype != "uint8" or is_named or roles.role_of(name) is not None)


def with_remarks(format_: Format, shard: Shard, part: Optional[Part], spec: ScanSpec, scan: FileScan) -> FileScan:
    """Adds what the types of packed ids show."""
    if not shard.packings:
        return scan
    dtypes = {name: packing.dtype for name, packing in shard.packings.items() if packing.dtype != "bool"}
    widths = () if part and part[0] else _wrong_widths(format_, shard, spec)
    return scan._replace(remarks=tuple(chain(scan.remarks, narrow_dtypes(dtypes, scan.tally.features, spec), widths)))


def _wrong_widths(format_: Format, shard: Shard, spec: ScanSpec) -> Iterator[Fault]:
    for rule in (rule for rule in spec.rules if rule.role == roles.TOKEN and rule.name in shard.packings):
        packing = shard.packings[rule.name]
        if packing.form is Form.BYTES and packing.shape is None:
            import numpy as np

            from t2t_guard.auditor.formats.flat.widths import wrong_width

            ids = [value for value in _first_values(format_, shard).get(rule.name, ()) if isinstance(value, int)]
            yield from wrong_width(np.array(ids, packing.dtype), rule.bound)
