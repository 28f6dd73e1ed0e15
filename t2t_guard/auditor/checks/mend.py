"""Decides how a record with bad ids is mended, or that it cannot be. Every format's repair asks here.

A change is logged as four numbers: what, the record, and two more. For a mend, "what" is `change_code`, followed
by the first position and the number of ids. For a drop it is minus the bits of the kinds, then offset and size.
"""

from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.checks.ids import bad_ids, fault_of
from t2t_guard.auditor.results.kinds import BAD_IDS, BIT_OF_KIND, PADDING_LEAK
from t2t_guard.auditor.results.spec import ScanSpec

FIXED_PADDING, MAPPED_TO_UNKNOWN = ACTIONS = range(2)


class Mended(NamedTuple):
    features: Dict[str, List[Optional[int]]]  # Only those that change. None stands for a stripped value.
    changes: List[Tuple[int, int, int]]  # What, the first position, how many ids.


def change_code(rule_index: int, action: int) -> int:
    return rule_index * len(ACTIONS) + action


def is_mendable(error_kinds: int, spec: ScanSpec) -> bool:
    faults = (PADDING_LEAK,) if spec.unknown_id is None else BAD_IDS
    return spec.repair_mode != "drop" and not error_kinds & ~sum(BIT_OF_KIND[fault.kind] for fault in faults)


def mend(features: Dict[str, Sequence[int]], spec: ScanSpec) -> Optional[Mended]:
    """None if the record must be dropped."""
    mended, index_of = Mended({}, []), {rule.name: index for index, rule in enumerate(spec.rules)}
    for name, ids in features.items():
        rule = spec.rules[index_of[name]]
        bad = bad_ids(ids, rule)
        if not bad:
            continue
        padding = [position for position, group in bad.items() if fault_of(group) == PADDING_LEAK]
        if not rule.may_mend or len(ids) < 2 or len(ids) - len(padding) <= (ids[-1] == rule.eos):
            return None
        new = mended.features[name] = [spec.unknown_id if i in bad else value for i, value in enumerate(ids)]
        for position in padding:
            new[position] = None if spec.repair_mode == "strip" else rule.pad
        front = len(ids) - 1
        while front - 1 in padding:
            front -= 1
        if spec.repair_mode == "pad" and ids[-1] == rule.eos and front < len(ids) - 1:
            new[front], new[-1] = rule.eos, rule.pad
        for action, positions in zip(ACTIONS, (padding, sorted(set(bad) - set(padding)))):
            if positions:
                mended.changes.append((change_code(index_of[name], action), positions[0], len(positions)))
    return mended
