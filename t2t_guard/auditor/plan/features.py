"""Decides which features are ids, with what role, and turns that into a scan's rules."""

from typing import Collection, Dict, Iterator, Optional, Tuple

from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.bounds import Bound, BoundSources
from t2t_guard.auditor.plan.preview import Preview
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, Sign
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import roles

Stats = Dict[str, FeatureStats]
_ALWAYS_RULED = ("inputs", "targets", "input_ids", "labels")
_MOST_CLASSES_IN_A_SEQUENCE = 512


def bounds_for(
    sources: BoundSources, options: Options, preview: Preview, stats: Stats, is_partial: bool
) -> Dict[str, Bound]:
    """The id features, going by what is known of the data. `is_partial` says that it has too many names to list."""
    role_of = {name: _named_role(name) for name in sources.named}
    if not options.features:
        expected = sum(roles.DEFAULT_NAMES.values(), ()) if is_partial else _ALWAYS_RULED
        usual = {name: roles.role_of(name) for name in {*stats, *expected} - sources.exempt}
        usual = {name: role for name, role in usual.items() if role not in (None, roles.MASK)}
        role_of = {
            **{n: str(role) for n, role in usual.items() if not _is_not_ids(n, usual, preview, stats)},
            **role_of,
        }
        if sources.has_word_table and not _has_tokens(role_of, stats):
            lists = (name for name in roles.LAST_RESORT_TOKENS if name in stats and stats[name].max_length > 1)
            role_of.update({name: roles.TOKEN for name in lists if name not in sources.exempt})
    highest_token = max((stats[n].high for n, role in role_of.items() if role == roles.TOKEN and n in stats), default=0)
    bounds = {}
    for name, role in sorted(role_of.items()):
        is_scalar = name in stats and stats[name].max_length == 1
        role = roles.LABEL if name == "targets" and is_scalar else role
        are_few = (
            name in stats
            and stats[name].ids > 0
            and stats[name].high < min(_MOST_CLASSES_IN_A_SEQUENCE, highest_token // 8)
        )
        holds_classes = role == roles.LABEL and (is_scalar or are_few or name == "label")
        bound = sources.bound(name, role, is_scalar)
        if bound.table and bound.length_source != "--max_length" and "position_ids" in stats:
            bound = bound._replace(length_is_error=False)  # In packed records the positions start again.
        bounds[name] = bound._replace(holds_classes=holds_classes or bool(bound.table and bound.table.holds_classes))
    return bounds


def _named_role(name: str) -> str:
    role = roles.role_of(name.rpartition("/")[2])
    return roles.TOKEN if role is None else roles.TYPE if role == roles.MASK else role


def _has_tokens(role_of: Dict[str, str], stats: Stats) -> bool:
    return any(role == roles.TOKEN and name in stats and stats[name].records for name, role in role_of.items())


def _is_not_ids(name: str, usual: Dict[str, Optional[str]], preview: Preview, stats: Stats) -> bool:
    """Whether a feature with a usual name holds a regression target, a signal or text."""
    if name not in stats or stats[name].records:
        return False
    is_label = usual[name] == roles.LABEL and name not in preview.ids_as_floats
    others = [other for other in usual if other != name and other in stats]
    if stats[name].bytes_records:
        is_beside_tokens = any(usual[other] == roles.TOKEN and stats[other].records for other in others)
        return name in preview.text and is_beside_tokens and not stats[name].float_records
    if name == "targets" and others and name in preview.scalars:
        return True
    return is_label or (name in preview.real_valued and name in ("inputs", "targets", "context") and bool(others))


def scan_rules(
    bounds: Dict[str, Bound], options: Options, preview: Preview, stats: Stats, unit: str
) -> Iterator[ScanRule]:
    """`unit` is that of the dataset's shards."""
    tokens = [name for name, bound in bounds.items() if bound.role == roles.TOKEN and name in stats]
    for name, bound in bounds.items():
        partner = None if bound.role == roles.TOKEN else _partner(name, tokens, stats, bound.role)
        if name == "masked_lm_ids" and roles.POSITIONS_IN_RECORD in bounds:
            partner = roles.POSITIONS_IN_RECORD
        is_cut_by_loader = unit == "stream" or (unit == "documents" and bound.length_source != "--max_length")
        errors = [Sign.TOO_LONG] if bound.length_is_error else []
        if partner and _lengths_must_agree(name, bound.role, stats):
            errors.append(Sign.LENGTH_DIFFERS)
        yield ScanRule(
            name,
            bound.size or NO_BOUND,
            bound.allow,
            bound.role,
            bytes_are_wrong=name in stats and bool(stats[name].records and stats[name].bytes_records),
            eos=bound.special.eos if bound.role in (roles.TOKEN, roles.LABEL) else None,
            partner=partner,
            max_length=None if is_cut_by_loader else bound.max_length,
            usual_length=preview.usual_lengths.get(name) if unit == "examples" else None,
            fillers=_fillers(bound),
            error_signs=(*errors, Sign.POINTS_OUTSIDE),
        )
    for name in () if options.features else sorted(set(stats) - set(bounds)):
        partner = _partner(name, tokens, stats, roles.MASK) if roles.role_of(name) == roles.MASK else None
        if partner:
            yield ScanRule(name, NO_BOUND, role=roles.MASK, partner=partner, error_signs=(Sign.LENGTH_DIFFERS,))


def _partner(name: str, tokens: Collection[str], stats: Stats, role: str) -> Optional[str]:
    partner = roles.partner_of(name, tokens)
    if partner is None or name not in stats or name.endswith(roles.POSITIONS_IN_RECORD):
        return partner
    own, other = stats[name], stats[partner]
    if role == roles.LABEL and own.max_length <= 1:
        return None
    lengths, expected = (own.min_length, own.max_length), (other.min_length, other.max_length)
    if role == roles.MASK:
        is_wider = other.max_length > 2 and lengths == (expected[0] ** 2, expected[1] ** 2)  # A square mask.
    else:  # Some models give each token several types or positions.
        is_wider = role != roles.LABEL and any(lengths == (n * expected[0], n * expected[1]) for n in (3, 4, 7))
    return None if is_wider else partner


def _lengths_must_agree(name: str, role: str, stats: Stats) -> bool:
    """Labels run beside the ids only if their lengths agree in most records, which a translation's do not."""
    if role != roles.LABEL or name not in stats:
        return role != roles.LABEL
    records, differing = stats[name].records, stats[name].records_with(Sign.LENGTH_DIFFERS)
    return bool(differing) and (4 * differing <= records or differing == 1 < records - 1)


def _fillers(bound: Bound) -> Tuple[int, ...]:
    """The ids that leave a sequence without content, if it holds no others."""
    if bound.role == roles.LABEL:
        return (IGNORE_INDEX,) if IGNORE_INDEX in bound.allow else ()
    known = (getattr(bound.special, name) for name in ("pad", "eos", "bos") if name not in bound.assumed)
    return tuple(sorted({id_ for id_ in known if id_ is not None})) if bound.role == roles.TOKEN else ()
