"""Whose shards and vocabulary a guarded subclass reads."""

from typing import Any, Optional

from tensor2tensor.utils import registry

from t2t_guard.t2t.state import defines

# A class that defines one of these writes other records than its parent, or means other words by them.
_CHANGES_THE_DATA = (
    # Samples
    *("generate_data", "generate_samples", "generate_encoded_samples", "generator", "example_generator"),
    *("source_data_files", "train_text_filepaths", "dev_text_filepaths", "inputs_prefix", "targets_prefix"),
    *("dataset_splits", "is_generate_per_split", "has_inputs", "train_size", "dev_size"),
    # Packing and lengths
    *("packed_length", "packed_spacing", "sequence_length", "train_length", "dev_length"),
    # Vocabulary
    *("vocab_type", "vocab_filename", "approx_vocab_size", "use_vocab_from_other_problem", "num_symbols"),
    *("feature_encoders", "get_or_create_vocab", "generate_text_for_vocab", "vocab_data_files", "oov_token"),
    *("additional_reserved_tokens", "max_samples_for_vocab", "max_chars_for_vocab", "max_subtoken_length"),
)


def shared_with_parent(problem: Any, stock_name: str, mixin: type) -> str:
    """`stock_name`, with the problem's registered name replaced by that of the class that owns its data."""
    own, inherited = getattr(problem, "name", None), _data_owner(type(problem), mixin)
    # A parent that spells its name out, as those that share shards do, needs no help.
    if own and inherited and (stock_name == own or stock_name.startswith(f"{own}-")):
        return inherited + stock_name[len(own) :]
    return stock_name


def _data_owner(cls: type, mixin: type) -> Optional[str]:
    parent = next((base for base in cls.__mro__[1:] if _is_registered(base)), None)
    if parent is None:
        return None
    additions = [base for base in cls.__mro__ if base not in parent.__mro__]
    if any(defines(base, attribute) for base in additions for attribute in _CHANGES_THE_DATA):
        return None
    return (_data_owner(parent, mixin) if issubclass(parent, mixin) else None) or vars(parent)["name"]


def _is_registered(cls: type) -> bool:
    name = vars(cls).get("name")
    return isinstance(name, str) and registry.Registries.problems.get(name) is cls
