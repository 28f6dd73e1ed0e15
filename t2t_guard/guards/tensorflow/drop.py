"""The drop policy: leave out a dataset's bad elements, count them aloud, and raise past a share."""

import sys
from typing import Any, Callable, Sequence, Tuple

import tensorflow.compat.v1 as tf
from tensorflow.python.data.util import structure

from t2t_guard.guards.tensorflow import asserts
from t2t_guard.guards.tensorflow.policy import ALWAYS_LOGGED, SMALLEST_SAMPLE
from t2t_guard.rules import PREFIX


def drop_bad_elements(
    dataset: Any, watch: Callable[[Any], Sequence[asserts.Watched]], max_share: float, advice: str = ""
) -> Any:
    """Counts start again with each pass over `dataset`. `watch` picks the tensors of one element."""
    unconverted = tf.autograph.experimental.do_not_convert()
    spec = tf.data.experimental.get_structure(dataset)

    # Each element travels boxed, beside its bad id. An empty box marks the end, where the total is judged.
    # The boxes are raw ops because TensorFlow 1.15 cannot concatenate datasets of Optionals.
    def judge(*parts: Any) -> Tuple[Any, ...]:
        element = parts if type(spec) is tuple else parts[0]
        watched = watch(element)
        valid = asserts.all_valid(watched)
        bad = tf.cond(valid, _no_bad_id, lambda: tuple(asserts.first_bad_id(watched)))
        box = tf.raw_ops.OptionalFromValue(components=structure.to_tensor_list(spec, element))
        return box, valid, tuple(_scalar(field) for field in bad)

    def end_marker(_: Any) -> Tuple[Any, ...]:
        return tf.raw_ops.OptionalNone(), tf.constant(True), _no_bad_id()

    def count(state: Tuple[Any, ...], judged: Tuple[Any, ...]) -> Tuple[Any, ...]:
        (seen, dropped, last_bad), (box, valid, bad) = state, judged
        present = tf.raw_ops.OptionalHasValue(optional=box)
        seen += tf.cast(present, tf.int64)
        dropped += tf.cast(~valid, tf.int64)
        last_bad = tuple(_scalar(tf.where(valid, old, new)) for old, new in zip(last_bad, bad))
        reported = tf.cond(
            ~valid | (~present & (dropped > 0)),
            lambda: _report(seen, dropped, ~present, asserts.BadId(*last_bad), max_share, advice),
            lambda: tf.constant(True),
        )
        return (seen, dropped, last_bad), (box, asserts.after(reported, valid & present))

    def unbox(box: Any, _: Any) -> Any:
        types, shapes = structure.get_flat_tensor_types(spec), structure.get_flat_tensor_shapes(spec)
        tensors = tf.raw_ops.OptionalGetValue(optional=box, output_types=types, output_shapes=shapes)
        return structure.from_tensor_list(spec, tensors)

    zero = tf.constant(0, tf.int64)
    end = tf.data.Dataset.range(1).map(unconverted(end_marker))
    judged = dataset.map(unconverted(judge)).concatenate(end)
    counted = _scan(judged, (zero, zero, _no_bad_id()), unconverted(count))
    return counted.filter(unconverted(lambda _, keep: keep)).map(unconverted(unbox))


def _scan(dataset: Any, state: Any, step: Callable[..., Any]) -> Any:
    if hasattr(dataset, "scan"):
        return dataset.scan(state, step)
    return dataset.apply(tf.data.experimental.scan(state, step))


def _scalar(tensor: Any) -> Any:
    tensor.set_shape([])
    return tensor


def _no_bad_id() -> Tuple[Any, ...]:
    return tf.constant(0, tf.int64), tf.constant(1, tf.int64), tf.constant("")


def _report(seen: Any, dropped: Any, at_end: Any, last: asserts.BadId, share: float, advice: str) -> Any:
    """Logs the count or, past the share, raises."""
    tally = tf.strings.join([PREFIX, "dropped ", tf.as_string(dropped), " of ", tf.as_string(seen), " examples"])

    def log() -> Any:
        when = tf.where(at_end, " in this pass", " so far")
        line = tf.strings.join([tally, when, ". The last: ", last.text])
        return asserts.after(tf.print(line, output_stream=sys.stderr), tf.constant(True))

    def fail() -> Any:
        reason = f", more than max_drop_share={share:g} allows. The last: "
        return asserts.fail_on(last, tf.strings.join([tally, reason, last.text, f" {advice}" if advice else ""]))

    sample = tf.where(at_end, seen, tf.maximum(seen, SMALLEST_SAMPLE))
    too_many = dropped / sample > tf.constant(float(share), tf.float64)
    doubled = tf.equal(tf.bitwise.bitwise_and(dropped, dropped - 1), 0)
    due = at_end | (dropped <= ALWAYS_LOGGED) | doubled
    return tf.cond(too_many, fail, lambda: tf.cond(due, log, lambda: tf.constant(True)))
