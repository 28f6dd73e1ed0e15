"""Finds the rows in which features line up, has them mended, and checks the result.

A change is logged as four numbers: what, the record, and two more. For a mend, "what" is `change_code`, followed
by the first position and the number of values. For a drop it is minus the bits of the kinds, then offset and size.
"""

from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Sequence, Set, Tuple

import numpy as np

from t2t_guard.auditor.checks.batches import BatchCounter
from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.checks.mend.edits import NOWHERE, Edit, Edits, Sequences
from t2t_guard.auditor.checks.mend.positions import Positions
from t2t_guard.auditor.results.kinds import BAD_IDS, BIT_OF_KIND
from t2t_guard.auditor.results.spec import Parallel, ScanSpec
from t2t_guard.schema import roles

FIXED_PADDING, MAPPED_TO_UNKNOWN, REALIGNED = ACTIONS = range(3)
_MENDABLE = sum({BIT_OF_KIND[fault.kind] for fault in BAD_IDS})


class Mended(NamedTuple):
    edits: Edits  # They may touch dropped rows too.
    dropped: List[int]
    changes: Any  # Four numbers for each, in the rows that stay. Records are counted within the batch.


def change_code(rule_index: int, action: int) -> int:
    return rule_index * len(ACTIONS) + action


def worth_mending(errors: Mapping[int, int], spec: ScanSpec) -> List[int]:
    """`errors` has the bits of each bad row's kinds."""
    keeps_large_ids = spec.unknown_id is None and spec.repair_mode != "strip"
    hopeless = ~_MENDABLE | BIT_OF_KIND["id_too_large"] * keeps_large_ids
    return [row for row, kinds in errors.items() if spec.parallels and not kinds & hopeless]


def mend(features: Mapping[str, Sequences], errors: Mapping[int, int], spec: ScanSpec) -> Mended:
    rows = np.array(worth_mending(errors, spec), np.intp)
    parts: Dict[str, List[Edit]] = {}
    changes, refused = [np.empty((0, 4), np.int64)], set()
    for parallel in spec.parallels:
        for own, names, has_misfit in _lined_up(parallel, features, rows):
            lined_up = {name: features[name] for name in names}
            kept_still = _kept_still(spec, parallel, features, names[0])[own]
            refused |= _mend_rows(spec, parallel, lined_up, own, has_misfit, kept_still, parts, changes)
    edits = {name: _joined(some) for name, some in parts.items()}
    logged = np.concatenate(changes)
    mended = set(logged[:, 1].tolist()) - refused - (_still_bad(features, edits, spec) if edits else set())
    dropped = sorted(set(errors) - mended)
    logged = logged[~np.isin(logged[:, 1], dropped)]
    return Mended(edits, dropped, logged[np.lexsort((logged[:, 0], logged[:, 0] % len(ACTIONS) == REALIGNED))])


def with_drops(mended: Mended, errors: Mapping[int, int], places: Sequence[Tuple[int, int]]) -> Any:
    """All changes, in the order of their rows. `places` has each dropped row's offset and size."""
    drops = [(-errors[row], row, *place) for row, place in zip(mended.dropped, places)]
    changes = np.concatenate([mended.changes, np.array(drops, np.int64).reshape(-1, 4)])
    return changes[np.argsort(changes[:, 1], kind="stable")]


def _lined_up(
    parallel: Parallel, features: Mapping[str, Sequences], rows: Any
) -> Iterator[Tuple[Any, List[str], bool]]:
    """Rows, the features that have one length in them, and whether another has a length that it should not."""
    names = [name for name in parallel.names if name in features]
    texts = {text.name for text in parallel.texts}
    lengths = {name: np.diff(features[name].offsets)[rows] for name in names}
    is_done = {name: lengths[name] == 0 for name in names}
    for lead in [name for name in names if name in texts] or names[:1]:
        waiting = np.flatnonzero(~is_done[lead])
        fits = [(lengths[name] == lengths[lead]) & ~is_done[name] for name in names]
        misfits = [(lengths[name] > 0) & ~fit for name, fit in zip(names, fits) if name not in texts]
        patterns = np.stack([*fits, np.any([*misfits, is_done[lead]], axis=0)], axis=1)[waiting]
        while len(waiting):
            is_alike = (patterns == patterns[0]).all(axis=1)
            fitting = [name for name, fit in zip(names, patterns[0]) if fit]
            for name in fitting:
                is_done[name][waiting[is_alike]] = True
            yield rows[waiting[is_alike]], fitting, bool(patterns[0, -1])
            waiting, patterns = waiting[~is_alike], patterns[~is_alike]


