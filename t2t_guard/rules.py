"""What a bad id is, and how it is worded. The auditor and every guard share this."""

import copy
import operator
import os
import warnings
from dataclasses import dataclass
from typing import Any, Dict, FrozenSet, Iterable, Mapping, Optional, Tuple, Union

PREFIX = "t2t_guard: "
PAD_ID = 0
EOS_ID = 1
IGNORE_INDEX = -100
INT64_MAX = 2**63 - 1
NO_BOUND = 2**31  # With no bound known, an id must still survive the cast to int32.


@dataclass(frozen=True, init=False, repr=False)
class IdRule:
    """The ids that a feature may hold: `0 <= id < vocab_size`, or one of `allow`.

        IdRule(31488)
        IdRule(31488, allow=(-100,), source="tokenizer.json")

    Args:
        vocab_size: The number of rows in the table.
        allow: Deliberate values outside that range, such as a label that the loss ignores.
        source: Where the size came from, for messages.

    Raises:
        TypeError: A size or an allowed value is not an integer.
        ValueError: The size is not positive, or a value does not fit in 64 bits.
    """

    vocab_size: int
    allow: Tuple[int, ...]
    source: Optional[str]

    def __init__(self, vocab_size: int, allow: Iterable[int] = (), source: Optional[str] = None) -> None:
        size = _int64(vocab_size, "vocab_size")
        if size <= 0:
            raise ValueError(f"{PREFIX}vocab_size must be positive, not {vocab_size}.")
        if not isinstance(allow, Iterable):
            raise TypeError(f"{PREFIX}allow takes several values: write allow=({allow!r},).")
        allowed = tuple(sorted({_int64(value, "an allowed value") for value in allow}))
        vars(self).update(vocab_size=size, allow=allowed, source=source)

    def __repr__(self) -> str:
        allow = f", allow={self.allow}" if self.allow else ""
        source = f", source={self.source!r}" if self.source else ""
        return f"IdRule({self.vocab_size}{allow}{source})"


@dataclass(frozen=True, repr=False)
class UnsureRule(IdRule):
    """From `load_rules`, where the audit would say "unchecked": ids from `sure_size` on may pass and yet be bad."""

    sure_size: int
    reason: str  # Follows the feature's name.

    def warn(self, key: "RuleKey") -> None:
        advice = "Give it a rule of your own to settle this."
        warnings.warn(f"{PREFIX}{label(key)} {self.reason}. {advice}", stacklevel=1)  # Python shows each text once.


Shape = Tuple[Optional[int], ...]  # A ragged dimension counts as its longest row, and an unknown one as None.
RuleKey = Union[str, int]  # A key in any dict of an element, or a position in a tuple.
Rules = Union[Mapping[RuleKey, Union[int, IdRule]], Mapping[str, Union[int, IdRule]]]


class LoadedRules(Dict[str, IdRule]):
    """What `load_rules` returns: a rule for each feature that a batch may have. Guards skip those that it lacks.

    A rule that is assigned afterwards is the user's own, so its feature must be there. So is every rule of a
    plain dict, such as `{**rules}` or `{"input_ids": rules["input_ids"]}`. `copy()` and `|` keep the difference.
    """

    def __init__(self, *args: Any, **kwargs: IdRule) -> None:
        super().__init__(*args, **kwargs)
        self._loaded = dict(self)

    def for_batch(self, shapes: Mapping[str, Shape]) -> Dict[str, IdRule]:
        """The loaded rule of each feature that has one. Features go by paths like `a/b`."""
        keys = {path: path if path in self else path.rpartition("/")[2] for path in shapes}
        return {path: self[key] for path, key in keys.items() if key in self.optional_keys()}

    def optional_keys(self) -> FrozenSet[str]:
        """The keys whose feature a batch may lack."""
        return frozenset(key for key, rule in self.items() if self._loaded.get(key) is rule)

    def copy(self) -> "LoadedRules":
        return copy.copy(self)

    def __or__(self, other: Any) -> Any:
        merged = self.copy()
        merged.update(other)
        return merged


def _int64(value: int, what: str) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{PREFIX}{what} must be an integer, not {value!r}.") from None
    if not -INT64_MAX - 1 <= number <= INT64_MAX:
        raise ValueError(f"{PREFIX}{what} must fit in 64 bits, and {number} does not.")
    return number


def as_rules(rules: Rules) -> Dict[RuleKey, IdRule]:
    """Turns bare sizes into rules. No rules at all is an error, since such a guard checks nothing."""
    if not isinstance(rules, Mapping):
        raise TypeError(f'{PREFIX}rules must be a dict such as {{"inputs": 31488}}, not {rules!r}.')
    if not rules:
        raise ValueError(f"{PREFIX}no rules were given, so there is nothing to guard.")
    result: Dict[Any, IdRule] = rules.copy() if isinstance(rules, LoadedRules) else {}
    result.update((key, rule if isinstance(rule, IdRule) else IdRule(rule)) for key, rule in rules.items())
    return result


def is_bad(value: int, rule: IdRule) -> bool:
    return not 0 <= value < rule.vocab_size and value not in rule.allow


def guards_enabled() -> bool:
    """False under T2T_GUARD=off."""
    return os.environ.get("T2T_GUARD", "").strip().lower() != "off"


def describe_range(vocab_size: Optional[int], allow: Iterable[int] = (), source: Optional[str] = None) -> str:
    """`is not in [0, 31488) and is not the allowed -100 (source)`: all that follows the bad value."""
    text = f"is not in [0, {'2^31' if vocab_size is None else vocab_size})"
    allowed = " or ".join(map(str, allow))
    if allowed:
        text += f" and is not the allowed {allowed}"
    return f"{text} ({source})" if source else text


def describe_value(name: str, position: Iterable[int], value: int) -> str:
    """`inputs[3,4] = -1`. A scalar has no brackets."""
    index = ",".join(map(str, position))
    return f"{name}[{index}] = {value}" if index else f"{name} = {value}"


def describe_bad_id(name: RuleKey, position: Iterable[int], value: int, rule: IdRule) -> str:
    """`inputs[3,4] = -1 is not in [0, 31488) (source).`"""
    return f"{describe_value(label(name), position, value)} {describe_range(rule.vocab_size, rule.allow, rule.source)}."


def label(key: RuleKey) -> str:
    return key if isinstance(key, str) else f"element[{key}]"
