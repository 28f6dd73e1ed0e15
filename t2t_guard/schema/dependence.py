"""Which features move with a sequence of ids, point into it, or do not depend on it. A repair goes by this.

A name may show that a feature depends on the ids. Only its role or its values can show that it does not.
"""

import math
import re
from collections import Counter
from enum import Enum, auto
from itertools import dropwhile
from typing import Any, List, Mapping, Optional, Sequence, Set, Sized, Tuple

from t2t_guard import tasks
from t2t_guard.rules import IGNORE_INDEX, PAD_ID
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Source
from t2t_guard.schema.resolve import Schema
from t2t_guard.schema.seen import Seen

Record = Mapping[str, Sequence[Any]]
_Pairs = List[Tuple[Sequence[Any], Sequence[Any]]]  # The ids and another feature, in each record that has both.

_PLACE_WORDS = {
    *("position", "positions", "pos", "index", "indices", "idx", "span", "spans", "offset", "offsets", "head", "heads"),
    *("start", "starts", "end", "ends", "len", "lens", "length", "lengths", "seqlen", "seqlens", "splits", "shape"),
    *("size", "count", "num", "n"),
}
_ROW_NUMBER = re.compile(r"((row|example|sample|record|doc|document)_)?(idx|index)|__index_level_0__")
_ROW_ID = re.compile(r"((row|example|sample|record|doc|document)_)?id")
_LOSS_WEIGHTS = re.compile(r"(loss|labels?|completion|assistant|targets?)_masks?$|(^|_)weights?$")


class Tie(Enum):
    NONE = auto()
    BESIDE = auto()  # One value for each id.
    POINTS = auto()  # It holds positions among the ids.
    UNKNOWN = auto()


def weighs_loss(name: str) -> bool:
    return roles.role_of(name) == roles.LOSS_MASK or _LOSS_WEIGHTS.search(name) is not None


def hides_padding(name: str) -> bool:
    """Whether it is a mask in which 0 means padding."""
    return roles.role_of(name) == roles.MASK and not roles.is_position_ids(name)


def holds_positions(name: str) -> bool:
    return roles.role_of(name) == roles.POSITION or roles.is_position_ids(name)


def doubt_of_pad(feature: Feature) -> Optional[str]:
    """Why its pad id might be learned as a word. tensor2tensor's features are padded with 0 by convention."""
    pad = feature.special.pad
    if pad is None:
        return "its tokenizer has no pad token"
    if "pad" in feature.assumed and roles.parse(feature.name).plain not in roles.T2T_NAMES:
        return "nothing states its pad id"
    return (
        f"its pad id, {pad}, is also its EOS" if pad == feature.special.eos and "eos" not in feature.assumed else None
    )


def is_covered(schema: Schema, name: str) -> bool:
    """Whether a mask or labels can hide its padding."""
    beside = [one for one in (*schema.ids.values(), *schema.others.values()) if one.partner == name]
    return any(one.must_match_partner and (one.role in roles.MASKS or IGNORE_INDEX in one.allow) for one in beside)


