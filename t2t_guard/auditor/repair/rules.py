"""Decides once for a dataset which changes keep its records' meaning, or refuses the repair."""

from typing import Any, Dict, List, Mapping, NoReturn, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.file_names import is_test_split
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.plan.scan_rules import seen_in
from t2t_guard.auditor.repair.shapes import has_declared_shape
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.auditor.results.spec import NO_BOUND, InC, Parallel, RowCheck, RowValues, ScanRule, ScanSpec, Sign, Text
from t2t_guard.auditor.results.tally import FeatureStats, Group
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.diagnosis.ids import ends_are_chance
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed
from t2t_guard.rules import IGNORE_INDEX, PAD_ID
from t2t_guard.schema import dependence, roles
from t2t_guard.schema.dependence import Dependence, Tie

_PADDING = {Group.END_MINUS_1, Group.END_MINUS_100}
_IGNORED = {Group.END_MINUS_100, Group.INNER_MINUS_100}
_PAD_FLAG = "--pad_id N with an id that training ignores"
NOTHING_TO_LEARN = Fault("nothing_to_learn", severity=ERROR)


class MendingRules:
    """`neighbour` is a file whose records may line up with the dataset's."""

    def __init__(
        self, result: DatasetResult, repair: RepairOptions, neighbour: Optional[str], ignored: Sequence[str]
    ) -> None:
        self._ignored = ignored
        self._result, self._repair, self._neighbour = result, repair, neighbour
        self._schema, self._stats = result.plan.schema, result.features
        self.notes: List[str] = []
        lists = [name for name, stats in sorted(self._stats.items()) if stats.max_length > 1 and stats.records]
        self._bad = [name for name in lists if self._stats[name].evidence]
        self._texts = [name for name in lists if self._role(name) == roles.TOKEN]
        self._unknown_id = self._choose_unknown_id([name for name in self._bad if name in self._texts])
        self._parallels: Tuple[Parallel, ...] = ()
        if result.plan.unit == "stream":
            self._check_stream()
        elif self._bad and repair.mode != "drop":
            sample = [record.features for record in draw_sample(result)]
            self._dependence = Dependence(self._schema, seen_in(self._stats, result.plan.preview), sample)
            self._parallels = self._find_parallels()

    def spec(self, split: str) -> ScanSpec:
        spec = self._result.plan.scan_spec(split)
        names = [name for parallel in self._parallels for name in (*parallel.names, *parallel.watched)]
        rules = {rule.name: rule for rule in spec.rules}
        rules.update({name: ScanRule(name, NO_BOUND, role=None) for name in names if name not in rules})
        for parallel in self._parallels:
            rules.update(_for_c(parallel, rules, self._stats))
        errors = (check for check in spec.checks if isinstance(check.fault, Fault) and check.fault.is_error)
        checks = (*errors, *self._checks_when_strict(split))
        settings = {"repair_mode": self._repair.mode, "unknown_id": self._unknown_id, "parallels": self._parallels}
        return ScanSpec(tuple(rules.values()), 0, checks=checks)._replace(**settings)  # type: ignore[arg-type]

    def advice(self) -> str:
        """What may keep records that would be dropped."""
        texts = [text for parallel in self._parallels for text in parallel.texts if text.name in self._bad]
        leaky, mode = [text for text in texts if self._has_padding(text.name)], self._repair.mode
        flags = ["--repair_mode pad"] * (bool(leaky) and mode == "strip")
        flags += ["--pad_id N"] * any(text.needs_cover for text in leaky)
        flags += ["--unknown_id N"] * any(set(self._stats[text.name].evidence) - _PADDING for text in texts)
        labels = (name for parallel in self._parallels for name in parallel.labels if name in self._bad)
        flags += ["--repair_mode unknown, which takes every label of -1 for -100,"] * any(
            self._stats[n].low == -1 for n in labels
        )
        return f"{' or '.join(flags)} may keep them. " if flags and self._unknown_id is None else ""

    def _checks_when_strict(self, split: str) -> List[RowCheck]:
        plan = self._result.plan
        if (
            not plan.options.strict
            or NOTHING_TO_LEARN.kind in self._ignored
            or is_test_split(split, plan.dataset.folder.label)
        ):
            return []
        rules = (rule for rule in plan.rules if rule.role in (roles.LABEL, *roles.MASKS) and rule.name in self._stats)
        blank = (rule for rule in rules if self._stats[rule.name].records_with(Sign.ONLY_FILLERS))
        return [RowCheck(NOTHING_TO_LEARN, (rule.name,), _holds_only, rule.fillers) for rule in blank]

    def _role(self, name: str) -> Optional[str]:
        feature = self._schema.get(name)
        return feature.role if feature else None

    def _takes_ignore_index(self, name: str) -> bool:
        return self._role(name) == roles.LABEL and IGNORE_INDEX in self._schema.ids[name].allow

    def _find_parallels(self) -> Tuple[Parallel, ...]:
        parallels, taken = [], set()
        for lead in self._texts:
            if lead in taken:
                continue
            ties = {name: self._dependence.tie(name, lead) for name in sorted(set(self._stats) - {lead})}
            beside = [name for name, tie in ties.items() if tie is Tie.BESIDE and name not in taken]
            taken.update([lead, *beside])
            if set(self._bad) & {lead, *beside}:
                parallels.append(self._parallel(lead, beside, ties))
        alone = [name for name in self._bad if name not in taken and self._takes_ignore_index(name)]
        return (*parallels, *(Parallel((), labels=(name,)) for name in alone))

    def _parallel(self, lead: str, beside: List[str], ties: Dict[str, Tie]) -> Parallel:
        left = list(beside)

        def take(fits: Any) -> Tuple[str, ...]:
            taken = tuple(filter(fits, left))
            left[:] = [name for name in left if name not in taken]
            return taken

        texts = (lead, *take(self._texts.__contains__))
        masks, labels = take(dependence.hides_padding), take(self._takes_ignore_index)
        weights = take(dependence.weighs_loss)
        indexes = take(lambda name: self._role(name) == roles.TYPE or dependence.holds_positions(name))
        has_cover = (
            bool(masks)
            or any(self._stats[name].low < 0 for name in labels)
            or roles.LOSS_MASK in map(self._role, weights)
        )
        pointers = [name for name, tie in ties.items() if tie is Tie.POINTS]
        pointers += filter(self._dependence.seems_to_hold_places, left)
        obstacle = self._obstacle(lead, ties)
        leaky = [name for name in texts if self._has_padding(name)]
        if leaky and self._repair.mode == "strip":
            self._check_strip(leaky[0], obstacle, has_cover)
        may_move_eos = not (obstacle or pointers or any(map(dependence.holds_positions, indexes)))
        if leaky and obstacle and self._pads_before_eos(leaky[0]):
            self.notes.append(f"The padding of {leaky[0]} stays before its EOS, since {obstacle}.")
        described = tuple(self._text(name, has_cover, obstacle) for name in texts)
        parallel = Parallel(described, masks, labels, weights, indexes, tuple(left), may_move_eos, not pointers)
        if not (may_move_eos or self._repair.mode == "strip") or self._repair.mode == "unknown":
            return parallel  # Nothing will move.
        apart = [name for name, tie in ties.items() if tie is Tie.NONE]
        return parallel._replace(
            possible_places=tuple(filter(self._dependence.may_hold_places, (*left, *apart))),
            keeps_start=any(map(self._dependence.counts_from_start, apart)),
            other_lists=tuple(name for name in apart if self._dependence.may_run_beside(name, lead)),
        )

    def _obstacle(self, lead: str, ties: Dict[str, Tie]) -> Optional[str]:
        """Why no id may move."""
        unknown = [name for name, tie in ties.items() if tie is Tie.UNKNOWN]
        if self._neighbour:
            return f"its records may line up with {self._neighbour}"
        if any(scan.tally.features_overflowed for _, scan in self._result.scans):
            return "its records have more features than the audit lists"
        if unknown:
            return f"{listed(unknown)} may depend on where its ids lie"
        return "features.json gives it a shape" if has_declared_shape(self._result.plan.dataset, lead) else None

    def _fixed_rows(self) -> Optional[str]:
        is_array = any(shard.format == "npy" for shard, _ in self._result.scans)
        return "the rows of an array have one length" if is_array else None

    def _has_padding(self, name: str) -> bool:
        stats = self._stats[name]
        return self._repair.mode != "unknown" and bool(_PADDING & set(stats.evidence)) and not ends_are_chance(stats)

    def _pads_before_eos(self, name: str) -> bool:
        eos = self._schema.ids[name].special.eos
        return any(ids[-2] < 0 and ids[-1] == eos for ids in self._dependence.sequences(name))

    def _check_strip(self, name: str, obstacle: Optional[str], has_cover: bool) -> None:
        obstacle = obstacle or self._fixed_rows()
        if obstacle:
            pad_id = "" if has_cover or not self._doubt_of_pad(name) else f", and {_PAD_FLAG}"
            raise AuditError(f"cannot strip {name}, since {obstacle}. Pass --repair_mode pad{pad_id}")
        if self._stats[name].min_length == self._stats[name].max_length and self._result.records > 1:
            self.notes.append(f"{name} had one fixed length. Stripping changed that, so pad when you batch.")

    def _text(self, name: str, has_cover: bool, obstacle: Optional[str]) -> Text:
        feature, doubt = self._schema.ids[name], self._doubt_of_pad(name)
        pad = next(id_ for id_ in (feature.special.pad, feature.special.eos, PAD_ID) if id_ is not None)
        is_padded = self._has_padding(name) and self._repair.mode == "pad"
        if is_padded and doubt and not has_cover:
            obstacle = obstacle or self._fixed_rows()
            strip = f". It cannot be stripped, since {obstacle}" if obstacle else ", or --repair_mode strip"
            raise AuditError(
                f"cannot pad {name}: {doubt}, and no mask or labels would hide the padding. Pass {_PAD_FLAG}{strip}"
            )
        if is_padded:
            self._require_in_table("--pad_id", pad, name)
        if self._has_padding(name):
            self._note_assumed(name, ["pad", "eos"] if is_padded else ["eos"])
        is_read_by_loss = roles.is_predicted(name) or bool(self._neighbour)
        return Text(name, pad, bool(doubt), not ends_are_chance(self._stats[name]), is_read_by_loss)

    def _doubt_of_pad(self, name: str) -> Optional[str]:
        feature, known = self._schema.ids[name], self._result.plan.known
        pad = feature.special.pad
        is_by_convention = "pad" in feature.assumed or (known.is_t2t_problem and "pad" not in known.special_flags)
        if is_by_convention and pad == PAD_ID and self._dependence.zero_is_a_word(name):
            return "0 is a word in it, so 0 is not its pad id"
        if pad and "eos" in feature.assumed and self._dependence.mostly_ends_with(name, pad):
            return f"its pad id, {pad}, ends its sequences as an EOS does"
        return dependence.doubt_of_pad(feature)

    def _note_assumed(self, name: str, used: List[str]) -> None:
        feature = self._schema.ids[name]
        assumed = [which for which in feature.assumed if which in used]
        ids = (f"the {'EOS' if which == 'eos' else 'pad id'} is {getattr(feature.special, which)}" for which in assumed)
        flags = " and ".join(f"--{which}_id" for which in assumed)
        if assumed:
            self.notes.append(
                f"The repair assumed that {' and '.join(ids)}. If not, repair again with --vocab_file, or {flags}."
            )

    def _choose_unknown_id(self, bad: List[str]) -> Optional[int]:
        unknown_id = self._repair.unknown_id
        if unknown_id is None and self._repair.mode == "unknown" and bad:
            stated = {self._schema.ids[name].special.unknown for name in bad}
            if len(stated) > 1 or None in stated:
                raise AuditError(f"--repair_mode unknown needs --unknown_id N: no tokenizer gives one for {bad[0]}")
            (unknown_id,) = stated
        for name in bad:
            self._require_in_table("--unknown_id", unknown_id, name)
        return unknown_id

    def _require_in_table(self, flag: str, id_: Optional[int], name: str) -> None:
        size = self._schema.ids[name].size
        if id_ is not None and size is not None and size <= id_:
            raise AuditError(f"{flag} {id_} is itself not in [0, {size}), the range of {name}")

    def _check_stream(self) -> None:
        """Its bad ids can only be mapped to the unknown id."""
        for shard, scan in self._result.scans:
            for name, stats in scan.tally.features.items():
                if stats.evidence and (name not in self._texts or _IGNORED & set(stats.evidence)):
                    _refuse_stream(shard.path, ", and no label may be invented. Write the data again")
                if stats.evidence and self._unknown_id is None:
                    _refuse_stream(shard.path, ". Write it again, or pass --repair_mode unknown with --unknown_id")
                if stats.evidence and self._has_padding(name):
                    advice = "Write it again, or pass --repair_mode unknown to map them too"
                    _refuse_stream(shard.path, f", and some bad ids look like padding. {advice}")


