"""The schema for guards, which see one batch at a time and know only its names and shapes."""

from typing import Dict, FrozenSet, Mapping, Optional, Tuple

from t2t_guard.formatting import printable
from t2t_guard.rules import NO_BOUND, IdRule, LoadedRules
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.schema.known import Known
from t2t_guard.schema.resolve import other_features, roles_of_ids
from t2t_guard.schema.seen import Seen


class SchemaRules(LoadedRules):
    """It ends up in users' pickles, so it holds only rules, names and numbers."""

    _by_name: Dict[Tuple[str, bool], IdRule]  # By a name's representative, and whether it is a scalar.
    _named: Dict[str, IdRule]  # Those that a manifest or `table` names.
    _exempt: FrozenSet[str]
    _allow: Dict[str, Tuple[int, ...]]
    _has_word_table: bool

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
        return rules

    def for_batch(self, ranks: Mapping[str, int]) -> Dict[str, IdRule]:
        sequences = [
            n for name, n in ranks.items() if roles.role_of(name) == roles.TOKEN and not roles.may_be_a_number(name)
        ]
        least = max(1, min(sequences, default=1))
        seen = {name: Seen(max_length=1 if rank < least else 2) for name, rank in ranks.items()}
        known = Known({None: Feature()} if self._has_word_table else {}, allow=self._allow, exempt=self._exempt)
        ids = roles_of_ids(known, seen)
        keys = {
            name: ("text" if roles.is_last_resort(name) else roles.representative(name)) for name in ids if name in seen
        }
        found = {name: self._by_name.get((key, seen[name].is_scalar)) for name, key in keys.items()}
        for name, other in other_features(known, seen, ids).items():
            is_mask = other.role in roles.MASKS and (not roles.is_of_packing(name) or roles.partner_of(name, ids))
            found[name] = _rule(other) if is_mask else None
        for name in ranks:
            key = name if name in self._loaded else name.rpartition("/")[2]
            if key in self._named:
                found[name] = self._named[key]
            if key in self._loaded and self.get(key) != self._loaded[key]:  # The user removed or replaced it.
                found[name] = None
        return {
            name: IdRule(one.vocab_size, (*one.allow, *self._allow[name]), one.source) if name in self._allow else one
            for name, one in found.items()
            if one
        }


def _rule(feature: Feature) -> IdRule:
    size = feature.doubt.stop if feature.doubt else feature.size
    return IdRule(
        size or NO_BOUND, feature.allow, printable(feature.source or "") if size else "no upper bound is known"
    )
