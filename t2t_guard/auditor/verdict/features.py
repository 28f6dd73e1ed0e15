"""Findings about a feature in a whole shard, split or dataset."""

from collections import Counter
from itertools import takewhile
from typing import Iterator, List, Optional, Tuple

from t2t_guard import storage, tasks
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.spec import Sign
from t2t_guard.auditor.results.tally import SIGN_EXAMPLES, FileScan, RawFinding
from t2t_guard.auditor.run.sample import draw_sample
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.sampled import is_additive_in
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.wording import Located
from t2t_guard.formatting import flag, listed, plural, share
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature

Scans = List[Tuple[Shard, FileScan]]
_SHORTEST_FIXED = 8  # Short sequences often share a length by chance.


def check_features(result: DatasetResult, task: Optional[str] = None) -> Iterator[Located]:
    """`task` is the one that a sample showed."""
    splits = result.scans_by_split
    for name, bound in result.plan.schema.ids.items():
        check = _FeatureCheck(result, name, bound)
        yield from check.in_training_data()
        if name in result.features:
            yield from check.in_dataset(task or result.plan.schema.task)
            for split, scans in splits.items():
                yield from check.in_split(split, scans)
    for name, mask in result.plan.schema.others.items():
        if mask.role in roles.MASKS and name in result.features:
            yield from _FeatureCheck(result, name, mask).as_a_mask()


def has_parsed_records(scan: FileScan) -> bool:
    unparsable = scan.tally.counts.get("unparsable_record", 0) + scan.tally.counts.get("null_id", 0)
    return not scan.unread and scan.records - scan.corrupt_records > unparsable