def _refuse_stream(path: str, rest: str) -> NoReturn:
    raise AuditError(f"cannot repair: {path} is one stream of ids, with no records to drop{rest}")


def _for_c(parallel: Parallel, rules: Dict[str, ScanRule], stats: Mapping[str, FeatureStats]) -> Dict[str, ScanRule]:
    """It mends a text that is alone, or one whose masks and labels are blank under its padding already."""
    if len(parallel.texts) != 1:
        return {}
    (text,) = parallel.texts
    blanks = {**dict.fromkeys(parallel.masks + parallel.weights, 0), **dict.fromkeys(parallel.labels, IGNORE_INDEX)}
    can_see_blanks = all(rules[name].partner == text.name for name in blanks) and (blanks or not text.needs_cover)
    if not (can_see_blanks and text.ends_are_padding and text.keeps_ignore_index == roles.is_predicted(text.name)):
        return {}
    places = [stats[name] for name in parallel.possible_places]
    has_known_reach = not parallel.other_lists and all(one.max_length == 1 and not one.float_records for one in places)
    may_mend = InC.FREELY if len(parallel.names) == 1 and parallel.may_move_eos and has_known_reach else InC.IN_PLACE
    kept_still = max([int(parallel.keeps_start), *(one.high for one in places)])
    changed = {name: rules[name]._replace(pad=blank) for name, blank in blanks.items()}
    changed[text.name] = rules[text.name]._replace(may_mend=may_mend, kept_still=kept_still, pad=text.pad)
    return changed


def _holds_only(column: Any, blank: int) -> RowValues:
    return RowValues((column.sums(column.values != blank) == 0) & (column.lengths() > 0))
