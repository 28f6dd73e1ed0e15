"""Audits a transformers or TRL trainer: each dataset whole, and then batches from its own collator.

Its own loaders are not used, since making one changes the trainer, and reading one moves data to the GPU.
"""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from itertools import chain, islice
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np

from t2t_guard.auditor.objects import elements
from t2t_guard.auditor.objects.copies import training_last
from t2t_guard.auditor.objects.sources import Split, iterated, length_of
from t2t_guard.auditor.results.files import Unchecked
from t2t_guard.auditor.results.report import Diagnosis, ReportData
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.formatting import listed, plural

_COLLATED_RECORDS, _PLACES = 1024, 16
_MOST_ADDED_MARKERS = 3  # Padding, a BOS and an EOS.
# A collator may rightly put these right. It can only hide others, as when it pads labels that are too short.
_MENDABLE = {
    *("padding_leak", "negative_id", "id_too_large", "too_long", "mixed_lengths", "narrow_dtype"),
    *("missing_eos", "masked_eos", "loss_on_padding", "inner_padding", "misaligned_labels", "placeholder_mismatch"),
}


class Audited(NamedTuple):
    results: Sequence[DatasetResult] = ()
    notes: Sequence[str] = ()
    diagnoses: Sequence[Diagnosis] = ()
    unchecked: Sequence[Unchecked] = ()
    collated_rows: int = 0  # Those that were made of records which are among the results too.


# Takes a name, a source, and whether it yields batches.
Scan = Callable[[str, Any, Optional[bool]], Tuple[Split, DatasetResult]]


def audit_trainer(trainer: Any, scan: Scan, judge: Callable[[DatasetResult], ReportData]) -> Iterator[Audited]:
    evaluated = trainer.eval_dataset
    datasets: Dict[str, Any] = {"train": trainer.train_dataset}
    if isinstance(evaluated, Mapping):
        datasets.update({f"eval_{name}": dataset for name, dataset in evaluated.items()})
    else:
        datasets["eval"] = evaluated
    usable = (name for name, one in datasets.items() if one is not None and not hasattr(one, "__next__"))
    done = {name: _TrainerSplit(trainer, name, datasets[name]).audit(scan, judge) for name in training_last(usable)}
    for name, dataset in datasets.items():
        method = "get_train_dataloader" if name == "train" else "get_eval_dataloader"
        if dataset is not None and hasattr(dataset, "__next__"):
            yield Audited(unchecked=[Unchecked(name, None, "is an iterator, which an audit would use up")])
        elif dataset is not None:
            yield done[name]
            if not getattr(trainer, method).__module__.startswith("transformers."):
                reason = (
                    f"is batched by {type(trainer).__name__}'s own {method}, which was not run. Audit its batches "
                    f"with audit(trainer.{method}(), model=trainer.model)"
                )
                yield Audited(unchecked=[Unchecked(name, None, reason)])


class _Sized:
    """Elements that are made anew for each pass."""

    def __init__(self, make: Callable[[], Iterable[Any]], length: Optional[int]) -> None:
        self._make, self._length = make, length

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make())

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("it has no length")
        return self._length


