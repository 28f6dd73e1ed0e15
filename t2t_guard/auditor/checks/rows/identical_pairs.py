"""A pair whose chosen answer is also its rejected one teaches no preference."""

from typing import Any, Iterator

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import RowCheck, RowValues
from t2t_guard.schema import loss
from t2t_guard.schema.resolve import Schema

_SHORTEST = 5  # Shorter answers may be equal by chance.


def checks(schema: Schema) -> Iterator[RowCheck]:
    for chosen, rejected in loss.preference_pairs(schema):
        message = f"{chosen} and {rejected} hold the same {{value}} ids, so the pair teaches nothing. Leave it out."
        yield RowCheck(Fault("identical_pair", message), (chosen, rejected), _are_equal)


def _are_equal(chosen: Any, rejected: Any) -> RowValues:
    lengths = chosen.lengths()
    is_equal = (lengths == rejected.lengths()) & (lengths >= _SHORTEST)
    own, other = (one.values[is_equal.repeat(one.offsets[1:] - one.offsets[:-1])] for one in (chosen, rejected))
    if len(own):
        ends = lengths[is_equal].cumsum()
        differing = (own != other).cumsum()
        is_equal[is_equal] = differing[ends - 1] == (differing - (own != other))[ends - lengths[is_equal]]
    return RowValues(is_equal, lengths)
