"""Rules as TensorFlow ops, on TensorFlow 1.15 and 2, eagerly and in graphs.

Good data pays for the extremes of each tensor. Locating and wording a bad id sits in a branch
that only bad data takes. TensorFlow still visits that branch's ops, but a `tf.function` around them would
make iterators stateful, and so break their checkpoints.
"""

import functools
from typing import Any, Dict, Iterator, List, Mapping, NamedTuple, Sequence, Tuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import control_flow_util

from t2t_guard.causes import CAST_VALUES
from t2t_guard.guards import nested
from t2t_guard.guards.advice import likely_cause
from t2t_guard.guards.arrays import not_integers
from t2t_guard.rules import INT64_MAX, PREFIX, IdRule, describe_range, is_bad

_IS_TF1 = tf.__version__.startswith("1.")
_FROM_A_LOOKUP = "A lookup table gives -1 for a word that it lacks: add the word, or map it to an unknown token."
_FROM_PADDING = "If -1 is padding, pad with 0."
NONE_IN_XLA = "asserts never fire in code that XLA compiles"
IF_STORED = "If the ids are stored in files, find the records with: t2t-audit --data_dir DIR"


class Watched(NamedTuple):
    """A dense, ragged or sparse tensor of integers, the rule for it, and its name in messages."""

    name: str
    ids: Any
    rule: IdRule
    is_class_label: bool = False
    if_negative: str = ""  # Advice where no cause is likely. The mixin gives none, since it points to the audit.
    if_too_large: str = ""


class BadId(NamedTuple):
    """Scalar tensors about one bad id."""

    value: Any
    vocab_size: Any
    text: Any


def is_traced_for_xla() -> bool:
    """Asserts never fire there."""
    return not tf.executing_eagerly() and control_flow_util.GraphOrParentsInXlaContext(tf.get_default_graph())


def assert_valid(watched: Sequence[Watched], advice: str = "") -> Any:
    """Returns a tensor whose evaluation fails on the first bad id. Hand it to `after`."""

    def fail() -> Any:
        bad = first_bad_id(watched)
        return fail_on(bad, tf.strings.join([PREFIX, bad.text, f" {advice}" if advice else ""]))

    with tf.name_scope("t2t_guard"):
        valid = all_valid(watched)
        return tf.cond(valid, lambda: valid, fail)


def checked(element: Any, watched: Sequence[Watched], advice: str = "") -> Any:
    """The element of a dataset, with its watched tensors tied to one check."""
    if not watched:
        return element
    gate = assert_valid(watched, advice)
    if tf.executing_eagerly():
        return element
    gated = {id(one.ids): after(gate, one.ids) for one in watched}
    return nested.replace_leaves(element, lambda leaf: gated.get(id(leaf), leaf), is_tensor)


def is_tensor(node: Any) -> bool:
    return not isinstance(node, (Mapping, tuple))  # To tf.data, a list is one tensor.


def after(gate: Any, ids: Any) -> Any:
    """`ids`, available only once `gate` has been evaluated. Use the result, or graphs prune the check."""
    if tf.executing_eagerly():
        return ids
    with tf.control_dependencies([gate]):
        values = tf.identity(_values(ids))
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(values)
    if isinstance(ids, tf.SparseTensor):
        if hasattr(ids, "with_values"):  # Keeps the static shape, which TensorFlow 2 stores apart.
            return ids.with_values(values)
        return tf.SparseTensor(ids.indices, values, ids.dense_shape)
    return values


def all_valid(watched: Sequence[Watched]) -> Any:
    """A scalar: whether every id obeys its rule. An empty tensor's extremes pass."""
    verdicts = []
    for vocab_size, ids in _joined(watched):
        if _IS_TF1:
            verdicts.append(tf.greater_equal(tf.reduce_min(ids), _int64(0)))
        else:  # Read as unsigned, a negative id is past every bound. TensorFlow 1 cannot compare that type.
            ids = tf.bitcast(ids, tf.uint64)
        verdicts.append(tf.less(tf.reduce_max(ids), tf.constant(vocab_size, ids.dtype)))
    return functools.reduce(tf.logical_and, verdicts)


def _joined(watched: Sequence[Watched]) -> Iterator[Tuple[int, Any]]:
    """Each bound with its ids. On one example an op costs more than its work, so lists with one bound are joined."""
    lists: Dict[int, List[Any]] = {}
    for one in watched:
        ids = _comparable(one)
        if ids.shape.ndims == 1:
            lists.setdefault(one.rule.vocab_size, []).append(ids)
        else:
            yield one.rule.vocab_size, ids
    for vocab_size, same in lists.items():
        yield vocab_size, tf.concat(same, 0) if len(same) > 1 else same[0]


def first_bad_id(watched: Sequence[Watched]) -> BadId:
    """Only to be evaluated where `all_valid` is false."""
    columns = zip(*(_first_bad_id_if_any(one) for one in watched))
    return BadId(*(tf.concat(list(column), 0)[0] for column in columns))


def fail_on(bad: BadId, message: Any) -> Any:
    """Returns a tensor whose evaluation raises InvalidArgumentError with `message`."""
    if tf.executing_eagerly():
        message = message.numpy().decode()  # A tensor would be printed as b'...'.
    # Only these spellings take `data`. The default data is three elements, seldom the bad one.
    checks = [
        tf.debugging.assert_non_negative(bad.value, data=[message]),
        tf.debugging.assert_less(bad.value, bad.vocab_size, data=[message]),
    ]
    with tf.control_dependencies([check for check in checks if check is not None]):
        return tf.identity(tf.constant(False))


