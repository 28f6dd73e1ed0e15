"""Findings about a feature in a whole shard, split or dataset."""

from collections import Counter
from itertools import takewhile
from typing import Iterator, Optional, Tuple

from t2t_guard import storage, tasks
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.results.tally import SIGN_EXAMPLES, FeatureStats, FileScan
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.sampled import is_additive_in
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.wording import Located, Scans
from t2t_guard.formatting import flag, listed, plural, share
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature

_SHORTEST_FIXED = 8  # Short sequences often share a length by chance.


def check_features(result: DatasetResult, task: Optional[str] = None) -> Iterator[Located]:
    """`task` is the one that a sample showed."""
    splits = {split: [one for one in scans if one[1].records] for split, scans in result.scans_by_split.items()}
    records = result.records
    for name, feature in result.plan.schema.ids.items():
        check = _FeatureCheck(result, feature)
        if name in result.plan.known.required:
            yield from check.in_training_data()
        if name in result.features:
            yield from check.in_dataset(task or result.plan.schema.task)
            for split, scans in splits.items():
                yield from check.in_split(split, scans, records)
    for name, mask in result.plan.schema.others.items():
        if mask.role in roles.MASKS and name in result.features:
            yield from _FeatureCheck(result, mask).as_a_mask()


def has_parsed_records(scan: FileScan) -> bool:
    unparsable = scan.tally.counts.get("unparsable_record", 0) + scan.tally.counts.get("null_id", 0)
    return not scan.unread and scan.records - scan.corrupt_records > unparsable


