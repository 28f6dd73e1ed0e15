"""Words a scan's findings, and shows their ids as text."""

from itertools import groupby
from typing import List, NamedTuple, Optional, Sequence, Tuple, Union

from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.plan.planner import DatasetPlan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import BAD_IDS, POINTS_OUTSIDE, SIGN_FAULTS, Fault
from t2t_guard.auditor.results.report import Excerpt, Finding, Unchecked
from t2t_guard.auditor.results.spec import NO_BOUND
from t2t_guard.auditor.results.tally import CONTEXT_RADIUS, FileScan, RawFinding
from t2t_guard.rules import describe_range, describe_value
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import Vocabulary


class Located(NamedTuple):
    path: str
    raw: RawFinding
    plan: DatasetPlan
    shown: Optional[Excerpt] = None  # For a finding that is not about one bad id.
    is_repeat: bool = False  # It only names one more record, so it must not crowd out other findings.

    @staticmethod
    def at(
        plan: DatasetPlan, path: str, fault: Fault, feature: Optional[str] = None, record: Optional[int] = None
    ) -> "Located":
        return Located(path, RawFinding(fault, record, None, feature), plan)

    @property
    def is_hidden(self) -> bool:
        """By its own dataset's options: a trainer's dataset hides what the collator mends."""
        return self.raw.fault.is_hidden_by(self.plan.options.ignore)

    @property
    def place(self) -> Tuple[str, int, int]:
        return self.path, -1 if self.raw.offset is None else self.raw.offset, self.raw.record or 0


Scans = Sequence[Tuple[Shard, FileScan]]
Remark = Union[Located, Unchecked, str]  # What a check yields: a finding, something that it could not check, or a note.


def worded(located: Located, vocabularies: Vocabularies) -> Finding:
    path, found, plan, shown, _ = located
    severity, message = "error" if found.fault.is_error else "warning", message_of(found, plan)
    place = (found.fault.kind, severity, path, found.record, found.offset, found.feature)
    if found.fault not in BAD_IDS or not found.context:
        position, value = (found.position, found.value) if found.fault == POINTS_OUTSIDE else (None, None)
        return Finding(*place, position, value, message, str(shown) if shown else None, shown)
    bound = plan.schema.get(found.feature) or Feature()
    may_go_on = found.context_start + len(found.context) > found.position + CONTEXT_RADIUS
    context = excerpt(found.context, bound, vocabularies.for_decoding(bound)).within(found.context_start > 0, may_go_on)
    return Finding(*place, found.position, found.value, message, str(context), context)


def message_of(found: RawFinding, plan: DatasetPlan) -> str:
    rule = plan.rule_for(found.feature)
    if found.fault in SIGN_FAULTS and rule:
        source = plan.schema.ids[rule.name].length_source if rule.name in plan.schema.ids else None
        return found.fault.message.format(partner=rule.partner, length_source=source, **found._asdict())
    if found.fault not in BAD_IDS:
        return found.fault.message.replace("{feature}", found.feature or "")
    bound = plan.schema.get(found.feature) or Feature()
    value = describe_value(str(found.feature), [found.position], found.value)
    if bound.role in roles.MASKS:
        return f"{value}, which a mask cannot hold."
    return f"{value} {describe_range(bound.size, bound.allow, bound.source)}."


def excerpt(
    ids: Sequence[int], bound: Feature, vocabulary: Optional[Vocabulary], marked: Optional[int] = None
) -> Excerpt:
    """Bad ids are marked, and so is the one at the place `marked`."""
    if marked is not None:
        before, after = (excerpt(part, bound, vocabulary).pieces for part in (ids[:marked], ids[marked + 1 :]))
        token = vocabulary.decode([ids[marked]]).strip() if vocabulary else ""
        return Excerpt((*before, (token or str(ids[marked]), True), *after))
    pieces: List[Tuple[str, bool]] = []
    for is_in_table, run in groupby(ids, lambda value: 0 <= value < (bound.size or NO_BOUND)):
        if is_in_table:
            values = list(run)
            pieces.append((vocabulary.decode(values).strip(" ") if vocabulary else " ".join(map(str, values)), False))
            continue
        for value, repeats in groupby(run):
            count = len(list(repeats))
            text = f"{value} x{count}" if count > 1 else str(value)
            pieces.append((f"({text})", False) if value in bound.allow else (text, True))
    return Excerpt(tuple(piece for piece in pieces if piece[0]))
