"""Which shards and splits are compared for copies, and by which features. It goes by their names."""

import re
from collections import defaultdict
from typing import Dict, Hashable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.plan.planner import DatasetPlan
from t2t_guard.auditor.plan.scan_rules import Stats
from t2t_guard.auditor.results.spec import Purpose, Search
from t2t_guard.schema import roles

MAX_HELD_OUT = 500_000  # Records in one audit, at 48 bytes each.
_MAX_FEATURES = 16  # As in native/scanner.h.
_LEAST_CONTENT, _LEAST_OF_FEW_IDS, _FEW_IDS = 12, 128, 32  # Digits and DNA match by chance for longer.
_HELD_OUT = "dev|val|valid|validation|eval|evaluation|test|heldout|holdout"
_SPLIT_WORD = re.compile(rf"(?<![a-z])(?:(?P<training>(?:pre)?train(?:ing)?)|{_HELD_OUT})(?![a-z])", re.I)
# `train_val` is both, and the folds of a cross-validation share their records.
_OVERLAPS_BY_DESIGN = re.compile(rf"(?<![a-z])(train[-_+. ]({_HELD_OUT})|({_HELD_OUT})[-_+. ]train)[^/]*$", re.I)
_FOLD = re.compile(r"(?<![a-z])k?fold(?![a-z])", re.I)
_REPEATS_BY_DESIGN = re.compile(r"(?<![a-z])(k?fold|ep|epochs?|repeat|seed)(?![a-z])", re.I)
_NUMBERED_FOLDER = re.compile(r"(?<=shard|chunk|.rank|.part|orker)[-_]?[0-9]+$", re.I)
_MEGATRON_PREFIX = re.compile(r".*(?=_[^_]+_(document|sentence)$)")
_SIGNALS = {"image", "images", "pixel", "video", "audio", "speech", "waveform", "waveforms"}


class Split(NamedTuple):
    dataset: int  # Its index in the plan.
    name: str


class Side(NamedTuple):
    is_training: bool
    prefix: str  # All of its path before the word that says so.


def side_of(folder: str, split: str) -> Optional[Side]:
    """The last such word counts: `test_problem-train` is for training, and `train/test` is not."""
    path = f"{folder}/{split}"
    words = list(_SPLIT_WORD.finditer(path))
    if not words or _FOLD.search(path, words[-1].end()):
        return None
    is_mixed = _OVERLAPS_BY_DESIGN.search(path[: words[-1].end()], path.rfind("/", 0, words[-1].start()) + 1)
    return None if is_mixed else Side(bool(words[-1]["training"]), path[: words[-1].start()])


def may_overlap(plan: DatasetPlan) -> bool:
    """Each batch has padding of its own, so batches are not compared."""
    return "split_overlap" not in plan.options.ignore and not plan.is_collated


def trainings_by_held_out(datasets: Sequence[DatasetPlan]) -> Dict[Split, List[Split]]:
    """`wiki_val` goes with `wiki_train`. Without such a namesake, it goes with all training in its folder."""
    held_out: Dict[Split, Tuple[str, Optional[str]]] = {}
    by_prefix: Dict[Optional[str], List[Split]] = defaultdict(list)
    by_folder: Dict[Optional[str], List[Split]] = defaultdict(list)
    for index, plan in enumerate(datasets):
        if not may_overlap(plan):
            continue
        for name, is_t2t in sorted({(one.name.split, one.name.is_t2t) for one in plan.dataset.shards}):
            side = side_of(plan.dataset.folder.path, name)
            folder = None if is_t2t or not side or _FOLD.search(name) else side.prefix.rpartition("/")[0]
            if side and is_t2t:
                side = Side(name.endswith("-train"), f"{plan.dataset.folder.path}/{name.rpartition('-')[0]}-")
            if side and side.is_training:
                by_prefix[side.prefix].append(Split(index, name))
                by_folder[folder] += [Split(index, name)] if folder is not None else []
            elif side:
                held_out[Split(index, name)] = side.prefix, folder
    return {split: by_prefix[prefix] or by_folder[folder] for split, (prefix, folder) in held_out.items()}


def search_in(plan: DatasetPlan, stats: Stats, purpose: Purpose) -> Optional[Search]:
    """By tokens and labels, so that a row id hides no copy. None if records with equal ids may be quite unlike."""
    own = [one for one in plan.schema.ids.values() if one.role in (roles.TOKEN, roles.LABEL) and one.name in stats]
    own = [one for one in own if stats[one.name].records]
    names = [one.name for one in sorted(own, key=lambda o: (o.role != roles.TOKEN, roles.may_be_empty(o.name), o.name))]
    has_input = any(not roles.is_target_side(name) for name in names)
    for name in (name for name in stats if name not in names and not plan.schema.get(name)):
        if roles.words_of(name) & _SIGNALS or (stats[name].float_records and not has_input):
            return None
    if not 0 < len(names) <= _MAX_FEATURES:
        return None
    least = _LEAST_CONTENT if max(stats[name].high for name in names) >= _FEW_IDS else _LEAST_OF_FEW_IDS
    with_content = max(1, sum(one.role == roles.TOKEN for one in own))
    return Search(purpose, tuple(names), with_content, least if purpose is Purpose.HELD_OUT else 0)


def searches_for_overlap(datasets: Sequence[DatasetPlan]) -> Dict[Split, Search]:
    searches = {}
    for held_out, trainings in trainings_by_held_out(datasets).items():
        own = first_search(datasets[held_out.dataset], Purpose.HELD_OUT)
        for training in trainings:
            other = first_search(datasets[training.dataset], Purpose.TRAINING)
            if own and other and own.features == other.features:
                searches.update({held_out: own, training: other})
    return searches


def held_out_shards(datasets: Sequence[DatasetPlan]) -> Iterator[Tuple[int, Shard, Search]]:
    """Each with its dataset. They share MAX_HELD_OUT, half evenly and half by their sizes."""
    chosen = [
        (split.dataset, shard, search)
        for split, search in searches_for_overlap(datasets).items()
        if search.purpose is Purpose.HELD_OUT
        for shard in datasets[split.dataset].dataset.shards
        if shard.name.split == split.name and not shard.name.leftover
    ]
    size = max(1, sum(shard.size for _, shard, _ in chosen))
    for index, shard, search in chosen:
        most = (MAX_HELD_OUT // len(chosen) + MAX_HELD_OUT * shard.size // size) // 2
        yield index, shard, search._replace(most_records=most)


def family_of(plan: DatasetPlan, shard: Shard) -> Hashable:
    """Shards of one family should differ. Those of two, such as `ids.npy` and `labels.npy`, may rightly be equal."""
    folder, name = plan.dataset.folder, shard.name.split
    if "duplicate_shard" in plan.options.ignore or _REPEATS_BY_DESIGN.search(folder.label + name):
        return None
    if shard.name.is_t2t:
        return folder.path, name
    side = side_of("", name)
    family = _MEGATRON_PREFIX.sub("", name) if side is None else name
    family = _SPLIT_WORD.sub("", family) if plan.unit == "stream" else family  # Only so are their splits compared.
    return _NUMBERED_FOLDER.sub("", folder.path), re.sub(r"[0-9]+", "", family), shard.format


def first_search(plan: DatasetPlan, purpose: Purpose) -> Optional[Search]:
    return None if plan.unit == "stream" else search_in(plan, plan.preview.features, purpose)