def _kept_still(spec: ScanSpec, parallel: Parallel, features: Mapping[str, Sequences], lead: str) -> Any:
    """For each row, how many of its first ids must stay where they are, since another feature may refer to them."""
    lengths = np.diff(features[lead].offsets)
    count = np.full(len(lengths), parallel.keeps_start, np.int64)
    for name in filter(features.__contains__, parallel.other_lists):
        count = np.where(np.diff(features[name].offsets) == lengths, lengths, count)
    for name in filter(features.__contains__, parallel.possible_places):
        values, offsets = np.nan_to_num(features[name].values), features[name].offsets
        texts = (rule.name for rule in spec.rules if rule.role == roles.TOKEN and rule.name in features)
        last_place = sum(np.diff(features[text].offsets) for text in texts)  # A trainer may join the texts.
        is_place = (values > 0) & (values <= np.repeat(last_place, np.diff(offsets)))
        places = Column(np.where(is_place, values, 0).astype(np.int64), offsets)
        are_parts = places.sums() == lengths  # As the lengths of packed sequences are.
        count = np.maximum(count, np.where(are_parts, lengths, places.highest()))
    return count


def _mend_rows(
    spec: ScanSpec,
    parallel: Parallel,
    features: Mapping[str, Sequences],
    rows: Any,
    has_misfit: bool,
    kept_still: Any,
    parts: Dict[str, List[Edit]],
    changes: List[Any],
) -> Set[int]:
    """Adds to `parts` and `changes`. Returns the rows that it refuses."""
    lead = next(iter(features))
    offsets = np.append(0, np.cumsum(np.diff(features[lead].offsets)[rows]))
    places = {name: _places(one, rows, offsets) for name, one in features.items()}
    old = {name: one.values if places[name] is None else one.values[places[name]] for name, one in features.items()}
    pieces, is_pinned = offsets, np.full(len(rows), has_misfit or any(one.is_pinned for one in features.values()))
    if any(one.pieces is not None for one in features.values()):
        starts = {name: _starts(one, places[name]) for name, one in features.items()}
        pieces = np.append(np.flatnonzero(starts[lead]), offsets[-1])
        for own in starts.values():
            is_pinned |= np.logical_or.reduceat(own != starts[lead], offsets[:-1])
    positions = Positions(spec, parallel, old, offsets, pieces)
    index_of = {rule.name: index for index, rule in enumerate(spec.rules)}
    for name, edit in positions.edits(is_pinned, kept_still).items():
        if not len(edit.places) and not edit.moves_values:
            continue
        for action, where in _actions(name, edit, positions, offsets).items():
            edges = where.searchsorted(offsets)
            own = np.flatnonzero(np.diff(edges))
            what = np.full(len(own), change_code(index_of[name], action))
            changes.append(np.stack([what, rows[own], where[edges[own]] - offsets[own], np.diff(edges)[own]], axis=1))
        if places[name] is not None:
            edit = Edit._make(places[name][one] for one in edit._replace(fills=NOWHERE))._replace(fills=edit.fills)
        parts.setdefault(name, []).append(edit)
    return set(rows[positions.is_refused].tolist())


def _places(feature: Sequences, rows: Any, offsets: Any) -> Any:
    """Where these rows' values lie. None if they are all that it has."""
    if offsets[-1] == len(feature.values):
        return None
    return np.repeat(feature.offsets[rows] - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])


def _starts(feature: Sequences, places: Any) -> Any:
    """Whether each value is the first of an innermost list."""
    starts = np.zeros(len(feature.values) + 1, bool)
    starts[feature.offsets if feature.pieces is None else feature.pieces] = True
    return starts[:-1] if places is None else starts[places]


def _actions(name: str, edit: Edit, positions: Positions, offsets: Any) -> Dict[int, Any]:
    """The places of each."""
    actions = {}
    if name in positions.padding:
        actions = {FIXED_PADDING: positions.padding[name], MAPPED_TO_UNKNOWN: positions.mapped[name]}
    if edit.moves_values or not actions:
        is_touched = np.zeros(offsets[-1], bool)
        is_touched[np.concatenate([edit.places, edit.swapped, edit.counterparts, edit.removed])] = True
        for own in actions.values():
            is_touched &= ~np.repeat(np.logical_or.reduceat(own, offsets[:-1]), np.diff(offsets))
        actions[REALIGNED] = is_touched
    return {action: np.flatnonzero(where) for action, where in actions.items()}


def _joined(parts: List[Edit]) -> Edit:
    if len(parts) == 1:
        return parts[0]
    edit = Edit._make(map(np.concatenate, zip(*parts)))
    return edit._replace(removed=np.sort(edit.removed))


def _still_bad(features: Mapping[str, Sequences], edits: Edits, spec: ScanSpec) -> Set[int]:
    columns = {}
    for name, one in features.items():
        if one.values.dtype.kind in "iu":
            edit = edits.get(name, Edit())
            column = edit.applied(one.values, one.offsets)
            absent = dict.fromkeys(np.flatnonzero(np.diff(one.offsets) == 0).tolist(), Other.ABSENT)
            columns[name] = Column(column.values, column.offsets, absent)
    rules = tuple(rule._replace(max_length=None, usual_length=None) for rule in spec.rules)  # Nothing grew.
    return set(BatchCounter(spec._replace(rules=rules, max_findings=0, histograms=False)).check_batch(0, columns, {}))
