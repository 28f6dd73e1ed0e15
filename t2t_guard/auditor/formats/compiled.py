"""The C extension in native/, if it was built: which kernel runs, and how rules go in and tallies come out."""

import importlib
import os
from functools import lru_cache
from typing import Any, Callable, Dict, List, Optional, Tuple, TypeVar

from t2t_guard.auditor.results.kinds import BIT_OF_KIND, KINDS, Fault
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec, Sign
from t2t_guard.auditor.results.tally import (
    EMPTY_HISTOGRAM,
    Evidence,
    FeatureStats,
    Group,
    Histogram,
    Histograms,
    RawFinding,
    SignCount,
    Tally,
    merge_by_key,
)
from t2t_guard.errors import AuditError
from t2t_guard.formatting import feature_name, stored_name
from t2t_guard.schema import roles

FALLBACK = "python"
_Kept = TypeVar("_Kept")
# Every shard's tally is kept, so they share what they can.
_NONE: Dict[Any, Any] = {}
_C_REPAIR_MODES = {None: 0, "drop": 1, "unknown": 1, "pad": 2, "strip": 3}


@lru_cache(maxsize=1)
def native() -> Any:
    try:
        return importlib.import_module("t2t_guard.auditor.formats._native")
    except ImportError:
        return None


# For the named tuples that are kept for every shard. With 50,000 shards, the garbage collector would take a third of
# the time to search them for cycles, and they have none.
acyclic: Callable[[_Kept], _Kept] = native().untracked if native() else lambda kept: kept


@lru_cache(maxsize=1)
def scanner_names() -> List[str]:
    """The scanners that run here, fastest first."""
    return [*(native().kernels() if native() else []), FALLBACK]


def chosen_scanner(spec: Optional[ScanSpec] = None) -> str:
    """The C knows nothing of the checks in checks/rows/, so NumPy scans the few datasets that they apply to."""
    names = scanner_names()
    name = os.environ.get("T2T_GUARD_SCANNER") or names[0]
    if name not in names:
        raise AuditError(f"T2T_GUARD_SCANNER is {name}, but this machine has only: {', '.join(names)}")
    return FALLBACK if spec and spec.checks else name


class Faults:
    """Those that a scanner can report, in the order of their numbers in native/scanner.h."""

    def __init__(self, *faults: Fault) -> None:
        self.by_number = faults
        self.kind_bits = tuple(BIT_OF_KIND[fault.kind] for fault in faults)
        self.error_bits = sum({BIT_OF_KIND[fault.kind] for fault in faults if fault.is_error})


class CompiledScanner:
    def __init__(self, kernel: str, spec: ScanSpec, faults: Faults) -> None:
        self._faults, self._step = faults, spec.sample_step if spec.histograms else 0
        options = faults.kind_bits, faults.error_bits, spec.max_findings, self._step, _C_REPAIR_MODES[spec.repair_mode]
        self._c = native().Scanner(kernel, _rules_for_c(spec.rules), *options)
        self.take_found = self._c.take_found
        if spec.finder:
            self._c.search(spec.finder.for_c)

    def tally(self) -> Tally:
        return self.tally_of(self._c.result())

    def tally_of(self, result: Any) -> Tally:
        counts, bad_records, features, findings, overflowed = result
        stats = {feature_name(feature[0]): _stats(self._step, feature) for feature in features}
        if len(stats) < len(features):  # A SequenceExample may use one name both in its context and in its lists.
            stats = merge_by_key((feature_name(feature[0]), _stats(self._step, feature)) for feature in features)
        if not counts:
            return acyclic(Tally(_NONE, 0, stats, (), overflowed))
        faults = self._faults.by_number
        found = tuple(
            RawFinding(faults[fault], record, offset, None if name is None else feature_name(name), *rest)
            for fault, record, offset, name, *rest in findings
        )
        return Tally(
            {kind: count for kind, count in zip(KINDS, counts) if count}, bad_records, stats, found, overflowed
        )


@lru_cache(maxsize=16)
def _rules_for_c(rules: Tuple[ScanRule, ...]) -> Tuple[Any, ...]:
    """As `add_rule` in native/module.c takes them, with -1 for None."""
    index_of = {rule.name: index for index, rule in enumerate(rules)}
    return tuple(
        (
            *(stored_name(rule.name), rule.bound, rule.allowed, rule.fillers, rule.holds_ids, rule.bytes_are_wrong),
            int(rule.may_mend),
            *(roles.is_predicted(rule.name), rule.points_into_partner, rule.role == roles.TOKEN),
            *(-1 if n is None else n for n in (rule.pad, rule.eos, rule.max_length, rule.usual_length)),
            *(index_of.get(rule.partner, -1) if rule.partner else -1, sum(1 << sign for sign in rule.error_signs)),
            rule.kept_still,
        )
        for rule in rules
    )


def _stats(step: int, feature: Tuple[Any, ...]) -> FeatureStats:
    _, totals, groups, signs, histograms = feature
    evidence = {Group(group): Evidence(*rest) for group, *rest in groups} if groups else _NONE
    if histograms:
        drawn = [Histogram._make(bins) if bins else EMPTY_HISTOGRAM for bins in histograms[:3]]
        histograms = Histograms._make([*drawn, *histograms[3:], step])
    counted = {Sign(sign): SignCount(*rest) for sign, *rest in signs} if signs else _NONE
    return acyclic(tuple.__new__(FeatureStats, totals + (evidence, counted, histograms)))  # noqa: RUF005
