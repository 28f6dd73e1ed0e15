"""The id check: which ids of a sequence are bad, and of what kind."""

from typing import Dict, Sequence

from t2t_guard.auditor.results.kinds import ID_TOO_LARGE, NEGATIVE_ID, PADDING_LEAK, Fault
from t2t_guard.auditor.results.spec import ScanRule
from t2t_guard.auditor.results.tally import Group
from t2t_guard.rules import IGNORE_INDEX

PADDING_VALUES = (-1, IGNORE_INDEX)


def bad_ids(ids: Sequence[int], rule: ScanRule) -> Dict[int, Group]:
    """The group of each bad id, by position, in order.

    A run of one value is where padding belongs if it starts or ends the sequence, comes before a final EOS, or
    follows an EOS, as in a packed record.
    """
    bound, allowed = rule.bound, rule.allowed
    bad = [i for i, value in enumerate(ids) if not 0 <= value < bound and value not in allowed]
    if not bad:
        return {}
    end = trail_start = len(ids) - (ids[-1] == rule.eos)
    while trail_start > 0 and ids[trail_start - 1] == ids[end - 1]:
        trail_start -= 1
    groups, group = {}, Group.OTHER_NEGATIVE
    for i in bad:
        if not i or ids[i] != ids[i - 1]:
            group = _group(ids[i], is_padding=not i or i >= trail_start or ids[i - 1] == rule.eos)
        groups[i] = group
    return groups


def _group(value: int, is_padding: bool) -> Group:
    if value >= 0:
        return Group.PAST_BOUND if value < 2**31 else Group.PAST_INT32
    if value not in PADDING_VALUES:
        return Group.OTHER_NEGATIVE
    if value == -1:
        return Group.END_MINUS_1 if is_padding else Group.INNER_MINUS_1
    return Group.END_MINUS_100 if is_padding else Group.INNER_MINUS_100


def fault_of(group: Group) -> Fault:
    if group <= Group.END_MINUS_100:
        return PADDING_LEAK
    return NEGATIVE_ID if group <= Group.OTHER_NEGATIVE else ID_TOO_LARGE
