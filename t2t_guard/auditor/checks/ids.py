"""The kind of fault that each group of bad ids is."""

from t2t_guard.auditor.results.kinds import ID_TOO_LARGE, NEGATIVE_ID, PADDING_LEAK, Fault
from t2t_guard.auditor.results.tally import Group


def fault_of(group: Group) -> Fault:
    if group <= Group.END_MINUS_100:
        return PADDING_LEAK
    return NEGATIVE_ID if group <= Group.OTHER_NEGATIVE else ID_TOO_LARGE
