"""What one sequence shows by its length, or by holding nothing."""

from typing import Iterator, Optional, Sequence, Tuple

from t2t_guard.auditor.results.spec import ScanRule, Sign
from t2t_guard.schema import roles


def signs_in(
    ids: Sequence[int], rule: ScanRule, partner_length: Optional[int], longest: Optional[int] = None
) -> Iterator[Tuple[Sign, int, int, int]]:
    """Each sign, with a position, the value found and its limit. `longest` is that of nested lists."""
    length = len(ids)
    if partner_length is not None and rule.points_into_partner:
        for position in [position for position, value in enumerate(ids) if value >= partner_length][:1]:
            yield Sign.POINTS_OUTSIDE, position, ids[position], partner_length
    elif partner_length is not None and length != partner_length:
        yield Sign.LENGTH_DIFFERS, 0, length, partner_length
    if rule.max_length is not None and (longest or length) > rule.max_length:
        yield Sign.TOO_LONG, 0, longest or length, rule.max_length
    if rule.usual_length is not None and length != rule.usual_length:
        yield Sign.UNUSUAL_LENGTH, 0, length, rule.usual_length
    if (length or rule.role == roles.TOKEN) and all(value in rule.fillers for value in ids):
        yield Sign.ONLY_FILLERS, 0, length, 0
