"""Decides the task, and which features hold ids, with what role and beside which other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Dict, Iterable, Iterator, Mapping, NamedTuple, Optional, Tuple

from t2t_guard import tasks
from t2t_guard.rules import IGNORE_INDEX, NO_BOUND
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Origin, Source
from t2t_guard.schema.known import Known
from t2t_guard.schema.seen import Seen
from t2t_guard.schema.task import inferred_task, mostly_agree, stated_task

if TYPE_CHECKING:
    from t2t_guard.checkpoints.model import Model


class Schema(NamedTuple):
    ids: Mapping[str, Feature] = {}  # The features whose values index a table.
    others: Mapping[str, Feature] = {}  # Those that describe them, such as masks.
    task: Optional[str] = None
    task_origin: Optional[Origin] = None
    # Features that may hold bad ids, though nothing says so. Each has such a value, or None if a scan must look.
    unsettled: Mapping[str, Optional[int]] = {}
    highest: Mapping[str, int] = {}  # Of each feature that was seen.
    model: Optional[Model] = None

    def get(self, name: Optional[str]) -> Optional[Feature]:
        return self.ids.get(name or "") or self.others.get(name or "")


def resolve(known: Known, seen: Mapping[str, Seen], has_unseen: bool = False) -> Schema:
    """`has_unseen` says that the dataset has too many names to list."""
    role_of = roles_of_ids(known, seen, has_unseen)
    highest = max(
        (seen[name].high for name, role in role_of.items() if role == roles.TOKEN and name in seen), default=0
    )
    ids = {name: _id_feature(known, name, role, seen.get(name), highest) for name, role in sorted(role_of.items())}
    task, origin = stated_task(known, ids, seen)
    ids = {name: _with_partner(feature, ids, seen, task) for name, feature in ids.items()}
    others = {name: _with_partner(one, ids, seen, task) for name, one in other_features(known, seen, ids).items()}
    others = {name: one for name, one in others.items() if one.partner or not roles.is_of_packing(name)}
    has_blank_records = any(roles.marks_real_records(name) and one.low == 0 for name, one in seen.items())
    for name, feature in ids.items():
        feature = feature._replace(may_be_empty=has_blank_records or roles.may_be_empty(name))
        ids[name] = _with_own_length(feature, others, seen, task) if name in seen else feature
    if task is None:
        task, origin = inferred_task(known, {**ids, **others}, seen)
    model = known.checkpoint.model if known.checkpoint else None
    highs = {name: one.high for name, one in seen.items()}
    return Schema(ids, others, task, origin, dict(_unsettled(known, seen, ids, others)), highs, model)


def roles_of_ids(known: Known, seen: Mapping[str, Seen], has_unseen: bool = False) -> Dict[str, str]:
    role_of = {name: _role_when_named(name, known) for name in known.named}
    if not known.listed:
        expected = roles.USUAL_NAMES if has_unseen else roles.COMMONEST_NAMES
        guessed = ((name, roles.role_of(name)) for name in {*seen, *expected} - known.exempt)
        usual = {name: role for name, role in guessed if role and role in roles.OF_IDS}
        role_of = {
            **{name: role for name, role in usual.items() if not _is_not_ids(name, usual, seen, known)},
            **role_of,
        }
        has_tokens = any(role == roles.TOKEN and name in seen and seen[name].records for name, role in role_of.items())
        if known.has_word_table and not has_tokens:
            lists = (name for name, one in seen.items() if roles.is_last_resort(name) and one.max_length > 1)
            role_of.update({name: roles.TOKEN for name in lists if name not in known.exempt})
    classes = (name for name in role_of if name in seen and seen[name].is_scalar and roles.is_main_label(name))
    return {**role_of, **dict.fromkeys(classes, roles.LABEL)}


def other_features(known: Known, seen: Mapping[str, Seen], ids: Mapping[str, object]) -> Dict[str, Feature]:
    names = () if known.listed else sorted(set(seen) - set(ids) - known.exempt)
    return {
        name: Feature(name, role, allow=known.allow.get(name, ()))
        for name, role in zip(names, map(roles.role_of, names))
        if role and role not in roles.OF_IDS
    }


def _unsettled(
    known: Known, seen: Mapping[str, Seen], ids: Mapping[str, Feature], others: Mapping[str, Feature]
) -> Iterator[Tuple[str, Optional[int]]]:
    for name, own in () if known.listed else sorted(seen.items()):
        if not own.ids or name in ids or name in known.exempt:
            continue
        other, allowed = others.get(name, Feature()), known.allow.get(name, ())
        like = ids.get(own.resembles or "")
        outside = [value for value in (own.low, own.high) if like and not 0 <= value < (like.size or NO_BOUND)]
        if outside and outside[0] not in allowed:
            yield name, outside[0]
            continue
        may_be_the_label = roles.is_one_class(name) and not _has_plain_label(ids, seen)
        if own.low >= 0 or (own.is_scalar and not may_be_the_label):
            continue
        is_checked = not own.float_records if other.role in roles.MASKS else other.partner is not None
        value = own.low if own.low in (-1, IGNORE_INDEX) else -1 if own.holds_minus_one else None
        if not (is_checked or other.role == roles.ALIGNMENT or (value or -1) in allowed):
            yield name, value


def _has_plain_label(names: Iterable[str], seen: Mapping[str, Seen]) -> bool:
    return any(name in seen and name in roles.DEFAULT_NAMES[roles.LABEL] for name in names)


def _role_when_named(name: str, known: Known) -> str:
    role = roles.LABEL if name in known.declared and known.declared[name].holds_classes else roles.role_of(name)
    return roles.TOKEN if role is None else role if role in roles.OF_IDS else roles.TYPE


def _is_not_ids(name: str, usual: Mapping[str, str], seen: Mapping[str, Seen], known: Known) -> bool:
    """Whether a feature with a usual name holds a count, a regression target, a signal or text."""
    own = seen.get(name)
    if own is None:
        return False
    others = [other for other in usual if other != name and other in seen]
    tokens = [seen[other] for other in others if usual[other] == roles.TOKEN and seen[other].records]
    if roles.may_be_metadata(name) and tokens and not roles.partner_of(name, others):
        return True
    if usual[name] == roles.LABEL and own.float_records and own.is_one_value and not own.is_real_valued:
        table = known.checkpoint.table_for(name, roles.LABEL, None) if known.checkpoint else None
        if table and table.holds_classes:  # As when one missing label made pandas store them all as floats.
            return False
    if usual[name] == roles.LABEL and own.records:  # JSON writes the score 1.0 as 1.
        return own.float_records > 0 and (own.is_scalar or own.high <= 1) and not own.is_ids_as_floats
    if own.records:
        is_beside_tokens = roles.is_everyday_word(name) or any(one.max_length > 1 for one in tokens)
        return own.is_scalar and roles.may_be_a_number(name) and is_beside_tokens
    if roles.is_everyday_word(name):
        return not own.is_ids_as_floats
    if own.bytes_records:
        return own.is_text and bool(tokens) and not own.float_records
    if usual[name] == roles.LABEL:
        return not own.is_ids_as_floats
    is_score = own.is_one_value and roles.is_main_label(name)
    return bool(others) and (is_score or (own.is_real_valued and roles.may_be_signal(name)))


def _id_feature(known: Known, name: str, role: str, own: Optional[Seen], highest_token: int) -> Feature:
    is_scalar = own is not None and own.is_scalar
    feature = known.feature(name, role, is_scalar)
    are_few = own is not None and own.ids > 0 and 0 <= own.high < min(roles.MOST_CLASSES, highest_token // 8)
    model = known.checkpoint.model if known.checkpoint else None
    are_few &= (known.task or (model.task if model and model.is_live else None)) not in tasks.OF_WORDS
    if role == roles.LABEL and (is_scalar or are_few or roles.is_one_class(name)):
        feature = feature._replace(holds_classes=True)
    if feature.doubt and own and own.high >= feature.doubt.start:  # Those ids are not bad. The verdict lists them.
        feature = feature._replace(size=feature.doubt.stop)
    return feature


def _with_partner(
    feature: Feature, ids: Mapping[str, Feature], seen: Mapping[str, Seen], task: Optional[str]
) -> Feature:
    name, role, own = feature.name, feature.role, seen.get(feature.name)
    usable = (roles.POSITION,) if role == roles.TOKEN else (roles.TOKEN, *[roles.LABEL] * (role == roles.LOSS_MASK))
    partners = [one for one in roles.partners_of(name, ids) if one in seen and ids[one].role in usable]
    if role == roles.LOSS_MASK and own:  # It may cover the whole record, or only the answer.
        partners.sort(key=lambda one: seen[one].lengths != own.lengths)
    if not partners or role == roles.ALIGNMENT:
        return feature
    if role == roles.LENGTHS or roles.points_into_record(name):
        return feature._replace(partner=partners[0])
    if role != roles.LABEL:
        is_wider = own is not None and _is_wider(role, own, seen[partners[0]])
        return feature if is_wider else feature._replace(partner=partners[0], must_match_partner=True)
    if task == tasks.MULTIPLE_CHOICE and roles.parse(name).plain and seen[partners[0]].starts_alike:
        return feature._replace(partner=partners[0], picks_choice=True, needs_size=False)
    is_ruled_by_task = roles.is_main_label(name) or roles.is_word_label(name) or roles.parse(name).plain == "label_ids"
    if is_ruled_by_task and task is not None:
        is_per_token = task in tasks.PER_TOKEN or (task == tasks.SEQ2SEQ and roles.is_target_side(partners[0]))
        return feature._replace(partner=partners[0], must_match_partner=True) if is_per_token else feature
    if own and own.max_length <= 1:
        return feature
    return feature._replace(partner=partners[0], must_match_partner=own is not None and mostly_agree(own))


def _is_wider(role: str, own: Seen, ids: Seen) -> bool:
    """A square mask, or several types or positions for each token."""
    if role == roles.MASK:
        return ids.max_length > 2 and own.lengths == (ids.min_length**2, ids.max_length**2)
    is_multiple = any(own.lengths == (n * ids.min_length, n * ids.max_length) for n in (3, 4, 7))
    return is_multiple and role in (roles.TYPE, roles.POSITION)


def _with_own_length(
    feature: Feature, others: Mapping[str, Feature], seen: Mapping[str, Seen], task: Optional[str]
) -> Feature:
    """The model's limit is that of one sequence, and a record may hold several."""
    own = seen[feature.name]
    is_class = task in tasks.ONE_CLASS and feature.role == roles.LABEL and roles.is_main_label(feature.name)
    is_answer = task == tasks.QUESTION_ANSWERING and roles.is_answer_position(feature.name)
    if (is_class and (own.high > 1 or feature.picks_choice)) or is_answer:  # Several classes would be booleans.
        return feature._replace(max_length=1, length_origin=Origin(Source.MODEL, f"one value, for {task}"))
    if not feature.max_length or not feature.length_is_from(Source.MODEL):
        return feature
    if any(one.role == roles.LENGTHS and one.partner == feature.name for one in others.values()):
        return feature._replace(max_length=None, max_piece_length=feature.max_length)
    has_one_class = any(one.is_scalar and roles.role_of(name) == roles.LABEL for name, one in seen.items())
    if own.pieces > 1 and task == tasks.MULTIPLE_CHOICE:
        return feature._replace(max_length=None, max_piece_length=feature.max_length)
    may_be_choices = task == tasks.MULTIPLE_CHOICE and not own.starts_alike
    may_be_choices |= has_one_class and own.pieces > 1 and own.max_length <= own.pieces * feature.max_length
    if may_be_choices or any(map(roles.is_position_ids, seen)):  # In packed records the positions start again.
        return feature._replace(length_is_error=False)
    return feature