class Dependence:
    """`seen` is of the whole dataset."""

    def __init__(self, schema: Schema, seen: Mapping[str, Seen], sample: Sequence[Record]) -> None:
        self._schema, self._seen, self._sample = schema, seen, sample
        present = {name for record in sample for name in record}
        self._tokens = [name for name, one in schema.ids.items() if one.role == roles.TOKEN and name in present]

    def tie(self, other: str, name: str) -> Tie:
        """How `other` depends on the ids in `name`."""
        tie = self._tie_by_role_and_length(other, name)
        if tie is Tie.NONE and (self.seems_to_hold_places(other) or self._is_often_in_the_way(other, name)):
            return Tie.UNKNOWN
        return tie

    def _tie_by_role_and_length(self, other: str, name: str) -> Tie:
        feature, pairs = self._schema.get(other), self._pairs(name, other)
        role, partner = (feature.role, feature.partner) if feature else (None, None)
        if role == roles.TOKEN:
            return Tie.BESIDE if self._are_parallel(name, other) else Tie.NONE
        if self._schema.ids[name].partner == other:
            return Tie.BESIDE
        if feature and partner:
            if partner != name and self._tie_by_role_and_length(partner, name) is not Tie.BESIDE:
                return Tie.NONE
            if feature.must_match_partner:
                return Tie.BESIDE
            if feature.is_held_to_partner:
                return Tie.POINTS
        if feature and role == roles.LABEL and not _mostly_equal(pairs) and not _has_tied_length(pairs):
            return Tie.NONE
        if role == roles.LABEL and self._schema.task == tasks.SEQ2SEQ and roles.is_main_label(other):
            return Tie.NONE
        if feature and role == roles.LABEL and not feature.holds_classes and _is_another_text(pairs):
            return Tie.NONE
        if role == roles.LENGTHS:
            return Tie.UNKNOWN
        if not pairs:  # A sample lacks lists with nulls, and `word_ids` has some in every record.
            seen = self._seen[other]
            has_values = role or seen.ids or seen.float_records or seen.bytes_records
            return Tie.BESIDE if role == roles.ALIGNMENT else Tie.UNKNOWN if has_values else Tie.NONE
        owners = self._owners(other)
        if owners and not _has_tied_length(pairs) and name not in owners:
            return Tie.NONE
        if _mostly_equal(pairs):
            rivals = [token for token in owners if token != name and not self._are_parallel(name, token)]
            is_per_token = not rivals and (role or weighs_loss(other) or _follows_the_ids(pairs))
            return Tie.BESIDE if is_per_token else Tie.UNKNOWN if name in owners else Tie.NONE
        joined = [(range(self._ids_in(one)), one[other]) for one in self._sample if one.get(name) and one.get(other)]
        return Tie.UNKNOWN if role or _has_tied_length(pairs) or _has_tied_length(joined) else Tie.NONE

    def seems_to_hold_places(self, name: str) -> bool:
        """Its name speaks of positions or lengths, or its values cannot be looked into."""
        values = (value for record in self._sample for value in record.get(name, ()))
        if not self._schema.get(name) and any(map(_is_opaque, values)):
            return True
        is_named_so = _PLACE_WORDS & roles.words_of(name) or roles.may_be_a_number(name)
        return bool(is_named_so and not _ROW_NUMBER.fullmatch(name) and self._whole_numbers(name))

    def may_hold_places(self, name: str) -> bool:
        """Whether its values could be positions or lengths. A repair then looks at them in each record."""
        starts_with_leak = any(0 in _leaks(ids) for token in self._tokens for ids in self.sequences(token))
        return self._could_be_places(name) and (starts_with_leak or not self._is_constant(name))

    def counts_from_start(self, name: str) -> bool:
        """Whether it could be the same positions in each record, as after a prompt of one length."""
        return self._could_be_places(name) and self._is_constant(name)

    def _could_be_places(self, name: str) -> bool:
        numbers, seen = self._whole_numbers(name), self._seen[name]
        distinct = {*numbers, *([seen.low, seen.high] if numbers and seen.ids else ())}
        if not numbers or _are_row_numbers(name, numbers, seen) or (max(distinct) <= 1 and not seen.float_records):
            return False
        last_place = sum(self._seen[token].max_length for token in self._tokens)
        return 2 * sum(number > last_place for number in distinct) <= len(distinct)

    def _is_constant(self, name: str) -> bool:
        """While the lengths vary, so it does not follow a record's end. Only the range of integers is known."""
        numbers, seen = set(self._whole_numbers(name)), self._seen[name]
        is_one_row = len(numbers) == 1 or len({repr(record.get(name)) for record in self._sample}) == 1
        vary = any(self._seen[token].min_length < self._seen[token].max_length for token in self._tokens)
        return is_one_row and vary and not seen.float_records and {seen.low, seen.high} <= numbers

    def may_run_beside(self, other: str, name: str) -> bool:
        """Whether a list that seems independent could still have a value for each id, outside the sample."""
        if self._schema.get(other) or self._owners(other):
            return False
        if self._seen[other].ids:
            return self._seen[other].max_length >= max(2, self._seen[name].min_length)
        return any(len(record.get(other, ())) > 1 for record in self._sample)

    def _whole_numbers(self, name: str) -> List[float]:
        """Those of the sample. Empty if some have fractions, or if its role says what they are."""
        feature = self._schema.get(name)
        is_label_by_name = feature and feature.role == roles.LABEL and not feature.size_is_from(Source.STORE)
        may_be_anything = is_label_by_name and not (roles.parse(name).plain or roles.is_word_label(name))  # span_labels
        if feature and not may_be_anything:
            return []
        values = (value for record in self._sample for value in record.get(name, ()))
        # pandas stores integers as floats if some are missing, with NaN for those.
        numbers = [value if abs(value) < math.inf else 0 for value in values if type(value) in (int, float)]
        return [] if any(number % 1 for number in numbers) else numbers

    def _is_often_in_the_way(self, other: str, name: str) -> bool:
        """Read as a position, it lies past the start of the padding in over a tenth of the leaks."""
        if not self.may_hold_places(other):
            return False
        leaky = [(min(_leaks(one[name])), one) for one in self._sample if _leaks(one.get(name, ()))]
        in_the_way = [
            any(start < value <= self._ids_in(one) for value in one.get(other, ()) if type(value) in (int, float))
            for start, one in leaky
        ]
        return 10 * sum(in_the_way) > len(leaky)

    def _owners(self, other: str) -> List[str]:
        """The token features whose length it mostly has."""
        owners = [token for token in self._tokens if _mostly_equal(self._pairs(token, other))]
        return [token for token in owners if _share_a_prefix(token, other)] or owners

    def zero_is_a_word(self, name: str) -> bool:
        """It stands between two words, or begins every sequence as a BOS does."""
        eos, rows = self._schema.ids[name].special.eos, self.sequences(name)
        starts = [ids[:2] for ids in rows if ids[0] >= 0]
        if len(starts) > 2 and all(a == PAD_ID != b for a, b in starts) and not roles.is_target_side(name):
            return True
        texts = ("".join("0" if id_ == PAD_ID else "w" if 0 < id_ != eos else "." for id_ in ids) for ids in rows)
        return any(re.search("w0+w", text) for text in texts)

    def mostly_ends_with(self, name: str, id_: int) -> bool:
        """Once, before its padding leaks, as with an EOS."""
        leaky = ([one for one in ids if one >= 0] for ids in self.sequences(name) if ids[-1] < 0)
        ends = [ids[-1] == id_ != ids[-2] for ids in leaky if len(ids) > 1]
        return len(ends) > 2 and 4 * sum(ends) >= 3 * len(ends)

    def sequences(self, name: str) -> List[Sequence[int]]:
        """Those of the sample with several ids."""
        rows = (record.get(name, ()) for record in self._sample)
        return [ids for ids in rows if len(ids) > 1 and set(map(type, ids)) == {int}]

    def _ids_in(self, record: Record) -> int:
        return sum(len(record.get(name, ())) for name in self._tokens)

    def _pairs(self, name: str, other: str) -> _Pairs:
        return [(one[name], one[other]) for one in self._sample if len(one.get(name, ())) > 1 and one.get(other)]

    def _are_parallel(self, name: str, other: str) -> bool:
        """Two texts that are only padded to one length, as a translation's may be, are not."""
        pairs = self._pairs(name, other)
        if not _mostly_equal(pairs):
            return False
        if all("decoder" in roles.words_of(one) for one in (name, other)) or len({len(ids) for ids, _ in pairs}) > 1:
            return True
        leaks = [(_leaks(ids), _leaks(values)) for ids, values in pairs]
        return all(mine == theirs for mine, theirs in leaks) and any(mine for mine, _ in leaks)


