"""Tells a scan how to mend: with which ids, and which features must stay aligned."""

from typing import Any, Dict, List, Optional, Sequence, Set

from t2t_guard import roles
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, ScanSpec
from t2t_guard.auditor.results.tally import Group
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.diagnosis.ids import ends_are_chance
from t2t_guard.errors import AuditError
from t2t_guard.rules import IGNORE_INDEX

Features = Dict[str, List[Any]]
_PADDING = {Group.END_MINUS_1, Group.END_MINUS_100}
_POINTER_WORDS = {"position", "positions", "pos", "index", "indices", "idx", "span", "spans", "start", "end", "offset"}


class MendingRules:
    def __init__(self, result: DatasetResult, repair: RepairOptions) -> None:
        self._result, self._repair = result, repair
        bounds = result.plan.bounds
        self._bad = [
            name
            for name, stats in result.features.items()
            if stats.evidence and stats.max_length > 1 and name in bounds and bounds[name].role == roles.TOKEN
        ]
        self._sample = [record.features for record in draw_sample(result)] if self._bad else []
        self._parallel = {name: self._parallel_to(name) for name in self._bad}
        self._unknown_id = self._choose_unknown_id()
        self.notes = [note for name in self._bad for note in self._check_pad_id(name)]

    def spec(self, split: str) -> ScanSpec:
        spec = self._result.plan.scan_spec(split)
        unruled = sorted({name for names in self._parallel.values() for name in names if not spec.rule_for(name)})
        followers = (ScanRule(name, NO_BOUND, role=_mask_or_none(name)) for name in unruled)
        return ScanSpec(
            (*map(self._for_mending, spec.rules), *followers), 0, False, self._repair.mode, self._unknown_id
        )

    def _for_mending(self, rule: ScanRule) -> ScanRule:
        if rule.role != roles.TOKEN:
            return rule
        rule = rule._replace(pad=self._result.plan.bounds[rule.name].special.pad)
        if rule.name not in self._bad:
            return rule
        parallel = self._parallel[rule.name]
        others = (
            name for name, stats in self._result.features.items() if stats.ids and name not in (rule.name, *parallel)
        )
        return rule._replace(
            may_mend=True,
            ends_are_padding=not ends_are_chance(self._result.features[rule.name]),
            parallel=tuple(parallel),
            is_pointed_at=any(
                (_POINTER_WORDS & set(name.split("_")) and roles.role_of(name) != roles.MASK)
                or name == "start_position"
                for name in others
            ),
        )

    def _parallel_to(self, name: str) -> List[str]:
        return [other for other in sorted(self._result.features) if other != name and self._runs_beside(other, name)]

    def _runs_beside(self, other: str, name: str) -> bool:
        features, bounds = self._result.features, self._result.plan.bounds
        is_token = other in bounds and bounds[other].role == roles.TOKEN
        partner = None if is_token else roles.partner_of(other, features)
        if other.endswith(roles.POSITIONS_IN_RECORD):
            return False
        if partner and roles.role_of(other) != roles.LABEL:
            return partner == name or self._runs_beside(partner, name)
        both = [record for record in self._sample if len(record.get(name, ())) > 1 and other in record]
        if not both:  # It is rare, so each record's own lengths decide.
            return not is_token and (features[other].max_length > 1 or not features[other].records)
        agreeing = [record for record in both if len(record[other]) == len(record[name])]
        if 4 * len(agreeing) < 3 * len(both):
            return False
        if not is_token:
            return partner in (None, name) or self._runs_beside(str(partner), name)
        # Two texts that are padded to one length, as a translation's may be, are not parallel.
        lengths_vary = len({len(record[name]) for record in agreeing}) > 1
        is_shifted_pair = name.startswith("decoder_") and other.startswith("decoder_")
        return (
            lengths_vary
            or is_shifted_pair
            or (all(_leaks(r[name]) == _leaks(r[other]) for r in agreeing) and any(_leaks(r[name]) for r in agreeing))
        )

    def _choose_unknown_id(self) -> Optional[int]:
        unknown_id, bounds = self._repair.unknown_id, self._result.plan.bounds
        if unknown_id is None and self._repair.mode == "unknown" and self._bad:
            stated = {bounds[name].special.unknown for name in self._bad}
            if len(stated) > 1 or None in stated:
                raise AuditError(
                    f"--repair_mode unknown needs --unknown_id N: no tokenizer gives one for {self._bad[0]}"
                )
            (unknown_id,) = stated
        for name in self._bad:
            self._require_in_table("--unknown_id", unknown_id, name)
        return unknown_id

    def _check_pad_id(self, name: str) -> List[str]:
        bound, stats = self._result.plan.bounds[name], self._result.features[name]
        if self._repair.mode not in ("pad", "strip") or not _PADDING & set(stats.evidence) or ends_are_chance(stats):
            return []
        if self._repair.mode == "pad" and bound.special.pad is None:
            usual = "" if bound.special.eos is None else f" (its EOS, {bound.special.eos}, is the usual choice)"
            raise AuditError(
                f"the tokenizer of {name} has no pad token: pass --pad_id N{usual}, or --repair_mode strip"
            )
        self._require_in_table("--pad_id", bound.special.pad, name)
        assumed = [which for which in bound.assumed if which == "eos" or self._repair.mode == "pad"]
        ids = " and ".join(
            f"the {'EOS' if which == 'eos' else 'pad id'} is {getattr(bound.special, which)}" for which in assumed
        )
        flags = " and ".join(f"--{which}_id" for which in assumed)
        return (
            [f"The repair assumed that {ids}. If not, repair again with --vocab_file, or {flags}."] if assumed else []
        )

    def _require_in_table(self, flag: str, id_: Optional[int], name: str) -> None:
        size = self._result.plan.bounds[name].size
        if id_ is not None and size is not None and size <= id_:
            raise AuditError(f"{flag} {id_} is itself not in [0, {size}), the range of {name}")


def _mask_or_none(name: str) -> Optional[str]:
    return roles.MASK if roles.role_of(name) == roles.MASK else None


def _leaks(ids: Sequence[Any]) -> Set[int]:
    return {position for position, value in enumerate(ids) if value in (-1, IGNORE_INDEX)}
