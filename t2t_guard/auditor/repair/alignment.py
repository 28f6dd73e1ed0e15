"""Finds the features that hold one value for each id of another, or positions in it."""

from typing import Any, List, Sequence, Set

from t2t_guard.auditor.checks.ids import PADDING_VALUES
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.schema import dependence, roles


class Alignment:
    """Names decide where they can, and a sample's lengths elsewhere."""

    def __init__(self, result: DatasetResult) -> None:
        self._features, self._bounds = result.features, result.plan.schema.ids
        self._sample = [record.features for record in draw_sample(result)]

    def parallel_to(self, name: str) -> List[str]:
        return [other for other in sorted(self._features) if other != name and self._runs_beside(other, name)]

    def is_pointed_at(self, name: str) -> bool:
        others = set(self._features) - {name, *self.parallel_to(name)}
        return any(self._features[one].ids and dependence.may_point_into_ids(one, self._features) for one in others)

    def always_starts_with(self, name: str, id_: int) -> bool:
        """And with a word after it, as with a BOS."""
        starts = [one[name][:2] for one in self._sample if len(one.get(name, ())) > 1 and one[name][0] >= 0]
        return len(starts) > 2 and all(first == id_ != second for first, second in starts)

    def _runs_beside(self, other: str, name: str) -> bool:
        if dependence.lists_predictions(other):
            return dependence.holds_predictions(name)
        is_token = other in self._bounds and self._bounds[other].role == roles.TOKEN
        partner = None if is_token else roles.partner_of(other, self._features)
        if partner and partner != name and not self._runs_beside(partner, name):
            return False
        if partner and roles.role_of(other) != roles.LABEL:
            return True
        pairs = [(one[name], one[other]) for one in self._sample if len(one.get(name, ())) > 1 and other in one]
        if not pairs:  # It is rare, so each record's own lengths decide.
            return not is_token and (self._features[other].max_length > 1 or not self._features[other].records)
        equal = [(ids, values) for ids, values in pairs if len(ids) == len(values)]
        if 4 * len(equal) < 3 * len(pairs):
            return False
        if not is_token or (dependence.feeds_decoder(name) and dependence.feeds_decoder(other)):
            return True
        # Two texts that are only padded to one length, as a translation's may be, are not parallel.
        lengths_vary = len({len(ids) for ids, _ in equal}) > 1
        leaks = [(_leaks(ids), _leaks(values)) for ids, values in equal]
        return lengths_vary or (all(mine == theirs for mine, theirs in leaks) and any(mine for mine, _ in leaks))


def _leaks(ids: Sequence[Any]) -> Set[int]:
    return {position for position, value in enumerate(ids) if value in PADDING_VALUES}
