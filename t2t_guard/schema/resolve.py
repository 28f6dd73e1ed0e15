"""Decides which features hold ids, with what role and beside which other, from what is known and what was seen."""

from typing import Dict, Mapping, NamedTuple, Optional

from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Source
from t2t_guard.schema.known import Known


class Seen(NamedTuple):
    """What a dataset's records show of one feature."""

    records: int = 1  # That hold it as integers. The next five numbers are of those.
    ids: int = 1
    high: int = 0
    min_length: int = 1
    max_length: int = 1
    unlike_partner: int = 0  # Records in which the two differ in length.
    bytes_records: int = 0
    float_records: int = 0
    # In its first records:
    is_one_value: bool = False
    is_real_valued: bool = False  # Floats that are not whole numbers.
    is_ids_as_floats: bool = False  # Long lists of whole floats, with -100 or large values among them.
    is_text: bool = False  # Bytes that read as words.


class Schema(NamedTuple):
    ids: Mapping[str, Feature] = {}  # The features whose values index a table.
    others: Mapping[str, Feature] = {}  # Those that describe them, such as masks.

    def get(self, name: Optional[str]) -> Optional[Feature]:
        return self.ids.get(name or "") or self.others.get(name or "")


def resolve(known: Known, seen: Mapping[str, Seen], has_unseen: bool = False) -> Schema:
    """`has_unseen` says that the dataset has too many names to list."""
    role_of = _roles(known, seen, has_unseen)
    tokens = {name: seen[name] for name, role in role_of.items() if role == roles.TOKEN and name in seen}
    highest_token = max((one.high for one in tokens.values()), default=0)
    has_positions = any(map(roles.is_position_ids, seen))
    ids = {}
    for name, role in sorted(role_of.items()):
        own = seen.get(name)
        is_scalar = own is not None and own.max_length == 1
        role = roles.LABEL if is_scalar and roles.is_main_label(name) else role
        feature = known.feature(name, role, is_scalar)
        are_few = own is not None and own.ids > 0 and own.high < min(roles.MOST_CLASSES, highest_token // 8)
        is_class = role == roles.LABEL and (is_scalar or are_few or roles.is_one_class(name))
        feature = feature._replace(holds_classes=is_class or bool(feature.table and feature.table.holds_classes))
        if feature.table and has_positions and not feature.length_is_from(Source.FLAG):
            feature = feature._replace(length_is_error=False)  # In packed records the positions start again.
        ids[name] = feature
    tokens = {name: one for name, one in tokens.items() if ids[name].role == roles.TOKEN}
    masks = () if known.listed else sorted(n for n in seen if n not in ids and roles.role_of(n) == roles.MASK)
    others = (_with_partner(Feature(name, roles.MASK), tokens, seen) for name in masks)
    return Schema(
        {
            name: _with_partner(feature, ids if feature.role == roles.TOKEN else tokens, seen)
            for name, feature in ids.items()
        },
        {feature.name: feature for feature in others if feature.partner},
    )


def _roles(known: Known, seen: Mapping[str, Seen], has_unseen: bool) -> Dict[str, str]:
    named = {name: _role_when_named(name) for name in known.named}
    if known.listed:
        return named
    expected = roles.USUAL_NAMES if has_unseen else roles.COMMONEST_NAMES
    guessed = ((name, roles.role_of(name)) for name in {*seen, *expected} - known.exempt)
    usual = {name: role for name, role in guessed if role and role in roles.OF_IDS}
    role_of = {**{name: role for name, role in usual.items() if not _is_not_ids(name, usual, seen)}, **named}
    has_tokens = any(role == roles.TOKEN and name in seen and seen[name].records for name, role in role_of.items())
    if known.has_word_table and not has_tokens:
        lists = (name for name, one in seen.items() if roles.is_last_resort(name) and one.max_length > 1)
        role_of.update({name: roles.TOKEN for name in lists if name not in known.exempt})
    return role_of


def _role_when_named(name: str) -> str:
    role = roles.role_of(name.rpartition("/")[2])
    return roles.TOKEN if role is None else role if role in roles.OF_IDS else roles.TYPE


def _is_not_ids(name: str, usual: Mapping[str, str], seen: Mapping[str, Seen]) -> bool:
    """Whether a feature with a usual name holds a regression target, a signal or text."""
    own = seen.get(name)
    if own is None or own.records:
        return False
    others = [other for other in usual if other != name and other in seen]
    if own.bytes_records:
        is_beside_tokens = any(usual[other] == roles.TOKEN and seen[other].records for other in others)
        return own.is_text and is_beside_tokens and not own.float_records
    if usual[name] == roles.LABEL:
        return not own.is_ids_as_floats
    is_score = own.is_one_value and roles.is_main_label(name)
    return bool(others) and (is_score or (own.is_real_valued and roles.may_be_signal(name)))


def _with_partner(feature: Feature, names: Mapping[str, object], seen: Mapping[str, Seen]) -> Feature:
    name, role = feature.name, feature.role
    partner, own = roles.partner_of(name, names), seen.get(name)
    ids = None if roles.points_into_record(name) else seen.get(partner or "")
    if own and ids and ((role == roles.LABEL and own.max_length <= 1) or _is_wider(role, own, ids)):
        return feature
    must_match = role != roles.LABEL or (own is not None and _mostly_agree(own))
    return feature._replace(partner=partner, must_match_partner=bool(partner) and must_match)


def _is_wider(role: str, own: Seen, ids: Seen) -> bool:
    """A square mask, or several types or positions for each token."""
    lengths = own.min_length, own.max_length
    if role == roles.MASK:
        return ids.max_length > 2 and lengths == (ids.min_length**2, ids.max_length**2)
    is_multiple = any(lengths == (n * ids.min_length, n * ids.max_length) for n in (3, 4, 7))
    return is_multiple and role in (roles.TYPE, roles.POSITION)


def _mostly_agree(labels: Seen) -> bool:
    """Labels count as one for each id if the lengths agree in 75% of the records, which a translation's do not."""
    differing = labels.unlike_partner
    return bool(differing) and (4 * differing <= labels.records or differing == 1 < labels.records - 1)
