"""The id check: which ids of a sequence are bad, and of what kind."""

from typing import Dict, Sequence

from t2t_guard.auditor.results.kinds import ID_TOO_LARGE, NEGATIVE_ID, PADDING_LEAK, Fault
from t2t_guard.auditor.results.spec import ScanRule
from t2t_guard.auditor.results.tally import Group
from t2t_guard.rules import IGNORE_INDEX

_PADDING_VALUES = (-1, IGNORE_INDEX)


def bad_ids(ids: Sequence[int], rule: ScanRule) -> Dict[int, Group]:
    """The group of each bad id, by position, in order."""
    bad = [i for i, value in enumerate(ids) if not 0 <= value < rule.bound and value not in rule.allowed]
    if not bad:
        return {}
    end = len(ids) - (ids[-1] == rule.eos)
    lead, trail_start = 0, end
    while lead < end and ids[lead] == ids[0]:
        lead += 1
    while trail_start > 0 and ids[trail_start - 1] == ids[end - 1]:
        trail_start -= 1
    return {i: _group(ids[i], at_an_end=i < lead or i >= trail_start) for i in bad}


def _group(value: int, at_an_end: bool) -> Group:
    if value >= 0:
        return Group.PAST_BOUND if value < 2**31 else Group.PAST_INT32
    if value not in _PADDING_VALUES:
        return Group.OTHER_NEGATIVE
    if value == -1:
        return Group.END_MINUS_1 if at_an_end else Group.INNER_MINUS_1
    return Group.END_MINUS_100 if at_an_end else Group.INNER_MINUS_100


def fault_of(group: Group) -> Fault:
    if group <= Group.END_MINUS_100:
        return PADDING_LEAK
    return NEGATIVE_ID if group <= Group.OTHER_NEGATIVE else ID_TOO_LARGE
