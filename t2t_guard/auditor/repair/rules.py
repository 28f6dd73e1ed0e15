"""Tells a scan how to mend: with which ids, and which features must stay aligned."""

from typing import List, Optional

from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.repair.alignment import Alignment
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, ScanSpec
from t2t_guard.auditor.results.tally import Group
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.diagnosis.ids import ends_are_chance
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed
from t2t_guard.rules import PAD_ID
from t2t_guard.schema import dependence, roles

_PADDING = {Group.END_MINUS_1, Group.END_MINUS_100}


class MendingRules:
    def __init__(self, result: DatasetResult, repair: RepairOptions) -> None:
        self._result, self._repair = result, repair
        bounds = result.plan.schema.ids
        self._bad = [
            name
            for name, stats in result.features.items()
            if stats.evidence and stats.max_length > 1 and name in bounds and bounds[name].role == roles.TOKEN
        ]
        alignment = self._alignment = Alignment(result) if self._bad else None
        self._parallel = {name: alignment.parallel_to(name) for name in self._bad if alignment}
        self._pointed_at = {name for name in self._bad if alignment and alignment.is_pointed_at(name)}
        self._unknown_id = self._choose_unknown_id()
        self.notes = [note for name in self._bad for note in self._check_pad_id(name)]
        fixed = [name for name in self._bad if result.features[name].min_length == result.features[name].max_length]
        if fixed and repair.mode == "strip" and result.records > 1:
            self.notes.append(f"{listed(fixed)} had one fixed length. Stripping changed that, so pad when you batch.")

    def spec(self, split: str) -> ScanSpec:
        spec = self._result.plan.scan_spec(split)
        unruled = sorted({name for names in self._parallel.values() for name in names if not spec.rule_for(name)})
        followers = (ScanRule(name, NO_BOUND, role=_mask_or_none(name)) for name in unruled)
        rules = (*map(self._for_mending, spec.rules), *followers)
        return ScanSpec(rules, 0, repair_mode=self._repair.mode, unknown_id=self._unknown_id, checks=spec.checks)

    def _for_mending(self, rule: ScanRule) -> ScanRule:
        if rule.role != roles.TOKEN:
            return rule
        rule = rule._replace(pad=self._result.plan.schema.ids[rule.name].special.pad)
        if rule.name not in self._bad:
            return rule
        return rule._replace(
            may_mend=True,
            ends_are_padding=not ends_are_chance(self._result.features[rule.name]),
            parallel=tuple(self._parallel[rule.name]),
            is_pointed_at=rule.name in self._pointed_at,
        )

    def _choose_unknown_id(self) -> Optional[int]:
        unknown_id, bounds = self._repair.unknown_id, self._result.plan.schema.ids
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
        bound, stats = self._result.plan.schema.ids[name], self._result.features[name]
        if self._repair.mode not in ("pad", "strip") or not _PADDING & set(stats.evidence) or ends_are_chance(stats):
            return []
        if self._repair.mode == "pad" and bound.special.pad is None:
            usual = "" if bound.special.eos is None else f" (its EOS, {bound.special.eos}, is the usual choice)"
            raise AuditError(
                f"the tokenizer of {name} has no pad token: pass --pad_id N{usual}, or --repair_mode strip"
            )
        is_guess = "pad" in bound.assumed and self._repair.mode == "pad" and not dependence.feeds_decoder(name)
        if is_guess and self._alignment and self._alignment.always_starts_with(name, PAD_ID):
            raise AuditError(f"{name} always starts with 0, so 0 is not its pad id: pass --vocab_file, or --pad_id N")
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
        size = self._result.plan.schema.ids[name].size
        if id_ is not None and size is not None and size <= id_:
            raise AuditError(f"{flag} {id_} is itself not in [0, {size}), the range of {name}")


def _mask_or_none(name: str) -> Optional[str]:
    return roles.MASK if roles.role_of(name) == roles.MASK else None