class _TrainerSplit:
    def __init__(self, trainer: Any, name: str, dataset: Any) -> None:
        args, self._name, self._collator = trainer.args, name, trainer.data_collator
        self._batch_size = args.per_device_train_batch_size if name == "train" else args.per_device_eval_batch_size
        self._length = length_of(dataset)
        if hasattr(dataset, "_indices"):  # As the trainer does, leave out what the model would not take.
            self._dataset = trainer._remove_unused_columns(dataset)
            self._record = self._dataset.__getitem__
        else:
            kept = trainer._get_collator_with_removed_columns(list)
            self._dataset = _Sized(lambda: (kept([one])[0] for one in iterated(dataset)), self._length)
            self._record = lambda index: kept([dataset[index]])[0]
        self._is_indexed = self._length is not None and (hasattr(dataset, "_indices") or _is_indexed(dataset))

    def audit(self, scan: Scan, judge: Callable[[DatasetResult], ReportData]) -> Audited:
        name, collator = self._name, getattr(self._collator, "__name__", type(self._collator).__name__)
        if self._length == 0:
            return Audited([scan(name, self._dataset, False)[1]])
        first: Any = next(iter(iterated(self._dataset)), {})
        if not any(elements.rank(one) and elements.holds_integers(one) for one in elements.leaves_of(first).values()):
            return self._whole(scan, f"{name} holds no ids, so it was audited as {collator} gives it.")
        split, stored = scan(name, self._dataset, False)
        before = judge(stored)
        flagged = sorted({found.record for found in before.findings if found.record is not None})
        warnings = {found.kind for found in before.findings} - {
            f.kind for f in before.findings if f.severity == "error"
        }
        errors = set(before.counts) - warnings
        try:
            some = _Sized(lambda: self._batches(self._some(flagged, split)), None)
            batches = scan(f"{name} batches", some, True)[1]
        except Exception as error:
            if not errors:
                raise
            return Audited([stored], [f"{collator} failed on {name}, perhaps for these errors: {error!r:.300}"])
        after = judge(batches)
        gone = set(before.counts) - set(after.counts)
        mended = gone if gone - _MENDABLE and self._adds_text_to(first) else gone & _MENDABLE
        if errors and errors <= mended:
            why = f"{collator} mends its {listed(sorted(errors))}"
            return self._whole(scan, f"All of {name} was audited in batches, since {why}.")
        if not errors and before.unchecked and not after.unchecked and not stored.scans[0][1].unread:
            return self._whole(scan, f"All of {name} was audited in batches, since {collator} makes its features.")
        mended &= warnings & _MENDABLE
        # What both show is told once: of the dataset, unless only the batches make it an error.
        worse = {found.kind for found in after.findings if found.severity == "error"} & warnings
        blame = list(self._blame(collator, set(before.counts), set(after.counts)))
        if before.bad_records and not worse and set(after.counts) <= set(before.counts):
            return Audited([_ignoring(stored, mended)], diagnoses=blame)
        stored, batches = _ignoring(stored, mended | worse), _ignoring(batches, set(before.counts) - worse - mended)
        notes = [f"{name} batches are {plural(batches.records, 'row')} that {collator} made from records of {name}."]
        return Audited([stored, batches], notes, blame, collated_rows=batches.records)

    def _blame(self, collator: str, stored: Set[str], collated: Set[str]) -> Iterator[Diagnosis]:
        name = self._name
        if "table_mismatch" in stored | collated:  # Then the model is at fault for ids past its table.
            collated = collated - {"table_mismatch", "id_too_large"}
        if collated - stored:
            evidence = f"{collator} made the {listed(sorted(collated - stored))}: the records of {name} show none."
            yield Diagnosis("collator", evidence, "Change the collator or its settings, not the dataset.")
        if collated & stored:
            evidence = f"{name} has the {listed(sorted(collated & stored))} before {collator} gets it."
            fix = "Mend it where the dataset is made, not in the collator. A TRL trainer makes it by its own settings."
            yield Diagnosis("dataset", evidence, fix)

    def _whole(self, scan: Scan, note: str) -> Audited:
        length = None if self._length is None else -(-self._length // self._batch_size)
        return Audited(
            [scan(self._name, _Sized(lambda: self._batches(iterated(self._dataset)), length), True)[1]], [note]
        )

    def _some(self, flagged: List[int], split: Split) -> Iterable[Any]:
        """Records from all over the dataset, and those that have a finding."""
        length = min(self._length or 0, split.most or self._length or 0)
        if not self._is_indexed:
            wanted, last = set(flagged), max([_COLLATED_RECORDS - 1, *flagged])
            numbered = enumerate(islice(iterated(self._dataset), min(last + 1, split.most or last + 1)))
            return (record for number, record in numbered if number < _COLLATED_RECORDS or number in wanted)
        starts = (length * place // _PLACES for place in range(_PLACES))
        runs = (range(start, min(length, start + _COLLATED_RECORDS // _PLACES)) for start in starts)
        return map(self._record, sorted({*chain.from_iterable(runs), *flagged}))

    def _batches(self, records: Iterable[Any]) -> Iterator[Any]:
        """Of copies, since some collators change what they are given."""
        copies = ({k: copy(v) for k, v in one.items()} if type(one) is dict else one for one in records)
        return (self._collator(batch) for batch in iter(lambda: list(islice(copies, self._batch_size)), []))

    def _adds_text_to(self, record: Any) -> bool:
        """As when it joins a prompt and its answer. The dataset's features are then not yet what they are named."""
        stored, collated = elements.leaves_of(record), elements.leaves_of(next(self._batches([record])))
        name = elements.main_feature(stored, ())
        if name is None or not isinstance(collated.get(name), np.ndarray):
            return False
        before, after = np.ravel(stored[name]).tolist(), collated[name].ravel().tolist()
        return len(after) > len(before) and len(Counter(after) - Counter(before)) > _MOST_ADDED_MARKERS


def _is_indexed(dataset: Any) -> bool:
    """PyTorch's iterable datasets inherit a `__getitem__` that only raises."""
    return isinstance(dataset, (list, tuple)) or not hasattr(dataset, "__iter__")


def _ignoring(result: DatasetResult, kinds: Set[str]) -> DatasetResult:
    options = result.plan.options
    return result._replace(plan=result.plan._replace(options=options._replace(ignore=(*options.ignore, *kinds))))
