"""Hooks on the paths that build graphs: `dataset`, `input_fn` and `serving_input_fn`."""

import contextlib
import threading
from typing import Any, Callable, Dict, List

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2
from tensor2tensor.data_generators import generator_utils
from tensor2tensor.utils import data_reader

from t2t_guard.guards.advice import holds_classes
from t2t_guard.guards.tensorflow import asserts, drop
from t2t_guard.rules import PREFIX, IdRule
from t2t_guard.t2t import bounds, messages, vocabulary_check
from t2t_guard.t2t.patching import intercepted
from t2t_guard.t2t.state import defines, name_of, state_of, subtasks

Features = Dict[str, Any]
_SPLIT_OF_MODE = {"train": "train", "eval": "dev", "infer": "dev", "test": "test"}  # As in Problem.filepattern.
_unconverted = tf.autograph.experimental.do_not_convert()


def around_dataset(problem: Any, dataset: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Checks the output, after `_rev`, `_copy` and preprocessing."""
    state = state_of(problem)
    state.learn(kwargs.get("hparams"), kwargs.get("data_dir", args[1] if len(args) > 1 else None))
    advice = _advice(problem, kwargs.get("dataset_split") or kwargs.get("mode") or next(iter(args), None))

    def check_before_packing(pack: Callable[..., Any], examples: Any, *args: Any, **kwargs: Any) -> Any:
        rules = _applicable_rules(problem, examples, is_final=False)
        return pack(_guard_examples(problem, examples, rules, advice), *args, **kwargs)  # It casts to int32.

    packing = intercepted(generator_utils, "pack_dataset", check_before_packing)
    with contextlib.nullcontext() if subtasks(problem) else packing:
        examples = dataset(*args, **kwargs)
    rules = _applicable_rules(problem, examples, is_final=kwargs.get("preprocess", True))
    vocabulary_check.check_against_manifest(problem)
    if threading.get_ident() in state.batch_rules:
        state.batch_rules[threading.get_ident()] = rules
        return examples
    return _guard_examples(problem, examples, rules, advice)


def around_input_fn(problem: Any, input_fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    arguments = {**dict(zip(("mode", "hparams", "data_dir"), args)), **kwargs}
    state_of(problem).learn(arguments.get("hparams"), arguments.get("data_dir"))
    advice = _advice(problem, (kwargs.get("dataset_kwargs") or {}).get("dataset_split") or arguments.get("mode"))
    result = _guarded_input(problem, lambda: input_fn(*args, **kwargs), advice)
    if arguments.get("mode") == "train":
        vocabulary_check.record_for_training(problem, arguments.get("hparams"))
    return result


def _guarded_input(problem: Any, input_fn: Callable[[], Any], advice: str) -> Any:
    """Trades the check of each example for a check of each batch, where that is known to miss nothing.

    The batch's check lives inside a stock map function. So it adds no op to the outer graph, whose
    count of ops seeds every shuffle and initializer in TensorFlow 1.
    """
    state, thread = state_of(problem), threading.get_ident()
    if sum(defines(cls, "input_fn") for cls in type(problem).__mro__) > 1:
        return _guard_custom_input(problem, input_fn(), advice)
    if problem.on_bad_id == "drop":
        return input_fn()

    def batch(stock_batch: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Moves the int32 cast, which turns 2^32+5 into 5, from each example to after each batch's check."""
        rules, cast = state.batch_rules[thread], data_reader.cast_ints_to_int32

        def check_and_cast(standardize: Callable[..., Any], features: Features, *args: Any, **kwargs: Any) -> Any:
            return standardize(cast(check_features(features, rules, advice)), *args, **kwargs)

        no_early_cast = intercepted(data_reader, "cast_ints_to_int32", lambda _, features: features)
        with no_early_cast, intercepted(data_reader, "standardize_shapes", check_and_cast):
            return stock_batch(*args, **kwargs)

    state.batch_rules[thread] = {}
    try:
        with intercepted(data_reader, "input_fn", batch):
            return input_fn()
    finally:
        del state.batch_rules[thread]


def around_serving_input_fn(
    problem: Any, serving_input_fn: Callable[..., Any], hparams: Any, *args: Any, **kwargs: Any
) -> Any:
    """Puts the check into the exported graph. A request cannot be dropped, so it always raises."""
    state = state_of(problem)
    state.learn(hparams, None)
    state.problem_hparams = bounds.problem_hparams(problem)
    rules = bounds.rules_in_force(problem)
    if not rules:
        messages.report_nothing_to_guard(problem, "no feature holds ids")
    if problem.has_inputs:
        rules.pop("targets", None)  # Clients send a dummy, which never reaches the model.
    advice = "Encode the request with the vocabulary that the model was trained on."
    checked = []

    def check_before_cast(cast: Callable[..., Any], features: Features) -> Features:
        checked.append(True)
        return cast(check_features(features, rules, advice))

    with intercepted(data_reader, "cast_ints_to_int32", check_before_cast):
        receiver = serving_input_fn(hparams, *args, **kwargs)
    if checked:
        return receiver
    return receiver._replace(features=check_features(receiver.features, rules, advice))


def check_features(features: Features, rules: Dict[str, IdRule], advice: str) -> Features:
    """Ties those of `features` that have a rule to one check."""
    return asserts.checked(features, _watch(features, rules), advice)


def _watch(features: Features, rules: Dict[str, IdRule]) -> List[asserts.Watched]:
    return [
        asserts.Watched(name, features[name], rule, holds_classes(name, rule.vocab_size))
        for name, rule in sorted(rules.items())
        if name in features and features[name].dtype.is_integer
    ]


def _advice(problem: Any, mode: Any) -> str:
    split = _SPLIT_OF_MODE.get(mode)
    where = messages.READING_SPLIT.format(split) if split else ""
    return where + messages.FIND_THE_RECORDS + messages.audit_command(problem)


def _guard_examples(problem: Any, examples: Any, rules: Dict[str, IdRule], advice: str) -> Any:
    if not rules:
        return examples
    if problem.on_bad_id == "drop":
        return drop.drop_bad_elements(examples, lambda example: _watch(example, rules), problem.max_drop_share, advice)
    return examples.map(_unconverted(lambda example: check_features(example, rules, advice)))


def _applicable_rules(problem: Any, examples: Any, is_final: bool) -> Dict[str, IdRule]:
    """Hparams may name features that a mode lacks, which the model ignores too. An override may not."""
    rules, dtypes = bounds.rules_in_force(problem), tf.data.get_output_types(examples)
    applicable = {name: rule for name, rule in rules.items() if name in dtypes and dtypes[name].is_integer}
    absent = sorted(set(rules) - set(applicable))
    misnamed = is_final and absent and sorted(set(absent) - set(bounds.rules_from_hparams(problem)))
    if misnamed:
        integers = sorted(name for name, dtype in dtypes.items() if dtype.is_integer)
        raise ValueError(
            f"{PREFIX}id_rules() of problem {name_of(problem)} names {misnamed}, "
            f"but the integer features of its examples are {integers}."
        )
    if not applicable and (is_final or not rules):
        why = f"its examples have no integer feature among {absent}" if absent else "no feature holds ids"
        messages.report_nothing_to_guard(problem, why)
    elif not applicable:
        messages.warn_once(f"problem {name_of(problem)} gets {absent} only in preprocessing, so none is checked.")
    else:
        messages.log_bounds(applicable)
    return applicable


def _guard_custom_input(problem: Any, result: Any, advice: str) -> Any:
    """For an `input_fn` that the problem overrides: features or (features, labels), or a dataset of them."""
    rules = bounds.rules_in_force(problem)

    def check(features: Any, *labels: Any) -> Any:
        if not isinstance(features, dict) or not _watch(features, rules):
            messages.report_nothing_to_guard(problem, f"its input_fn yields none of {sorted(rules)}")
        else:
            features = check_features(features, rules, advice)
        return (features, *labels) if labels else features

    if isinstance(result, tf2.data.Dataset):
        return result.map(_unconverted(check))
    return check(*result) if isinstance(result, tuple) else check(result)