class _FeatureCheck:
    def __init__(self, result: DatasetResult, feature: Feature) -> None:
        self._result, self._plan, self._feature, self._name = result, result.plan, feature, feature.name
        self._folder = result.plan.dataset.folder.label

    def in_training_data(self) -> Iterator[Located]:
        scans = [one for one in self._result.scans if file_names.is_training_split(one[0].name.split, self._folder)]
        parsed = next((shard for shard, scan in scans if has_parsed_records(scan)), None)
        if parsed and not any(self._is_in(scan) for _, scan in scans):
            source = self._feature.source
            yield self._absent(parsed, f"No training record has any {self._name}, although {source} gives it a bound.")

    def in_dataset(self, task: Optional[str]) -> Iterator[Located]:
        name, feature, scans = self._name, self._feature, self._result.scans
        if name in self._plan.signed_labels:
            hint = f"If the loss takes -1 and 1, pass {flag('allow', name + '=-1')}"
            message = f"{name} holds only -1 and 1, so it cannot index classes. {hint}"
            yield self._finding(scans[0][0], Fault("negative_id", message, severity=WARNING))
        if not feature.length_is_error:
            limit = f"is longer than {feature.max_length} ({feature.length_source})"
            yield from self._sign(scans, Sign.TOO_LONG, Fault("too_long", limit, severity=WARNING))
        stats = self._result.features[name]
        empty = stats.records_with(Sign.ONLY_FILLERS)
        # A masked LM's collator leaves some short records unmasked, by chance.
        if empty and feature.role == roles.LABEL and not (task == tasks.MASKED_LM and 2 * empty < stats.records):
            yield from self._nothing_to_learn("holds only -100", "labels_all_ignored")
        elif empty and feature.role == roles.TOKEN and not feature.may_be_empty and stats.max_length > 1:
            what = "is empty" if len(feature.assumed) == 2 else "holds no token but special ones"
            where = self._outside_tests() if roles.is_answer(name) else scans
            yield from self._sign(where, Sign.ONLY_FILLERS, Fault("empty_sequence", what))

    def as_a_mask(self) -> Iterator[Located]:
        stats, partner = self._result.features[self._name], self._plan.schema.get(self._feature.partner)
        if Sign.ONLY_FILLERS not in stats.signs or not partner or partner.may_be_empty:
            return
        if not is_additive_in(draw_sample(self._result), self._name):
            yield from self._nothing_to_learn("holds only 0", "mask_of_zeros")
        elif not stats.high:
            fault = Fault("nothing_to_learn", "holds only 0.0, which is right only for an additive mask,")
            yield from self._sign(self._result.scans, Sign.ONLY_FILLERS, fault)

    def _nothing_to_learn(self, what: str, cause: str) -> Iterator[Located]:
        """It is an error if no record outside a test split teaches anything."""
        scans = self._outside_tests()
        count, records = self._count(scans, Sign.ONLY_FILLERS)
        fault = Fault("nothing_to_learn", what, cause, ERROR if 0 < count == records else WARNING)
        return self._sign(scans if count else self._result.scans, Sign.ONLY_FILLERS, fault)

    def in_split(self, split: str, scans: Scans, records: int) -> Iterator[Located]:
        """`records` are those of the whole dataset. If each has the feature, no shard need be asked."""
        stats = self._result.features[self._name]
        is_in_all = stats.records == records and stats.min_length > 0
        holding = scans if is_in_all else [(shard, scan) for shard, scan in scans if self._is_in(scan)]
        if not holding:
            return
        first, first_scan = holding[0]
        if (split, self._name) in self._plan.unlabelled:
            message = f"Every {self._name} of {split} is -1, so this split cannot be trained or scored on."
            yield self._finding(first, Fault("unlabelled_split", message))
        strays = find_strays(self._plan.dataset.shards) if len(holding) < len(scans) else {}
        for shard, scan in scans if len(holding) < len(scans) else ():
            if has_parsed_records(scan) and not self._is_in(scan) and shard.path not in strays:
                message = f"No record has any {self._name}, although {storage.basename(first.path)} does."
                instead = sorted(set(scan.tally.features) - set(first_scan.tally.features))
                yield self._absent(shard, message + (f" Only this shard has {listed(instead)}." if instead else ""))
        if not is_in_all:
            yield from self._beside_a_mask(holding)
            holding = [(shard, scan) for shard, scan in holding if scan.tally.features[self._name].records]
        if self._plan.unit == "examples" and (
            stats.min_length < stats.max_length or Sign.UNUSUAL_LENGTH in stats.signs
        ):
            yield from self._lengths(holding)

    def _beside_a_mask(self, scans: Scans) -> Iterator[Located]:
        """A mask in more records than its ids proves that some records lack them."""
        mask = next(
            (one.name for one in self._plan.rules if one.role == roles.MASK and one.partner == self._name), None
        )
        for shard, scan in scans if mask else ():
            features = scan.tally.features
            lacking = features[mask].records - features[self._name].records if mask in features else 0
            if lacking > 0 and not scan.tally.bad_records:
                yield self._absent(shard, f"{self._name} is absent from {plural(lacking, 'record')} with {mask}.")

    def _lengths(self, scans: Scans) -> Iterator[Located]:
        every = (stats for _, stats in self._stats(scans))
        stats = list(takewhile(lambda one: one.min_length == one.max_length > 1 and one.records > 1, every))
        lengths, rule = Counter(one.max_length for one in stats), self._plan.rule_for(self._name)
        if len(lengths) > 1 and len(stats) == len(scans):
            (usual, count), (other, _) = lengths.most_common(2)
            shard = next(shard for shard, one in self._stats(scans) if one.max_length == other)
            message = f"{self._name} always has {other} ids here, but {usual} in {plural(count, 'other shard')}."
            yield self._finding(shard, Fault("mixed_lengths", message))
        elif rule and rule.usual_length and self._is_meant_to_be_fixed(scans, rule.usual_length):
            what = f"breaks its fixed length of {rule.usual_length}"
            yield from self._sign(scans, Sign.UNUSUAL_LENGTH, Fault("mixed_lengths", what))

    def _is_meant_to_be_fixed(self, scans: Scans, length: int) -> bool:
        """Texts that were only cut to a limit, and windows of a stream, rightly have a few short records."""
        features, (breaking, records) = self._result.features, self._count(scans, Sign.UNUSUAL_LENGTH)
        stats = features[self._name]
        if not 0 < 20 * breaking <= records or stats.records_with(Sign.LENGTH_DIFFERS):
            return False
        masks = [features[rule.name] for rule in self._plan.rules if rule.role == roles.MASK and rule.name in features]
        if any(mask.low == 0 for mask in masks):
            return True
        if length < _SHORTEST_FIXED:
            return False
        if stats.max_length > length or (self._feature.role == roles.TOKEN and self._name in self._plan.preview.padded):
            return True
        counts = [(scan, scan.tally.features[self._name].signs.get(Sign.UNUSUAL_LENGTH)) for _, scan in scans]
        are_remainders = all(not seen or seen.examples == (scan.records - 1,) for scan, seen in counts)
        is_off_by_little = stats.min_length >= length - 2  # As when a special token is forgotten.
        return is_off_by_little and not masks and not are_remainders and breaking <= 1 + records // 1000

    def _outside_tests(self) -> Scans:
        return [one for one in self._result.scans if not file_names.is_test_split(one[0].name.split, self._folder)]

    def _is_in(self, scan: FileScan) -> bool:
        stats = scan.tally.features.get(self._name)
        return bool(stats and (stats.ids or stats.bytes_records or stats.float_records))

    def _stats(self, scans: Scans) -> Iterator[Tuple[Shard, FeatureStats]]:
        return ((shard, scan.tally.features[self._name]) for shard, scan in scans if self._name in scan.tally.features)

    def _count(self, scans: Scans, sign: Sign) -> Tuple[int, int]:
        """The records with the sign, and all that have the feature."""
        every = [stats for _, stats in self._stats(scans)]
        return sum(stats.records_with(sign) for stats in every), sum(stats.records for stats in every)

    def _sign(self, scans: Scans, sign: Sign, fault: Fault) -> Iterator[Located]:
        """One finding, at the first record with the sign. The fault's message says what the feature does there."""
        showing = self._stats(scans) if sign in self._result.features[self._name].signs else ()
        places = [(shard, n) for shard, stats in showing if sign in stats.signs for n in stats.signs[sign].examples]
        if places:
            message = f"{self._name} {fault.message} in {share(*self._count(scans, sign))}"
            others = [f"{storage.basename(shard.path)}:{record}" for shard, record in places[1:SIGN_EXAMPLES]]
            message += f", such as this one, {listed(others)}." if others else "."
            yield self._finding(places[0][0], fault._replace(message=message), places[0][1])

    def _absent(self, shard: Shard, message: str) -> Located:
        return self._finding(shard, Fault("missing_feature", message, "feature_not_written"))

    def _finding(self, shard: Shard, fault: Fault, record: Optional[int] = None) -> Located:
        return Located.at(self._plan, shard.path, fault, self._name, record)
