"""Decides how a record with bad ids is mended, or that it cannot be. Every format's repair asks here.

A change is logged as four numbers: what, the record, and two more. For a mend, "what" is `change_code`, followed
by the first position and the number of values. For a drop it is minus the bits of the kinds, then offset and size.
"""

from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from t2t_guard.auditor.checks.ids import bad_ids, fault_of
from t2t_guard.auditor.results.kinds import BAD_IDS, BIT_OF_KIND, PADDING_LEAK
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import dependence, roles

FIXED_PADDING, MAPPED_TO_UNKNOWN, REALIGNED = ACTIONS = range(3)
Features = Mapping[str, Sequence[Any]]
STRIPPED = object()  # Stands where a value is removed.


class Mended(NamedTuple):
    features: Dict[str, List[Any]]  # Only those that change, at their old lengths, with STRIPPED among them.
    changes: List[Tuple[int, int, int]]  # What, the first position, how many values.


class _Unsafe(Exception):
    pass


def change_code(rule_index: int, action: int) -> int:
    return rule_index * len(ACTIONS) + action


def is_mendable(error_kinds: int, spec: ScanSpec) -> bool:
    """Whether `mend` is worth asking."""
    faults = (PADDING_LEAK,) if spec.unknown_id is None else BAD_IDS
    return spec.repair_mode != "drop" and not error_kinds & ~sum(BIT_OF_KIND[fault.kind] for fault in faults)


def mend(features: Features, spec: ScanSpec) -> Optional[Mended]:
    """None if the record must be dropped. `features` holds each one that has a rule, whatever its values are."""
    try:
        return _Mender(features, spec).mended()
    except _Unsafe:
        return None