def _mostly_equal(pairs: _Pairs) -> bool:
    return bool(pairs) and 4 * sum(len(ids) == len(values) for ids, values in pairs) >= 3 * len(pairs)


def _is_another_text(pairs: _Pairs) -> bool:
    """Labels that are only padded to the ids' length: they start at once, are other words, and end elsewhere."""

    def is_unrelated(ids: Sequence[Any], labels: Sequence[Any]) -> bool:
        taught = [label for label in labels if label >= 0]
        same = sum(label in ids[at : at + 2] for at, label in enumerate(taught))
        padding = len(ids) - len(list(dropwhile(lambda id_: id_ == ids[-1], reversed(ids))))
        return (
            list(labels[: len(taught)]) == taught
            and 2 * same < len(taught)
            and abs(len(ids) - padding - len(taught)) > 1
        )

    return bool(pairs) and 2 * sum(is_unrelated(ids, labels) for ids, labels in pairs) > len(pairs)


def _follows_the_ids(pairs: _Pairs) -> bool:
    """An embedding may have the size that the ids are padded to. But it is not blank under their padding."""
    if len({len(ids) for ids, _ in pairs}) > 1:
        return True
    under = {repr(value) for ids, values in pairs for id_, value in zip(ids, values) if id_ in (-1, IGNORE_INDEX)}
    return 0 < len(under) <= 2


def _has_tied_length(pairs: Sequence[Tuple[Sized, Sized]]) -> bool:
    """Such as two values for each id, or one fewer than the ids."""
    lengths = [(len(ids), len(values)) for ids, values in pairs]
    if all(other <= 1 for _, other in lengths):
        return False
    gaps = Counter(other - own for own, other in lengths if abs(other - own) <= 2)
    multiples = sum(other >= own and not other % own for own, other in lengths)
    return 4 * max([multiples, *gaps.values()]) >= 3 * len(lengths)


def _share_a_prefix(token: str, other: str) -> bool:
    """As `targets` and `targets_weights` do, or `chosen_ids` and `chosen_logps`."""
    parts = roles.parse(token)
    return other.startswith(parts.path + parts.prefix or token)


def _are_row_numbers(name: str, numbers: Sequence[float], seen: Seen) -> bool:
    """They count up, or each number from 0 or 1 on occurs once. Under the name `id`, each split may count anew."""
    if not seen.is_scalar:
        return False
    distinct, span = len(set(numbers)), seen.high - seen.low + 1
    if distinct < len(numbers):
        count_up = distinct >= 8 and all(a < b or (b == seen.low and a - b >= 7) for a, b in zip(numbers, numbers[1:]))
        return count_up and bool(_ROW_ID.fullmatch(name)) and seen.low in (0, 1) and span == distinct
    is_complete = seen.low in (0, 1) and span == seen.records
    return is_complete or (len(numbers) >= 8 and list(numbers) == sorted(numbers))


def _is_opaque(value: Any) -> bool:
    """Bytes that are no text may be a tensor."""
    if isinstance(value, bytes):
        return re.search("[\0-\x08\ufffd]", value[:4096].decode("utf-8", "replace")[:1024]) is not None
    return isinstance(value, (list, tuple, dict))


def _leaks(ids: Sequence[Any]) -> Set[int]:
    return {position for position, value in enumerate(ids) if value in (-1, IGNORE_INDEX)}
