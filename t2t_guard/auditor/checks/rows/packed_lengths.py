"""A packed record lists the lengths of its sequences. They must add up to its ids, and each must fit the model."""

from typing import Any, Iterator, Optional

from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.spec import RowCheck, RowValues
from t2t_guard.schema import roles
from t2t_guard.schema.resolve import Schema


def checks(schema: Schema) -> Iterator[RowCheck]:
    for name, lengths in schema.others.items():
        if lengths.role != roles.LENGTHS or not lengths.partner:
            continue
        ids = schema.ids[lengths.partner]
        message = f"{name} adds up to {{value}}, but {ids.name} has {{limit}} ids."
        fault = Fault("length_mismatch", message, "misaligned_features")
        yield RowCheck(fault, (name, ids.name), _wrong_sums, (ids.special.pad,))
        if ids.max_piece_length:
            message = f"{name} lists a sequence of {{value}} ids, and the limit is {{limit}} ({ids.length_source})."
            fault = Fault("too_long", message, "not_truncated", ERROR if ids.length_is_error else WARNING)
            yield RowCheck(fault, (name,), _too_long, (ids.max_piece_length,))


def _wrong_sums(lengths: Any, ids: Any, pad: Optional[int]) -> RowValues:
    """Padding may follow the last sequence."""
    sums, counts = lengths.sums(), ids.lengths()
    is_padded = (sums > 0) & (sums < counts) & (ids.at(sums) == pad) & (ids.at(counts - 1) == pad)
    return RowValues(((sums != counts) & ~is_padded) | (lengths.sums(lengths.values < 0) > 0), sums, counts)


def _too_long(lengths: Any, limit: int) -> RowValues:
    longest = lengths.highest()
    return RowValues(longest > limit, longest, limit)