class _Mender:
    def __init__(self, features: Features, spec: ScanSpec) -> None:
        self._spec, self._old = spec, features
        self._rules = {rule.name: rule for rule in spec.rules if rule.name in features}
        self._new = {name: list(features[name]) for name in self._rules}
        self._padding: Dict[str, Set[int]] = {}
        self._mapped: Dict[str, List[int]] = {}

    def mended(self) -> Mended:
        for name, rule in self._rules.items():
            if rule.may_mend and _are_integers(self._old[name]):
                self._sort_bad_ids(rule)
        done: Set[str] = set()
        for name in self._padding:
            if name not in done:
                done.update(self._fix_padding(self._rules[name]))
        for name, rule in self._rules.items():
            kept = [value for value in self._new[name] if value is not STRIPPED]
            if rule.holds_ids and _are_integers(kept) and bad_ids(kept, rule):
                raise _Unsafe
        changed = {name: self._new[name] for name in self._old if name in self._new}
        changed = {name: new for name, new in changed.items() if new != list(self._old[name])}
        if not changed:
            raise _Unsafe
        return Mended(changed, [change for name in changed for change in self._changes(name)])

    def _sort_bad_ids(self, rule: ScanRule) -> None:
        """Notes which are padding, and maps the others to the unknown id."""
        ids, bad = self._old[rule.name], bad_ids(self._old[rule.name], rule)
        if not bad:
            return
        is_ignored_label = roles.is_predicted(rule.name) and any(ids[i] == IGNORE_INDEX for i in bad)
        padding = {i for i, group in bad.items() if fault_of(group) == PADDING_LEAK}
        if is_ignored_label or len(ids) < 2 or len(ids) - len(padding) <= (ids[-1] == rule.eos):
            raise _Unsafe
        if self._spec.repair_mode == "unknown" or not rule.ends_are_padding:
            padding = set()
        masks = [self._old[name] for name in self._beside(rule) if _is_mask(self._rules[name])]
        last_word = max((i for i in range(len(ids) - (ids[-1] == rule.eos)) if i not in bad), default=-1)
        # Before a word, -100 is more often a prompt that was masked in place than padding.
        if any(ids[i] == IGNORE_INDEX and i < last_word and all(mask[i] for mask in masks) for i in padding):
            raise _Unsafe
        for mask in masks:
            if not all(mask):  # It was made with care, so where it is set there was a word.
                padding = {i for i in padding if not mask[i] or mask[i] < 0}
        self._mapped[rule.name] = [i for i in bad if i not in padding]
        if self._mapped[rule.name] and self._spec.unknown_id is None:
            raise _Unsafe
        for i in self._mapped[rule.name]:
            self._new[rule.name][i] = self._spec.unknown_id
        if padding:
            self._padding[rule.name] = padding

    def _beside(self, rule: ScanRule) -> List[str]:
        length = len(self._old[rule.name])
        return [name for name in rule.parallel if name in self._rules and len(self._old[name]) == length]

    def _fix_padding(self, rule: ScanRule) -> List[str]:
        """Treats a feature and those that run beside it alike. Returns their names."""
        group = [self._rules[name] for name in (rule.name, *self._beside(rule))]
        tokens = [member for member in group if member.role == roles.TOKEN]
        # Only where every token feature has padding may anything be moved or removed.
        shared = {
            i
            for i in set().union(*(self._padding.get(member.name, ()) for member in tokens))
            if all(i in self._padding.get(one.name, ()) or self._old[one.name][i] == one.pad for one in tokens)
        }
        predicted = [self._padding.get(one.name, set()) for one in tokens if roles.is_predicted(one.name)]
        for member in group:
            self._fill(member, shared.union(*predicted) if dependence.weighs_loss(member.name) else shared)
        last = front = len(self._old[rule.name]) - 1
        while front - 1 in shared:
            front -= 1
        # A square mask, say, runs beside the ids in a way that nothing here can follow.
        has_wider = any(len(self._old.get(name, ())) >= 2 * (last + 1) for name in rule.parallel)
        if self._spec.repair_mode == "strip" and has_wider:
            raise _Unsafe
        if self._spec.repair_mode == "strip":
            self._strip(group, shared, moves_words=bool(shared) and min(shared) < front)
        elif front < last and not has_wider and all(self._old[one.name][last] == one.eos for one in tokens):
            has_positions = any(
                one.role == roles.POSITION or dependence.counts_packed_positions(one.name) for one in group
            )
            for new in () if has_positions else (self._new[member.name] for member in group):
                new[front], new[last] = new[last], new[front]
        return [member.name for member in group]

    def _fill(self, rule: ScanRule, padding: Set[int]) -> None:
        new = self._new[rule.name]
        for i in self._padding.get(rule.name, ()):
            new[i] = -1 if rule.pad is None else rule.pad  # With no pad id it stays bad, unless it is stripped.
        if dependence.weighs_loss(rule.name):
            for i in (i for i in padding if isinstance(new[i], (int, float))):
                new[i] = type(new[i])(0)
        elif rule.role in (roles.MASK, roles.TYPE, roles.POSITION) and _are_integers(new):
            for i in padding:
                new[i] = 0 if _is_mask(rule) else max(0, new[i])

    def _strip(self, group: List[ScanRule], padding: Set[int], moves_words: bool) -> None:
        for rule in group:
            new = self._new[rule.name]
            has_bad_label = rule.role == roles.LABEL and _are_integers(new) and bad_ids(new, rule)
            if has_bad_label or (moves_words and rule.is_pointed_at):
                raise _Unsafe
            for i in padding:
                new[i] = STRIPPED

    def _changes(self, name: str) -> List[Tuple[int, int, int]]:
        own = {FIXED_PADDING: sorted(self._padding.get(name, ())), MAPPED_TO_UNKNOWN: self._mapped.get(name, [])}
        if not any(own.values()):
            own = {REALIGNED: [i for i, (a, b) in enumerate(zip(self._old[name], self._new[name])) if a != b]}
        index = self._spec.rules.index(self._rules[name])
        return [(change_code(index, action), where[0], len(where)) for action, where in own.items() if where]


def _is_mask(rule: ScanRule) -> bool:
    """Whether 0 in it means padding."""
    return rule.role == roles.MASK and not dependence.counts_packed_positions(rule.name)


def _are_integers(values: Sequence[Any]) -> bool:
    return bool(values) and isinstance(values[0], int)
