"""The schema for guards, which see one batch at a time and know only its names and shapes."""

from dataclasses import replace
from functools import lru_cache
from typing import Dict, FrozenSet, List, Mapping, Optional, Tuple

from t2t_guard.formatting import printable
from t2t_guard.rules import IGNORE_INDEX, NO_BOUND, IdRule, LoadedRules, Shape, UnsureRule
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.schema.known import Known
from t2t_guard.schema.resolve import other_features, roles_of_ids
from t2t_guard.schema.seen import Seen
from t2t_guard.tasks import MULTIPLE_CHOICE

_NO_SOURCE = "no upper bound is known"
_MASK_RULE = IdRule(NO_BOUND, source=_NO_SOURCE)
_LABELS = roles.DEFAULT_NAMES[roles.LABEL]


class SchemaRules(LoadedRules):
    """It ends up in users' pickles, so it holds only rules, names and numbers."""

    _by_name: Dict[Tuple[str, bool], IdRule]  # By a name's representative, and whether it is a scalar.
    _named: Dict[str, IdRule]  # Those that a manifest or `table` names.
    _exempt: FrozenSet[str]
    _allow: Dict[str, Tuple[int, ...]]
    _has_word_table: bool
    _is_multiple_choice: bool

    @staticmethod
    def of(known: Known) -> "SchemaRules":
        def rule(name: str, is_scalar: bool) -> Optional[IdRule]:
            role = roles.role_of(name) or roles.TOKEN
            role = roles.LABEL if is_scalar and roles.is_main_label(name) else role
            return _rule(known.feature(name, role, is_scalar)) if role in roles.OF_IDS or name in known.named else None

        variants = (qualifier + name for qualifier in roles.QUALIFIERS for name in roles.USUAL_NAMES)
        names = {*(roles.representative(path + name) for name in variants for path in ("", "decoder/")), "text"}
        by_name = {(name, is_scalar): rule(name, is_scalar) for name in names for is_scalar in (False, True)}
        shared = {one: one for one in by_name.values() if one}
        named = {name: one for name, one in ((name, rule(name, False)) for name in sorted(known.named)) if one}
        usual = {} if known.declared else {name: by_name[name, False] for name in roles.USUAL_NAMES}
        rules = SchemaRules(
            {**{name: one for name, one in usual.items() if one and one.vocab_size != NO_BOUND}, **named}
        )
        rules._by_name = {key: shared[one] for key, one in by_name.items() if one}
        rules._named, rules._exempt, rules._allow = named, known.exempt, dict(known.allow)
        rules._has_word_table = known.has_word_table
        rules._is_multiple_choice = bool(known.checkpoint and known.checkpoint.model.task == MULTIPLE_CHOICE)
        return rules

    def for_batch(self, shapes: Mapping[str, Shape]) -> Dict[str, IdRule]:
        keys, masks = _keys_and_masks(frozenset(shapes), _scalars(shapes), self._has_word_table, self._exempt)
        found = {name: self._by_name.get(key) for name, key in keys.items()}
        found.update(dict.fromkeys(masks, _MASK_RULE))
        for name in shapes:
            is_choice = self._is_multiple_choice and name in keys and roles.parse(name).plain in _LABELS
            partner = roles.partner_of(name, shapes) if is_choice else None
            if partner:
                found[name] = _choice_rule(shapes[name], partner, shapes[partner])
            key = name if name in self._loaded else name.rpartition("/")[2]
            if key in self._named:
                found[name] = self._named[key]
            if key in self._loaded and self.get(key) != self._loaded[key]:  # The user removed or replaced it.
                found[name] = None
        return {
            name: replace(one, allow=tuple({*one.allow, *self._allow[name]})) if name in self._allow else one
            for name, one in found.items()
            if one
        }


@lru_cache(maxsize=256)  # Most batches are alike.
def _keys_and_masks(
    names: FrozenSet[str], scalars: FrozenSet[str], has_word_table: bool, exempt: FrozenSet[str]
) -> Tuple[Dict[str, Tuple[str, bool]], List[str]]:
    """For each feature of ids, its key in `_by_name`. Then the masks."""
    seen = {name: Seen(max_length=1 if name in scalars else 2) for name in names}
    known = Known({None: Feature()} if has_word_table else {}, exempt=exempt)
    ids = roles_of_ids(known, seen)
    stand_ins = {name: "text" if roles.is_last_resort(name) else roles.representative(name) for name in names & {*ids}}
    keys = {name: (stand_in, name in scalars and ids[name] == roles.LABEL) for name, stand_in in stand_ins.items()}
    masks = (name for name, other in other_features(known, seen, ids).items() if other.role in roles.MASKS)
    return keys, [name for name in masks if not roles.is_of_packing(name) or roles.partner_of(name, ids)]


def _scalars(shapes: Mapping[str, Shape]) -> FrozenSet[str]:
    """The features with one number for each record. The tokens show whether this is a batch or a single record."""
    names = [name for name in shapes if roles.role_of(name) == roles.TOKEN or roles.is_last_resort(name)]
    longest = max((shapes[name] for name in names), key=lambda shape: (len(shape), shape[-1:] != (1,)), default=())
    records = longest[:1] if len(longest) > 1 else ()
    one_each = [(), records] if longest[-1:] == (1,) else [(), records, (*records, 1)]
    ranks = [len(shapes[name]) for name in names if roles.role_of(name) and not roles.may_be_a_number(name)]
    is_batch = min(ranks, default=0) > 1  # Of any length, since several records may be packed in one row.
    return frozenset(name for name, shape in shapes.items() if shape in one_each or (is_batch and len(shape) == 1))


def _choice_rule(label: Shape, name: str, ids: Shape) -> IdRule:
    """Models take the ids of multiple choice as [records, choices, length]."""
    choices = ids[-2] if len(ids) == (3 if label else 2) else None
    if choices:
        return IdRule(choices, (IGNORE_INDEX,), printable(f"the choices in {name}"))
    return _rule(Feature(allow=(IGNORE_INDEX,), needs_size=True))


def _rule(feature: Feature) -> IdRule:
    size, allow, doubt = feature.size, feature.allow, feature.doubt
    if not size:
        unsure = UnsureRule(NO_BOUND, allow, _NO_SOURCE, 0, f"is checked only for negative ids, since {_NO_SOURCE}")
        return unsure if feature.needs_size else IdRule(NO_BOUND, allow, _NO_SOURCE)
    source = printable(feature.source or "")
    if doubt:
        reason = f"is not checked from {doubt.start} to {doubt.stop - 1}, which {source} leaves open"
        return UnsureRule(doubt.stop, allow, source, doubt.start, reason)
    if feature.unproven:
        placeholders = " or ".join(map(str, feature.unproven))
        reason = f"may hold the placeholder {placeholders}, on which most models fail until their table is resized"
        return UnsureRule(size, allow, source, size, reason)
    return IdRule(size, allow, source)
