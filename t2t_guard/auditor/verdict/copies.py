"""Shards that are copies of each other, and held-out records that are in training."""

from typing import Dict, Iterator, List, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats.finder import Found
from t2t_guard.auditor.plan.copies import MAX_HELD_OUT, Split, search_in, side_of, trainings_by_held_out
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import Purpose
from t2t_guard.auditor.run.copies import Suspect, suspects_in
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import find_strays
from t2t_guard.auditor.verdict.wording import Located, Remark
from t2t_guard.formatting import listed, plural

_LEAST_CONTENT = 32  # Of a shard's distinct records.
_LEAVE_OUT = "Leave such records out of one of the splits; --max_findings 0 names them all."
_TWICE = "Check that each job that wrote a shard read its own part of the input."


def check_copies(results: Sequence[DatasetResult]) -> Iterator[Remark]:
    were_compared = any(Purpose.WHOLE_SHARD in result.searched for result in results)
    for group in suspects_in(results) if were_compared else ():
        yield from _duplicates(group, results)
    for held_out, trainings in trainings_by_held_out([result.plan for result in results]).items():
        yield from _overlap(results, held_out, trainings) if trainings else _unpaired(results, held_out)


def _duplicates(group: List[Suspect], results: Sequence[DatasetResult]) -> Iterator[Located]:
    strays = find_strays([one.shard for one in group])
    firsts: Dict[str, Suspect] = {}  # By split word, since equal streams may be of several splits.
    sided = [(side_of("", one.shard.name.split), one) for one in group if one.shard.path not in strays]
    for side, one in sorted(sided, key=lambda pair: (not (pair[0] and pair[0].is_training), pair[1].shard.path)):
        plan = results[one.dataset].plan
        if not one.found or one.found.content < _LEAST_CONTENT:
            continue
        is_held_out = plan.unit == "stream" and side is not None and not side.is_training
        first = firsts.setdefault(one.shard.name.split if is_held_out else "", one)
        what = f"{one.scan.tally.features[one.search.features[0]].ids:,} ids" if plan.unit == "stream" else None
        what = what or plural(one.scan.records, "record")
        if first is not one:
            message = f"It holds the same {what} as {_beside(one.shard.path, first.shard.path)}. {_TWICE}"
            yield Located.at(plan, one.shard.path, Fault("duplicate_shard", message))
        elif is_held_out and "" in firsts:
            message = f"All its {what} are in training, as {_beside(one.shard.path, firsts[''].shard.path)}."
            yield Located.at(plan, one.shard.path, Fault("split_overlap", message))


def _overlap(results: Sequence[DatasetResult], held_out: Split, trainings: List[Split]) -> Iterator[Remark]:
    """A finding, and a note if less was compared than all."""
    result, name = results[held_out.dataset], _name(results, held_out)
    own = list(_searched(results, held_out, Purpose.HELD_OUT).items())
    compared = sum(found.records for _, found in own)
    sought = {found.search.features for _, found in own}
    in_training: Dict[bytes, Tuple[str, int]] = {}
    left_out = []
    for training in trainings:
        searched = _searched(results, training, Purpose.TRAINING)
        if not any(found.search.features in sought for found in searched.values()):
            left_out += [_name(results, training)] if _records(results, training) else []
            continue
        for path, found in (one for one in searched.items() if one[1].fingerprints):
            for hash_, record, _ in found.hashes():
                in_training.setdefault(hash_, (path, record))
    records = _records(results, held_out)
    is_capped = compared < records and any(found.records == found.search.most_records for _, found in own)
    if left_out and records and result.plan.schema.ids and not (own and not any(f.fingerprints for _, f in own)):
        yield f"No records of {name} were sought in {listed(left_out)}, since {_why_not(result)}."
    elif is_capped:
        yield (
            f"Only the first {compared:,} of the {plural(records, 'record')} of {name}'s shards were sought in "
            f"training. An audit compares at most {MAX_HELD_OUT:,} held-out records."
        )
    hashes = ((path, *one) for path, found in (own if in_training else ()) for one in found.hashes())
    matches = [(path, record, in_training[hash_]) for path, hash_, record, _ in hashes if hash_ in in_training]
    if not matches:
        return
    (path, record, (other, other_record)), count = matches[0], len(matches)
    short = compared - sum(1 for _, found in own for _ in found.hashes())
    message = (
        f"{count:,} of {'the first ' * is_capped}{plural(compared, 'record')} of {name} "
        f"({_share(count / compared)}) {'is' if count == 1 else 'are'} also in training, with the same "
        f"{listed(own[0][1].search.features)}. This one is record {other_record} of {_beside(path, other)}."
    ) + (f" Of the others, {short:,} {'is' if short == 1 else 'are'} too short to compare." if short else "")
    yield Located.at(result.plan, path, Fault("split_overlap", f"{message} {_LEAVE_OUT}"), record=record)
    for path, record, (other, other_record) in matches[1:]:
        fault = Fault("split_overlap", f"It is record {other_record} of {_beside(path, other)}.")
        yield Located.at(result.plan, path, fault, record=record)._replace(is_repeat=True)


def _unpaired(results: Sequence[DatasetResult], held_out: Split) -> Iterator[str]:
    folder = results[held_out.dataset].plan.dataset.folder.path
    beside = [(index, one) for index, one in enumerate(results) if one.plan.dataset.folder.path == folder]
    splits = (Split(index, name) for index, one in beside for name in one.scans_by_split if not one.plan.is_t2t_problem)
    unnamed = [_name(results, one) for one in splits if not side_of("", one.name)]
    if unnamed and side_of("", held_out.name):  # In a folder named `test`, all splits are held out.
        yield (
            f"No records of {_name(results, held_out)} were sought in {listed(unnamed)}. "
            "Only a split with `train` in its name is taken for training."
        )


def _searched(results: Sequence[DatasetResult], split: Split, purpose: Purpose) -> Dict[str, Found]:
    result = results[split.dataset]
    by_path, scans = result.searched.get(purpose, {}), result.scans_by_split.get(split.name, ())
    read = {one.path: found for one, _ in scans for found in [by_path.get(one.path)] if found and not one.name.leftover}
    return read if read and _is_as_searched(result, next(iter(read.values()))) else {}


def _is_as_searched(result: DatasetResult, found: Found) -> bool:
    """The features were chosen by the first records, and later ones may have more."""
    now = search_in(result.plan, result.features, found.search.purpose)
    return now is not None and now.features == found.search.features


def _why_not(result: DatasetResult) -> str:
    if result.plan.unit == "stream":
        return "a stream has none, and is only compared whole"
    has_only_ids = search_in(result.plan, result.features, Purpose.HELD_OUT)
    return "their features differ" if has_only_ids else "ids alone do not tell its records apart"


def _records(results: Sequence[DatasetResult], split: Split) -> int:
    scans = results[split.dataset].scans_by_split.get(split.name, ())
    return sum(scan.records for shard, scan in scans if not shard.name.leftover)


def _name(results: Sequence[DatasetResult], split: Split) -> str:
    return results[split.dataset].plan.dataset.folder.label + split.name


def _beside(path: str, other: str) -> str:
    return storage.basename(other) if storage.dirname(path) == storage.dirname(other) else other


def _share(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if share >= 0.001 else "under 0.1%"
