"""Findings about whole files, and about a dataset's set of files."""

from collections import defaultdict
from typing import Collection, Dict, Iterator, List, Optional, Sequence, Tuple

from t2t_guard import storage
from t2t_guard.auditor.formats import stated
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.formats.file_names import ShardName, parse_name
from t2t_guard.auditor.plan.planner import DatasetPlan
from t2t_guard.auditor.plan.sources import beside
from t2t_guard.auditor.results.kinds import ERROR, Fault
from t2t_guard.auditor.results.tally import FileScan
from t2t_guard.auditor.run.tasks import DatasetResult, ShardResult
from t2t_guard.auditor.verdict.wording import Located
from t2t_guard.formatting import plural
from t2t_guard.manifest import manifest_name


def check_shards(result: DatasetResult) -> List[Located]:
    return [Located.at(result.plan, path, fault) for path, fault in _faults(result)]


def _faults(result: DatasetResult) -> Iterator[Tuple[str, Fault]]:
    strays, folder = find_strays(result.plan.dataset.shards), result.plan.dataset.folder
    splits: Dict[str, List[ShardResult]] = defaultdict(list)
    for shard_result in result.shards:
        shard, scan = shard_result
        if shard.path in strays:
            yield shard.path, Fault("stray_file", f"This file is {strays[shard.path]}. {_who_reads(shard)}")
        else:
            splits[shard.name.split].append(shard_result)
        if scan and has_wrong_compression(shard, scan, result.plan.is_t2t_problem):
            message = f"The shard is compressed with {scan.compression.upper()}, which tensor2tensor cannot read."
            yield shard.path, Fault("wrong_compression", message, "compressed_shard")
    for split, members in splits.items():
        yield from _check_emptiness(split, members)
        if folder.is_whole and storage.basename(members[0].shard.path) not in folder.listed:
            yield from _check_numbering(split, [member.shard for member in members], folder.left_out)
    yield from _check_unfinished(result)
    yield from _check_listed(result)
    yield from _check_manifest(result)


def find_strays(shards: Sequence[Shard]) -> Dict[str, str]:
    """What each backup or leftover is, by path."""
    named_oddly = [shard for shard in shards if shard.name.leftover or shard.name.suffix]
    paths, strays = {shard.path for shard in shards} if named_oddly else (), {}
    for shard in named_oddly:
        suffix = shard.name.suffix
        if shard.name.leftover:
            strays[shard.path] = shard.name.leftover
        elif shard.path[: -len(suffix)] in paths:
            strays[shard.path] = f"named like a copy of {storage.basename(shard.path[: -len(suffix)])}"
    return strays


def _is_read_by_training(shard: Shard) -> bool:
    return shard.name.is_t2t and not shard.name.split.startswith(f"{shard.name.dataset}-unshuffled-")


def _who_reads(shard: Shard) -> str:
    if _is_read_by_training(shard):
        return f"Training would read it, since it matches {shard.name.split}*."
    if shard.name.is_t2t:
        return "Training would not read it."
    return f"Training would read it if its pattern is as wide as {shard.name.split}*."


def has_wrong_compression(shard: Shard, scan: FileScan, is_t2t_problem: bool) -> bool:
    is_compressed = scan.compression != "none" and shard.format == "tfrecord" and not scan.is_foreign
    return is_compressed and is_t2t_problem and _is_read_by_training(shard)


def _check_unfinished(result: DatasetResult) -> Iterator[Tuple[str, Fault]]:
    """A split of which there is nothing but what a generation leaves when it stops part-way."""
    dataset = result.plan.dataset
    leftovers = [shard for shard in dataset.shards if shard.name.leftover]
    unfinished = {_final_split(shard.name): shard for shard in reversed(leftovers) if shard.name.is_unfinished}
    if not unfinished:
        return
    others = () if dataset.folder.is_whole else dataset.folder.other_names
    beside = (parse_name(name, [dataset.name]) for name in (*others, *dataset.folder.left_out))
    finished = {name.split for name in (*(shard.name for shard in dataset.shards), *beside) if not name.is_unfinished}
    for split in sorted(set(unfinished) - finished):
        message = f"{split} has no finished shard, so training would read none."
        yield unfinished[split].path, Fault("missing_shard", message, "generation_stopped", ERROR)


def _final_split(name: ShardName) -> str:
    return name.split.replace("-unshuffled-", "-") if name.is_t2t else name.split


