"""A Problem's rules: as its model sees the features, and as its records store them."""

import os
import re
from typing import Any, Dict, NamedTuple, Optional, Tuple

import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import problem as problem_lib
from tensor2tensor.layers import common_hparams
from tensor2tensor.utils import contrib, hparams_lib

from t2t_guard.rules import PREFIX, IdRule, as_rules
from t2t_guard.t2t.state import fresh_copy, name_of, state_of

# The values of ModalityType whose integers index a table or a softmax. One-hot and sigmoid labels are flags.
_ID_MODALITIES = (
    *("symbol", "symbol_one_hot", "symbol_weights_all", "ctc_symbol", "identity_symbol"),
    *("class_label", "multi_label"),
    *(f"softmax_{pooling}_class_label" for pooling in ("average_pooling", "max_pooling", "last_timestep")),
)
VOCAB_PATH = "_token_guard_vocab_path"  # Set on an encoder that was read from a file.


class StoredRules(NamedTuple):
    """All by the names that the records use."""

    rules: Dict[str, IdRule]
    exempt: Tuple[str, ...]
    vocab_files: Dict[str, str]


def rules_from_hparams(problem: Any) -> Dict[str, IdRule]:
    """The sizes are those before `vocab_divisor` pads the table, since no token has a padded row."""
    hparams = problem_hparams(problem)
    rules = {}
    for feature, modality in hparams.modality.items():
        if modality not in _ID_MODALITIES:
            continue
        size = hparams.vocab_size.get(feature)
        if size is None and problem.was_reversed:  # Reversing forgets each size that has no counterpart.
            size = problem_hparams(fresh_copy(problem, forward=True)).vocab_size.get(_reversed_name(feature))
        if size is not None:
            rules[feature] = IdRule(size, source=_source(problem, vocab_path(hparams, feature)))
    return rules


def rules_in_force(problem: Any) -> Dict[str, IdRule]:
    """`id_rules()`, checked, with a source for each rule that an override made."""
    if state_of(problem).is_subtask:
        problem = fresh_copy(problem)
    rules = problem.id_rules()
    if isinstance(rules, dict) and not rules:
        return {}
    own = f"problem {name_of(problem)}, id_rules()"
    return {
        str(feature): IdRule(rule.vocab_size, rule.allow, rule.source or own)
        for feature, rule in as_rules(rules).items()
    }


def stored_rules(problem: Any) -> StoredRules:
    problem = fresh_copy(problem, forward=True)
    hparams = state_of(problem).problem_hparams = problem_hparams(problem)
    rules, default_rules = rules_in_force(problem), rules_from_hparams(problem)
    stored = StoredRules({}, (), {})
    fields, handlers = problem.example_reading_spec()
    exempt = [key for key, field in fields.items() if field.dtype.is_floating and key not in rules]
    for feature, key in _stored_integer_features(fields, handlers).items():
        if feature in rules:
            stored.rules[key] = rules[feature]
            path = vocab_path(hparams, feature)
            if path:
                stored.vocab_files[key] = path
        elif feature in default_rules or hparams.modality.get(feature, "symbol") not in _ID_MODALITIES:
            exempt.append(key)
    return stored._replace(exempt=tuple(sorted(set(exempt) - set(stored.rules))))


def has_own_preprocessing(problem: Any) -> bool:
    """Stock preprocessing merely truncates and joins."""
    return type(problem).preprocess_example is not problem_lib.Problem.preprocess_example


def problem_hparams(problem: Any) -> Any:
    state = state_of(problem)
    if state.problem_hparams is not None:
        return state.problem_hparams
    twin = fresh_copy(problem)
    try:
        return twin.get_hparams(model_hparams(problem))
    except TypeError as error:
        if state.data_dir:
            raise
        raise ValueError(
            f"{PREFIX}problem {name_of(problem)} does not know its data_dir yet, so it cannot read its "
            "vocabulary. Call dataset(), get_hparams() or get_feature_encoders(data_dir) first."
        ) from error


def model_hparams(problem: Any) -> Any:
    """A copy of the model's hparams if the problem has been given them, or else of those that all models extend."""
    state = state_of(problem)
    hparams = common_hparams.basic_params1()
    if state.model_hparams is not None:
        defaults, hparams = hparams, hparams_lib.copy_hparams(state.model_hparams)
        for name, value in defaults.values().items():
            if not hasattr(hparams, name):
                hparams.add_hparam(name, value)
    hparams.data_dir = state.data_dir or getattr(hparams, "data_dir", None)
    return hparams


def _stored_integer_features(fields: Dict[str, Any], handlers: Any) -> Dict[str, str]:
    """Maps a decoded feature to the list that it is read from, such as `targets` to `image/class/label`."""
    keys = {name: name for name in fields}
    if handlers is not None:
        plain = contrib.slim().tfexample_decoder.Tensor
        keys = {name: handler.keys[0] for name, handler in handlers.items() if type(handler) is plain}
    return {name: key for name, key in keys.items() if getattr(fields.get(key), "dtype", None) == tf.int64}


def _reversed_name(feature: str) -> str:
    return re.sub("input|target", lambda found: "target" if found[0] == "input" else "input", feature)


def vocab_path(hparams: Any, feature: str) -> Optional[str]:
    return getattr(hparams.vocabulary.get(feature), VOCAB_PATH, None)


def _source(problem: Any, path: Optional[str]) -> str:
    source = f"problem {name_of(problem)}" + (f", {os.path.basename(path)}" if path else "")
    return source if source.isprintable() else ascii(source)
