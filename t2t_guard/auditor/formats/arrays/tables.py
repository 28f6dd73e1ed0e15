"""Lines up a file's arrays as the features of tables, and tells data from weights."""

from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from t2t_guard.auditor.checks.columns import Column, Other
from t2t_guard.auditor.formats import masks
from t2t_guard.auditor.formats.arrays.files import ArrayFile
from t2t_guard.auditor.formats.arrays.pickled import Path
from t2t_guard.auditor.formats.arrays.values import are_whole, first_values, may_be_ids
from t2t_guard.auditor.formats.columnar.faults import MAX_RECORD_IDS, Unread
from t2t_guard.auditor.formats.feature_names import FEATURE
from t2t_guard.auditor.formats.file_names import split_off
from t2t_guard.auditor.formats.flat.array import Array, misaligned, product
from t2t_guard.formatting import plural
from t2t_guard.schema import hints, roles

STREAM_RECORD_IDS = 2**20
_MOST_IN_A_TUPLE = 4  # So few unnamed arrays are more likely ids, masks and labels than batches.
_GENERATOR_STATES = ((5056,), (816,), (16,))  # The shapes of PyTorch's, which are bytes.


class Feature:
    """Its rows are those of its pieces in turn. A piece of one dimension is one row, unless `is_scalar`."""

    def __init__(self, name: str, file: ArrayFile, pieces: Sequence[Array], is_scalar: bool = False) -> None:
        self.name, self.file, self.pieces, self.is_scalar = name, file, pieces, is_scalar
        self.role, self.first = roles.role_of(name), next((one for one in pieces if one.size > 1), pieces[0])
        self._ends = list(accumulate(one.shape[0] if self._has_rows(one) else 1 for one in pieces))
        self.rows, self.size = self._ends[-1], sum(one.size for one in pieces)
        self.is_one_list = len(pieces) == 1 and len(self.first.shape) == 1 and not is_scalar
        self.holds_numbers = all(one.holds_numbers for one in pieces)
        self.is_mask = masks.takes_floats(name)

    def _has_rows(self, piece: Array) -> bool:
        return len(piece.shape) > 1 - self.is_scalar

    def slices(self, start: int, stop: int) -> Iterator[Array]:
        """These rows, as arrays of two dimensions or more."""
        index = bisect_right(self._ends, start)
        while start < stop:
            piece, begin = self.pieces[index], self._ends[index - 1] if index else 0
            if not self._has_rows(piece):
                piece = piece._replace(shape=(1, *piece.shape), strides=piece.strides and (0, *piece.strides))
            if product(piece.shape[1:]) > MAX_RECORD_IDS:
                raise Unread.long_record()
            yield piece.sliced(start - begin, stop - begin)
            start, index = self._ends[index], index + 1

    def values(self, slices: Sequence[Array]) -> Any:
        if len(slices) == 1:
            return self.file.values(slices[0], self.name)
        return np.concatenate([self.file.values(one).copy() for one in slices if one.size] or [np.empty(0, np.int8)])

    def column(self, start: int, stop: int, is_shown: bool) -> Tuple[Column, Optional[Column]]:
        """The second holds the values as they are stored. Floats are read only if `is_shown`."""
        slices = list(self.slices(start, stop))
        is_floats = any(one.kind == "f" and one.size for one in slices)
        if is_floats and not (is_shown or self.is_mask):
            return Column.of_other(stop - start, Other.FLOATS), None
        rows = [one.shape[0] for one in slices]
        offsets = np.append(0, np.cumsum(np.repeat([product(one.shape[1:]) for one in slices], rows), dtype=np.int64))
        longest = np.repeat([one.shape[-1] for one in slices], rows) if len(slices[0].shape) > 2 else None
        stored = Column(self.values(slices), offsets, longest=longest)
        values = stored.values
        if values.dtype.kind == "f" and not self.is_mask:
            return Column.of_other(stop - start, Other.FLOATS), stored
        return stored._replace(values=masks.as_integers(values)), stored


class Table(NamedTuple):
    rows: int
    features: List[Feature]
    is_stream: bool = False


def features_by_split(file: ArrayFile, unnamed: str) -> Dict[str, List[Feature]]:
    """The items of a list are rows. Keys such as `train` and `val` part splits, and the other keys name features."""
    sizes: Dict[Path, int] = defaultdict(int)
    for path, _ in file.arrays:
        if path and isinstance(path[-1], int):
            sizes[path[:-1]] = max(sizes[path[:-1]], path[-1] + 1)
    pieces: Dict[Tuple[str, str], List[Array]] = defaultdict(list)
    names: Dict[Path, Tuple[str, str]] = {}
    for path, array in file.arrays:
        keys = tuple(key for key in path if isinstance(key, str))
        if keys not in names:
            names[keys] = split_off(".".join(keys))
        split, name = names[keys]
        is_in_tuple = bool(path) and isinstance(path[-1], int) and 1 < sizes[path[:-1]] <= _MOST_IN_A_TUPLE
        if is_in_tuple and roles.role_of(name) is None and (len(array.shape) > 1 or len(path) > len(keys) + 1):
            name += f"{'.' if name else ''}item{path[-1]}"
        pieces[split, name or unnamed].append(array)
    splits: Dict[str, List[Feature]] = defaultdict(list)
    for (split, name), arrays in pieces.items():
        if len(arrays) > 1 or arrays[0].shape:
            splits[split].append(Feature(name, file, arrays))
    return splits