def _check_emptiness(split: str, members: List[ShardResult]) -> Iterator[Tuple[str, Fault]]:
    empty = [m.shard for m in members if m.scan and not (m.scan.records or m.scan.damage or m.scan.unread)]
    fault = Fault("empty_shard", "The file holds no records.")
    if len(empty) == len(members):
        others = f", and nor does the rest of {split}" if len(members) > 1 else ""
        fault = Fault("empty_shard", f"It holds no records{others}.", "nothing_written", ERROR)
    return ((shard.path, fault) for shard in empty)


def _check_numbering(split: str, shards: List[Shard], left_out: Collection[str]) -> Iterator[Tuple[str, Fault]]:
    generations: Dict[int, Dict[int, Shard]] = defaultdict(dict)
    for shard in shards:
        if shard.name.total and shard.name.number is not None:
            generations[shard.name.total][shard.name.number] = shard
    if not generations:
        return
    total = max(generations, key=lambda total: (len(generations[total]) / total, total))
    for other in sorted(set(generations) - {total}):
        shard = generations[other][min(generations[other])]
        mixed = f"{plural(len(generations[other]), 'shard')} -of-{other:05d} beside those -of-{total:05d}"
        yield shard.path, Fault("stray_file", f"{split} has two generations: {mixed}. {_who_reads(shard)}")
    excluded = (parse_name(name, ()) for name in left_out)
    numbers = {*generations[total], *(n.number or 0 for n in excluded if (n.split, n.total) == (split, total))}
    missing, first_missing = _gap(sorted(numbers), total)
    if first_missing is not None:
        example = next(iter(generations[total].values()))
        name = f"{split}-{first_missing:05d}-of-{total:05d}{example.name.suffix}"
        message = f"{split} lacks {missing:,} of its {plural(total, 'shard')}; this is the first."
        yield storage.join(storage.dirname(example.path), name), Fault("missing_shard", message)


def _gap(numbers: List[int], total: int) -> Tuple[int, Optional[int]]:
    """How many numbers are missing, and the first."""
    first = 1 if numbers[0] > 0 and numbers[-1] == total else 0  # Some writers count from 1.
    numbers = [number for number in numbers if number < first + total]
    gap = next((first + i for i, number in enumerate(numbers) if number != first + i), first + len(numbers))
    return total - len(numbers), gap if len(numbers) < total else None


def _check_listed(result: DatasetResult) -> Iterator[Tuple[str, Fault]]:
    """TFDS reads the shards that it lists, and expects their counts."""
    folder = result.plan.dataset.folder
    if folder.lost:
        message = f"The folder lacks {plural(len(folder.lost), 'shard')} that {stated.INFO} lists; this is the first."
        yield storage.join(folder.path, folder.lost[0]), Fault("missing_shard", message, "index_mismatch", ERROR)
    for shard, scan in result.scans if folder.listed else ():
        count = folder.listed.get(storage.basename(shard.path), scan.records)
        if count != scan.records and not (scan.unread or scan.damage):
            message = f"The shard holds {plural(scan.records, 'record')}, but {stated.INFO} lists {count:,}."
            yield shard.path, Fault("bad_index", message, "index_mismatch")


def changed_vocabularies(plan: DatasetPlan) -> List[str]:
    """Since the manifest was written."""
    recorded = plan.manifest.vocabularies if plan.manifest else {}
    return [
        name for name, now in plan.vocabulary_hashes.items() if name in recorded and now not in (None, recorded[name])
    ]


def _check_manifest(result: DatasetResult) -> Iterator[Tuple[str, Fault]]:
    manifest, dataset = result.plan.manifest, result.plan.dataset
    if not manifest:
        return
    for name in changed_vocabularies(result.plan):
        message = "The vocabulary changed after the shards were written, so their ids now mean other words."
        yield beside(dataset.folder.path, name), Fault("stale_data", message, "vocabulary_changed")
    present = {storage.basename(shard.path): scan for shard, scan in result.shards}
    for name, written in manifest.shards.items():
        path, scan = storage.join(dataset.folder.path, name), present.get(name)
        listed = f"{manifest_name(dataset.name)} lists {plural(written, 'record')}"
        # Of a file that is lost whole, its damage says all.
        if scan and scan.records != written and not scan.unread and (scan.records or not scan.damage):
            message = f"The shard holds {plural(scan.records, 'record')}, but {listed}."
            yield path, Fault("stale_data", message, "shards_changed")
        elif name not in present and dataset.folder.is_whole and name not in dataset.folder.left_out:
            yield path, Fault("stale_data", f"The shard is gone, but {listed}.", "shards_changed")