def require_integers(name: str, ids: Any) -> None:
    dtype = _values(ids).dtype
    if not dtype.is_integer:
        raise not_integers(name, dtype.name)


def _values(ids: Any) -> Any:
    if isinstance(ids, tf.RaggedTensor):
        return ids.flat_values
    return ids.values if isinstance(ids, tf.SparseTensor) else tf.convert_to_tensor(ids)


def _int64(value: int) -> Any:
    return tf.constant(value, tf.int64)


def _comparable(one: Watched) -> Any:
    """The ids in 64 bits, with allowed values turned to 0. Narrowing the bound instead would wrap it."""
    require_integers(one.name, one.ids)
    values = _values(one.ids)
    ids = tf.cast(values, tf.int64)
    for allowed in one.rule.allow:
        if allowed >= 0 or not values.dtype.is_unsigned:  # 2^64-1 must not pass as an allowed -1.
            ids *= tf.cast(tf.not_equal(ids, _int64(allowed)), tf.int64)
    return ids


def _first_bad_id_if_any(one: Watched) -> Tuple[Any, Any, Any]:
    """The fields of a BadId, as vectors of one element or none."""
    rule = one.rule
    ids = tf.reshape(_comparable(one), [-1])
    index = tf.where(tf.logical_or(ids < 0, ids >= _int64(rule.vocab_size)))[:1, 0]
    value = tf.gather(ids, index)
    position = tf.strings.reduce_join(tf.as_string(_position(one.ids, index)), axis=1, separator=",")
    brackets = tf.strings.regex_replace(position, "(.+)", r"[\1]")  # A scalar has none.
    digits = _unsigned_digits(value) if _values(one.ids).dtype == tf.uint64 else tf.as_string(value)
    valid_range = describe_range(rule.vocab_size, rule.allow, rule.source)
    text = tf.strings.join([one.name, brackets, " = ", digits, f" {valid_range}.", _advice(one, ids, index, digits)])
    return value, tf.ones_like(value) * _int64(rule.vocab_size), text


def _advice(one: Watched, ids: Any, index: Any, digits: Any) -> Any:
    """A graph cannot call the diagnosis, so it holds every sentence, and takes the last whose condition is met."""
    size, values = one.rule.vocab_size, _values(one.ids)
    choices = [(tf.ones_like(index, tf.bool), one.if_too_large)]
    if one.if_negative:
        is_minus_one = tf.equal(digits, "-1")
        choices.append((tf.strings.regex_full_match(digits, "-.*"), one.if_negative))
        choices.append((is_minus_one, f"{_FROM_A_LOOKUP} {_FROM_PADDING}"))
        choices.append(
            (is_minus_one & _is_row_padded(one, ids, index), f"{_FROM_PADDING} {_FROM_A_LOOKUP} {IF_STORED}")
        )
    if one.is_class_label:  # The bound is a sign of labels from 1 only if no label is 0 or larger still.
        has_no_zero = tf.reduce_all(tf.not_equal(tf.cast(values, tf.int64), 0))
        from_one = tf.equal(digits, str(size)) & has_no_zero & tf.equal(tf.reduce_max(ids), size)
        choices.append((from_one, likely_cause([size], size, is_class_label=True) or one.if_too_large))
    casts = {str(value): likely_cause([value], size) for value in CAST_VALUES if is_bad(value, one.rule)}
    casts = {value: cause for value, cause in casts.items() if cause}
    conditions = tf.concat([tf.stack([met for met, _ in choices], 1), tf.equal(digits[:, None], list(casts))], 1)
    sentences = [f" {text}" if text else "" for text in (*(text for _, text in choices), *casts.values())]
    return tf.gather(sentences, tf.reduce_max(tf.cast(conditions, tf.int32) * tf.range(len(sentences)), axis=1))


def _is_row_padded(one: Watched, ids: Any, index: Any) -> Any:
    """Whether the row of the id at `index` ends in -1."""
    if isinstance(one.ids, (tf.RaggedTensor, tf.SparseTensor)):
        return False
    width = tf.concat([[_int64(1)], tf.shape(one.ids, out_type=tf.int64)], 0)[-1]
    return tf.equal(tf.gather(ids, index // width * width + width - 1), -1) & (width > 1)


def _position(ids: Any, index: Any) -> Any:
    """One row of coordinates for each index into the flattened values."""
    if isinstance(ids, tf.SparseTensor):
        return tf.gather(ids.indices, index)
    shape = tf.shape(_values(ids), out_type=tf.int64)
    position = index[:, None] // tf.cumprod(shape, exclusive=True, reverse=True) % shape
    if isinstance(ids, tf.RaggedTensor):
        for splits in reversed(ids.nested_row_splits):
            starts, flat = tf.cast(splits, tf.int64), position[:, :1]
            row = tf.reduce_sum(tf.cast(starts[None, 1:] <= flat, tf.int64), axis=1, keepdims=True)
            position = tf.concat([row, flat - tf.gather(starts, row), position[:, 1:]], axis=1)
    return position


def _unsigned_digits(value: Any) -> Any:
    """The decimal form of a uint64 held in an int64. TensorFlow 1.15 cannot print the former."""
    tens = tf.bitwise.bitwise_and(tf.bitwise.right_shift(value, _int64(1)), _int64(INT64_MAX)) // 5
    wrapped = tf.strings.join([tf.as_string(tens), tf.as_string(value - tens * 10)])
    return tf.where(value < 0, wrapped, tf.as_string(value))
