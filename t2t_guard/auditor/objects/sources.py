"""Tells what an object is by what it can do, and reads it as rows."""

import copy
import importlib.util
import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

import numpy as np

from t2t_guard.auditor.objects import elements, tf_data
from t2t_guard.auditor.objects.progress import OnRecords
from t2t_guard.auditor.objects.rows import Asked, Rows, RowsBuilder, lent_rows
from t2t_guard.errors import AuditError
from t2t_guard.formatting import listed, plural, printable
from t2t_guard.schema import roles

DEFAULT_LIMIT = 100_000  # Records, of a source with no length.
ALL = 2**62
_USUAL_SPLITS = {"train", "val", "valid", "validation", "dev", "eval", "test"}
_ROWS_BYTES, _SLICE_ROWS, _WINDOW_IDS = 4 * 2**20, 256, 1024


def splits_of(source: Any) -> Dict[str, Any]:
    """A dict holds splits, or else the columns of one."""
    names = [str(name) for name in source] if isinstance(source, Mapping) else []
    may_be_splits = names and not any(map(roles.role_of, names))
    if may_be_splits and (set(names) <= _USUAL_SPLITS or all(map(_is_split, source.values()))):
        return dict(zip(names, source.values()))
    return {"data": source}


def _is_split(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and elements.fields_of(value[0]) is not None
    is_column = isinstance(value, (str, bytes)) or (_is_array(value) and not hasattr(value, "columns"))
    return not is_column and (hasattr(value, "__iter__") or hasattr(value, "__getitem__"))


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _is_one_sequence(leaves: elements.Leaves, main: str) -> bool:
    ids = leaves[main]
    return elements.rank(ids) == 1 and roles.role_of(main) == roles.TOKEN and elements.holds_integers(ids)


def _columns(node: Any, name: str = "") -> Iterator[Tuple[str, Any]]:
    if isinstance(node, Mapping) or (isinstance(node, tuple) and not name):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _columns(child, f"{name}.{key}" if name else str(key))
    else:
        yield name, node


def _sliced(node: Any, rows: slice, is_top: bool = True) -> Any:
    if isinstance(node, Mapping):
        return {key: _sliced(child, rows, False) for key, child in node.items()}
    if isinstance(node, tuple) and is_top:
        return tuple(_sliced(child, rows, False) for child in node)
    return node if length_of(node) is None else getattr(node, "iloc", node)[rows]


def length_of(source: Any) -> Optional[int]:
    """Grain gives the largest integer for an endless one."""
    if _is_array(source):  # Zarr's has no `len`.
        return int(source.shape[0]) if len(source.shape) else None
    with suppress(TypeError, NotImplementedError, OverflowError):
        return len(source) if len(source) < ALL else None
    return None


def is_loader(source: Any) -> bool:
    return hasattr(source, "collate_fn") and hasattr(source, "batch_sampler")


def iterated(source: Any) -> Iterable[Any]:
    """Its elements, as a training loop would get them."""
    if tf_data.is_tf_dataset(source):
        return tf_data.elements_of(source)
    if is_loader(source):
        # Accelerate's own loader would move batches to the GPU, and wait for the other ranks.
        source = copy.copy(getattr(source, "base_dataloader", source))
        vars(source).update(pin_memory=False, persistent_workers=False, _iterator=None)
    if hasattr(source, "__iter__"):
        return source  # type: ignore[no-any-return]
    if hasattr(source, "__getitem__") and length_of(source) is not None:
        return (source[index] for index in range(len(source)))
    raise AuditError(printable(f"cannot audit a {type(source).__name__}: it is no path, dataset, iterable or trainer"))


def classes_in(features: Any, path: str = "") -> Dict[str, int]:
    """How many classes each ClassLabel has, among a Hugging Face dataset's features."""
    if isinstance(features, Mapping):
        inner = (classes_in(one, f"{path}.{name}" if path else name) for name, one in features.items())
        return {name: count for classes in inner for name, count in classes.items()}
    if hasattr(features, "feature"):
        return classes_in(features.feature, path)
    return {path: features.num_classes} if path and getattr(features, "num_classes", None) else {}


class Split:
    """One source of records. What `rows` learns on the way is left in the attributes."""

    def __init__(self, name: str, source: Any, batched: Optional[bool], asked: Asked) -> None:
        self.name, self.source, self.batched = name, source, batched
        self.is_collated = self.is_tuple = self.is_stream = self.is_cut = False
        self.may_lend = False  # Whether its reader is done with each Rows before it asks for the next.
        self.can_repeat = isinstance(source, (list, tuple, Mapping)) or _is_array(source)
        self.notes: List[str] = []
        self.known_records = self._read = 0
        self.classes = {} if self._has_transform else classes_in(getattr(source, "features", None))
        self._asked, self._named, self.most, self._length = asked, asked.named, asked.most, length_of(source)

    @property
    def _has_transform(self) -> bool:
        form = getattr(self.source, "format", None)
        return isinstance(form, dict) and bool(form.get("type") == "custom" or form.get("format_kwargs"))

    def rows(self, on_records: OnRecords) -> Iterator[Rows]:
        source, batches = self.source, self._arrow_batches()
        if batches is not None:
            return self._of_table(batches, on_records)
        is_frame = hasattr(source, "columns") and hasattr(source, "to_dict")
        are_arrays = isinstance(source, tuple) and all(map(_is_array, source)) and len(source[0].shape) > 1
        if is_frame or are_arrays or isinstance(source, Mapping) or _is_array(source):
            self.can_repeat = True
            return self._of_elements(self._slices(), on_records, are_slices=True)
        return self._of_elements(iterated(source), on_records)

    def _arrow_batches(self) -> Optional[Iterable[Any]]:
        source = self.source
        table = getattr(source.data, "table", None) if hasattr(source, "_indices") else None
        is_table = hasattr(type(source), "to_batches") or (
            hasattr(type(source), "__arrow_c_stream__") and hasattr(type(source), "schema")
        )
        is_plain_dataset = (
            table is not None and not self._has_transform and "datasets." in source.__getitem__.__module__
        )
        if not is_plain_dataset and not (is_table and importlib.util.find_spec("pyarrow")):
            return None
        from t2t_guard.auditor.objects import arrow

        if table is None:
            return arrow.record_batches(source)
        if source.format["columns"] is not None and not source.format["output_all_columns"]:
            table = table.select(source.format["columns"])
        return table.to_batches() if source._indices is None else arrow.picked(table, source._indices.column(0))  # type: ignore[no-any-return]

    def _of_table(self, batches: Iterable[Any], on_records: OnRecords) -> Iterator[Rows]:
        from t2t_guard.auditor.objects import arrow

        self.can_repeat, done = self._length is not None, 0
        self.known_records = min(self._length or 0, self.most or ALL)
        for rows in arrow.rows_of(batches, self._asked, are_views=isinstance(batches, list)):
            done += rows.size
            on_records(done, self._length and done / self._length)
            yield rows
        self.is_cut = done == self.most != self._length

    def _slices(self) -> Iterator[Any]:
        """Of a source that is one large batch. Its arrays may lie on disk, so only a slice of each is converted."""
        source = self.source
        leaves = self._leaves(_sliced(source, slice(2)))
        main = elements.main_feature(leaves, self._named)
        if main is None or self.batched:
            self._length = 1
            return iter([source] if leaves else [])
        columns = dict(_columns(source))
        sizes = {name: length_of(column) or 0 for name, column in columns.items()}
        size, step = max(sizes.values()), _SLICE_ROWS
        if min(sizes.values()) < size:
            found = listed([f"{name} has {plural(count, 'row')}" for name, count in sizes.items()])
            raise AuditError(printable(f"the columns differ in length: {found}. If it is one batch, pass batched=True"))
        if _is_one_sequence(leaves, main) and not hasattr(source, "columns"):
            self.is_stream = len(columns) == 1 and all(map(_is_array, columns.values()))
            step = _SLICE_ROWS * _WINDOW_IDS if self.is_stream else max(1, size)
        slices = (_sliced(source, slice(start, start + step)) for start in range(0, size, step))
        self._length = -(-size // step)
        if not self.is_stream:
            return slices
        self.notes.append(f"{self.name} is one stream of ids, read as records of {_WINDOW_IDS:,}.")
        streams = (elements.leaves_of(one)[main] for one in slices)
        return ({main: np.split(ids, range(_WINDOW_IDS, len(ids), _WINDOW_IDS))} for ids in streams)

    def _leaves(self, element: Any, is_transposed: bool = False) -> elements.Leaves:
        self.is_tuple = self.is_tuple or elements.is_tuple(element, is_transposed)
        return elements.leaves_of(element, is_transposed)

    def _of_elements(self, source: Iterable[Any], on_records: OnRecords, are_slices: bool = False) -> Iterator[Rows]:
        collate = self.source.collate_fn if is_loader(self.source) else None
        is_transposed = getattr(collate, "__name__", "") == "default_collate"
        builder, self._read, batched = RowsBuilder(self._asked), 0, None
        main: Any = None
        for count, element in enumerate(self._with_place(source)):
            # Some loaders state the length of an epoch, and then go on for ever.
            most = self.most or (ALL if count < (self._length or 0) else DEFAULT_LIMIT)
            left = most - self._read
            if left <= 0:
                self.is_cut = True
                break
            leaves = self._leaves(element, is_transposed)
            if main not in leaves:
                main = elements.main_feature(leaves, self._named)
            if batched is None and main is not None:
                batched = self._settle(leaves, main, are_slices)
                each = len(leaves[main]) if batched and elements.rank(leaves[main]) else 1
                self.known_records = min((self._length or 0) * each, self.most or ALL)
            is_batch, before = batched and main is not None and elements.rank(leaves[main]), builder.size
            self.is_cut = bool(is_batch) and len(leaves[main]) > left
            lent = lent_rows(leaves, main) if is_batch and self.may_lend and not (before or self.is_cut) else None
            if is_batch and not lent:
                builder.add_batch(leaves, main, left)
            elif not lent:
                builder.add_record(leaves)
            self._read += lent.size if lent else builder.size - before
            on_records(self._read, self._length and (count + 1) / self._length)
            if lent:
                yield lent
            elif builder.bytes >= _ROWS_BYTES:
                yield builder.rows()
                builder = RowsBuilder(self._asked)
        if builder.size:
            yield builder.rows()

    def _settle(self, leaves: elements.Leaves, main: str, are_slices: bool) -> bool:
        """Whether elements like this first one are batches."""
        ids = leaves[main]
        is_from_loader = is_loader(self.source) and self.source.batch_sampler is not None
        if self.batched is not None and not are_slices:
            batched = self.batched
        elif are_slices or is_from_loader:
            batched = not _is_one_sequence(leaves, main) or hasattr(self.source, "columns")
        else:
            batched = elements.looks_batched(leaves, main)
        # A tokenizer gives one record the shape of a batch, and a collator has yet to see it.
        is_final = self.batched or is_from_loader or (batched and not are_slices and len(ids) > 1)
        self.is_collated = bool(is_final) and isinstance(ids, np.ndarray)
        if self.is_tuple:
            self.notes.append(f"{self.name} holds tuples, read as {', '.join(leaves)}. Yield dicts to name them.")
        if self.batched is None and not are_slices and elements.rank(ids) > 1 - batched:
            what = "a batch, with its records numbered as they came" if batched else "one record"
            self.notes.append(f"Each element of {self.name} was taken for {what}. If not, pass batched={not batched}")
        return batched

    def _with_place(self, source: Iterable[Any]) -> Iterator[Any]:
        """An error in the user's own code stays theirs."""
        try:
            yield from source
        except Exception as error:
            note = printable(f"t2t_guard had read {plural(self._read, 'record')} of {self.name} when this was raised.")
            if sys.version_info >= (3, 11):
                error.add_note(note)
            else:
                logging.getLogger("t2t_guard").error(note)
            raise