class _FeatureCheck:
    def __init__(self, result: DatasetResult, name: str, bound: Feature) -> None:
        self._result, self._name, self._bound = result, name, bound
        self._folder = result.plan.dataset.folder.label

    def in_training_data(self) -> Iterator[Located]:
        if self._name not in self._result.plan.known.required:
            return
        scans = [
            (s, scan) for s, scan in self._result.scans if file_names.is_training_split(s.name.split, self._folder)
        ]
        parsed = [shard for shard, scan in scans if has_parsed_records(scan)]
        if parsed and not any(self._is_in(scan) for _, scan in scans):
            message = f"No training record has any {self._name}, although {self._bound.source} gives it a bound."
            yield self._finding(parsed[0].path, Fault("missing_feature", message, "feature_not_written"))

    def in_dataset(self, task: Optional[str]) -> Iterator[Located]:
        name, bound, scans = self._name, self._bound, self._result.scans
        if name in self._result.plan.signed_labels:
            hint = f"If the loss takes -1 and 1, pass {flag('allow', name + '=-1')}"
            message = f"{name} holds only -1 and 1, so it cannot index classes. {hint}"
            yield self._finding(scans[0][0].path, Fault("negative_id", message, severity=WARNING))
        if not bound.length_is_error:
            limit = f"is longer than {bound.max_length} ({bound.length_source})"
            yield from self._sign(scans, Sign.TOO_LONG, Fault("too_long", limit, severity=WARNING))
        if not self._is_shown(Sign.ONLY_FILLERS):
            return
        learned_from = [(s, scan) for s, scan in scans if not file_names.is_test_split(s.name.split, self._folder)]
        if bound.role == roles.LABEL:
            # A masked LM's collator leaves some short records unmasked, by chance.
            is_chance = task == tasks.MASKED_LM and 2 * self._count(scans, Sign.ONLY_FILLERS) < self._records(scans)
            if not is_chance:
                yield from self._nothing_to_learn(Fault("nothing_to_learn", "holds only -100", "labels_all_ignored"))
        elif bound.role == roles.TOKEN and not bound.may_be_empty and self._result.features[name].max_length > 1:
            what = "is empty" if len(bound.assumed) == 2 else "holds no token but special ones"
            yield from self._sign(
                learned_from if roles.is_answer(name) else scans, Sign.ONLY_FILLERS, Fault("empty_sequence", what)
            )

    def as_a_mask(self) -> Iterator[Located]:
        partner = self._result.plan.schema.get(self._bound.partner)
        if not self._is_shown(Sign.ONLY_FILLERS) or not partner or partner.may_be_empty:
            return
        if not is_additive_in(draw_sample(self._result), self._name):
            yield from self._nothing_to_learn(Fault("nothing_to_learn", "holds only 0", "mask_of_zeros"))
        elif not self._result.features[self._name].high:
            fault = Fault("nothing_to_learn", "holds only 0.0, which is right only for an additive mask,")
            yield from self._sign(self._result.scans, Sign.ONLY_FILLERS, fault)

    def _nothing_to_learn(self, fault: Fault) -> Iterator[Located]:
        """It is an error if no record outside a test split teaches anything."""
        scans = self._result.scans
        learned_from = [(s, scan) for s, scan in scans if not file_names.is_test_split(s.name.split, self._folder)]
        count = self._count(learned_from, Sign.ONLY_FILLERS)
        severity = ERROR if 0 < count == self._records(learned_from) else WARNING
        yield from self._sign(learned_from if count else scans, Sign.ONLY_FILLERS, fault._replace(severity=severity))

    def in_split(self, split: str, scans: Scans) -> Iterator[Located]:
        holding = [(shard, scan) for shard, scan in scans if self._is_in(scan)]
        if not holding:
            return
        if (split, self._name) in self._result.plan.unlabelled:
            message = f"Every {self._name} of {split} is -1, so this split cannot be trained or scored on."
            yield self._finding(holding[0][0].path, Fault("unlabelled_split", message))
        if len(holding) < len(scans):
            strays = find_strays(self._result.plan.dataset.shards)
            for shard, scan in scans:
                if has_parsed_records(scan) and not self._is_in(scan) and shard.path not in strays:
                    yield self._missing(shard, scan, holding[0])
        yield from self._beside_a_mask(holding)
        stats = self._result.features[self._name]
        is_all_one_length = stats.min_length == stats.max_length and not self._is_shown(Sign.UNUSUAL_LENGTH)
        if self._result.plan.unit == "examples" and not is_all_one_length:
            yield from self._lengths([(s, scan) for s, scan in holding if scan.tally.features[self._name].records])

    def _beside_a_mask(self, scans: Scans) -> Iterator[Located]:
        """A mask in more records than its ids proves that some records lack them."""
        masks = [
            rule.name for rule in self._result.plan.rules if rule.role == roles.MASK and rule.partner == self._name
        ]
        for mask in masks[:1]:
            for shard, scan in (one for one in scans if mask in one[1].tally.features and not one[1].tally.bad_records):
                lacking = scan.tally.features[mask].records - scan.tally.features[self._name].records
                if lacking > 0:
                    message = f"{self._name} is absent from {plural(lacking, 'record')} with {mask}."
                    yield self._finding(shard.path, Fault("missing_feature", message, "feature_not_written"))

    def _missing(self, shard: Shard, scan: FileScan, other: Tuple[Shard, FileScan]) -> Located:
        message = f"No record has any {self._name}, although {storage.basename(other[0].path)} does."
        instead = sorted(set(scan.tally.features) - set(other[1].tally.features))
        message += f" Only this shard has {listed(instead)}." if instead else ""
        return self._finding(shard.path, Fault("missing_feature", message, "feature_not_written"))

    def _lengths(self, scans: Scans) -> Iterator[Located]:
        every = (scan.tally.features[self._name] for _, scan in scans)
        stats = list(takewhile(lambda one: one.min_length == one.max_length > 1 and one.records > 1, every))
        lengths = Counter(one.max_length for one in stats)
        if len(lengths) > 1 and len(stats) == len(scans):
            (usual, count), (other, _) = lengths.most_common(2)
            path = next(shard.path for (shard, _), one in zip(scans, stats) if one.max_length == other)
            message = f"{self._name} always has {other} ids here, but {usual} in {plural(count, 'other shard')}."
            yield self._finding(path, Fault("mixed_lengths", message))
            return
        rule, breaking = self._result.plan.rule_for(self._name), self._count(scans, Sign.UNUSUAL_LENGTH)
        if rule and rule.usual_length and breaking and self._is_meant_to_be_fixed(scans, rule.usual_length, breaking):
            what = f"breaks its fixed length of {rule.usual_length}"
            yield from self._sign(scans, Sign.UNUSUAL_LENGTH, Fault("mixed_lengths", what))

    def _is_meant_to_be_fixed(self, scans: Scans, length: int, breaking: int) -> bool:
        """Texts that were only cut to a limit, and windows of a stream, rightly have a few short records."""
        features, records = self._result.features, self._records(scans)
        if 20 * breaking > records or features[self._name].records_with(Sign.LENGTH_DIFFERS):
            return False
        masks = [
            features[rule.name] for rule in self._result.plan.rules if rule.role == roles.MASK and rule.name in features
        ]
        is_padded = any(mask.low == 0 for mask in masks)
        is_padded |= (
            self._bound.role == roles.TOKEN
            and self._name in self._result.plan.preview.padded
            and length >= _SHORTEST_FIXED
        )
        if is_padded or length < _SHORTEST_FIXED or features[self._name].max_length > length:
            return is_padded or length >= _SHORTEST_FIXED
        counts = [(scan, scan.tally.features[self._name].signs.get(Sign.UNUSUAL_LENGTH)) for _, scan in scans]
        are_remainders = all(not seen or seen.examples == (scan.records - 1,) for scan, seen in counts)
        is_off_by_little = features[self._name].min_length >= length - 2  # As when a special token is forgotten.
        return is_off_by_little and not masks and not are_remainders and breaking <= 1 + records // 1000

    def _is_in(self, scan: FileScan) -> bool:
        stats = scan.tally.features.get(self._name)
        return bool(stats and (stats.ids or stats.bytes_records or stats.float_records))

    def _records(self, scans: Scans) -> int:
        return sum(scan.tally.features[self._name].records for _, scan in scans if self._name in scan.tally.features)

    def _is_shown(self, sign: Sign) -> bool:
        """Anywhere in the dataset. Asking first spares a walk through every shard."""
        return sign in self._result.features[self._name].signs

    def _count(self, scans: Scans, sign: Sign) -> int:
        if not self._is_shown(sign):
            return 0
        return sum(s.tally.features[self._name].records_with(sign) for _, s in scans if self._name in s.tally.features)

    def _sign(self, scans: Scans, sign: Sign, fault: Fault) -> Iterator[Located]:
        """One finding, at the first record with the sign. The fault's message says what the feature does there."""
        if not self._is_shown(sign):
            return
        counts = (
            (s, scan.tally.features[self._name].signs.get(sign))
            for s, scan in scans
            if self._name in scan.tally.features
        )
        places = [(shard.path, record) for shard, seen in counts if seen for record in seen.examples][:SIGN_EXAMPLES]
        if places:
            message = f"{self._name} {fault.message} in {share(self._count(scans, sign), self._records(scans))}"
            others = [f"{storage.basename(path)}:{record}" for path, record in places[1:]]
            message += f", such as this one, {listed(others)}." if others else "."
            yield self._finding(places[0][0], fault._replace(message=message), places[0][1])

    def _finding(self, path: str, fault: Fault, record: Optional[int] = None) -> Located:
        return Located(path, RawFinding(fault, record, None, self._name), self._result.plan)