def is_weights(feature: Feature) -> bool:
    return feature.first.kind in ("f", "V") and not feature.first.is_list


def is_unread(feature: Feature) -> bool:
    """Ids that are not stored as numbers. Words under the name `tokens` are no ids."""
    are_words = feature.first.kind in ("U", "S") and not hints.promises_ids(feature.name)
    return feature.role == roles.TOKEN and not feature.holds_numbers and not are_words


def holds_ids(features: Sequence[Feature], is_asked_for: Callable[[str], bool]) -> bool:
    """A dataset's arrays have one number of rows. Beside floats that have others, integers are a model's own."""
    float_rows = {one.first.shape[0] if one.is_one_list else one.rows for one in features if is_weights(one)}
    rows = {one.rows for one in features if not one.is_one_list}
    for feature in features:
        first = feature.first
        if (feature.name != FEATURE and is_asked_for(feature.name)) or (
            hints.promises_ids(feature.name) and not first.holds_integers
        ):
            return True
        if not first.shape or not first.holds_numbers or feature.role not in (roles.TOKEN, roles.LABEL, None):
            continue
        if (
            first.dtype == "|u1"
            and (first.shape in _GENERATOR_STATES or len(first.shape) > 2)
            and not hints.promises_ids(feature.name)
        ):
            continue  # Images, or the state of a random generator.
        is_in_model = bool(float_rows - {feature.rows})
        if feature.role == roles.TOKEN and first.holds_integers and not roles.is_everyday_word(feature.name):
            is_setting = is_in_model and feature.is_one_list and first.is_list
            if not is_setting:
                return True
        elif feature.role == roles.TOKEN and not first.holds_integers:
            if are_whole(first_values(feature.file, feature.pieces)):
                return True
        elif first.holds_integers and not is_in_model and not (feature.is_one_list and feature.size in rows):
            is_annotation = feature.role is None and hints.is_annotation(feature.name)
            if not is_annotation and may_be_ids(first_values(feature.file, feature.pieces)):
                return True
    return False


def tables_of(features: Sequence[Feature]) -> Iterator[Table]:
    """Those with as many rows are one table. Labels or a mask with another number are a fault."""
    by_rows: Dict[int, List[Feature]] = {}
    wanted = [one for one in features if one.holds_numbers and (one.role or one.first.holds_integers)]
    for feature in sorted(wanted, key=lambda one: (one.role != roles.TOKEN, one.is_one_list, -one.size)):
        lead = next(iter(by_rows.values()))[0] if by_rows else None
        is_flat = all(len(one.shape) == 1 for one in feature.pieces)
        if lead and feature.rows not in by_rows and is_flat and (feature.is_one_list or feature.size in by_rows):
            feature = Feature(
                feature.name, feature.file, feature.pieces, feature.role != roles.TOKEN or feature.size in by_rows
            )
        if lead and feature.rows not in by_rows and _runs_beside(feature, lead):
            raise misaligned(f"{feature.name} has {plural(feature.rows, 'row')}, but {lead.name} has {lead.rows:,}.")
        if feature.rows in by_rows or not feature.is_scalar:
            by_rows.setdefault(feature.rows, []).append(feature)
    for rows, members in by_rows.items():
        yield _in_records(members) if all(one.is_one_list for one in members) else Table(rows, members)


def _runs_beside(feature: Feature, lead: Feature) -> bool:
    if feature.role is None or lead.role != roles.TOKEN or (feature.role == roles.POSITION and feature.rows == 1):
        return False
    if feature.role == roles.TOKEN:
        return roles.is_predicted(feature.name) != roles.is_predicted(lead.name) and not feature.is_one_list
    return not lead.is_one_list


def _in_records(streams: Sequence[Feature]) -> Table:
    """A long stream is cut up, so that memory does not grow with it."""
    starts = range(0, max(1, *(one.size for one in streams)), STREAM_RECORD_IDS)
    cut = [Feature(s.name, s.file, [s.first.sliced(at, at + STREAM_RECORD_IDS) for at in starts]) for s in streams]
    return Table(len(starts), cut, is_stream=True)
