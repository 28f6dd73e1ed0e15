"""What a feature is for, going by its name. docs/audit.md has the table."""

import re
from typing import Collection, Optional

TOKEN, LABEL, TYPE, POSITION, MASK = "token", "label", "type", "position", "mask"

DEFAULT_NAMES = {
    TOKEN: (
        *("inputs", "targets", "context"),
        *("input_ids", "decoder_input_ids", "decoder_ids", "masked_lm_ids", "tokens", "token_ids", "input_word_ids"),
        *("chosen_ids", "rejected_ids", "prompt_ids", "completion_ids", "response_ids"),
        *("source_id", "target_id", "target_label", "source_ids", "target_ids", "target_labels"),
        *("encoder_input_tokens", "decoder_input_tokens", "decoder_target_tokens"),
    ),
    LABEL: ("labels", "label", "label_ids"),
    TYPE: ("segment_ids", "token_type_ids", "input_type_ids"),
    POSITION: ("position_ids", "masked_lm_positions"),
    MASK: ("attention_mask", "input_mask"),
}
OF_IDS = (TOKEN, LABEL, TYPE, POSITION)
USUAL_NAMES = sum(DEFAULT_NAMES.values(), ())
COMMONEST_NAMES = ("inputs", "targets", "input_ids", "labels")
T2T_NAMES = ("inputs", "targets", "context")
MOST_CLASSES = 512  # Labels that reach higher are more likely words.
# Token features only where a dataset has no other, and a bound is given.
LAST_RESORT_TOKENS = ("text", "ids", "input", "target")
POSITIONS_IN_RECORD = "masked_lm_positions"
_ROLE_OF_NAME = {name: role for role, names in DEFAULT_NAMES.items() for name in names}
_ROLE_OF_ENDING = {
    "input_ids": TOKEN,
    "token_ids": TOKEN,
    "_labels": LABEL,
    "_token_type_ids": TYPE,
    "_attention_mask": MASK,
    "_segmentation": MASK,
    "_position": MASK,
}
_BESIDE_INPUT_IDS = (*DEFAULT_NAMES[MASK], *DEFAULT_NAMES[TYPE], *DEFAULT_NAMES[POSITION], "labels", "label_ids")
# Some writers tell the sides of a pair apart at the end of the name: `input_ids_chosen`.
_SIDE_LAST = re.compile(r"(input_ids|attention_mask|token_type_ids|labels)_(chosen|rejected|[abjk]|[0-9]+)")


def role_of(name: str) -> Optional[str]:
    side_last = _SIDE_LAST.fullmatch(name)
    name = side_last[1] if side_last else name
    return _ROLE_OF_NAME.get(name) or next((role for end, role in _ROLE_OF_ENDING.items() if name.endswith(end)), None)


def partner_of(name: str, names: Collection[str]) -> Optional[str]:
    """The ids among `names` that a mask, types, positions or labels would run beside."""
    side_last = _SIDE_LAST.fullmatch(name)
    if role_of(name) == TOKEN:
        candidates = [POSITIONS_IN_RECORD] if name == "masked_lm_ids" else []
    elif side_last:
        candidates = [f"input_ids_{side_last[2]}"]
    elif name.endswith(("_segmentation", "_position")):
        candidates = [name.rpartition("_")[0]]
    else:
        prefixes = [name[: -len(ending)] for ending in _BESIDE_INPUT_IDS if name.endswith(ending)]
        candidates = [prefix + ids for prefix in prefixes for ids in ("input_ids", "input_word_ids")]
    if name == "labels":
        candidates = ["decoder_input_ids", *candidates]
    return next((candidate for candidate in candidates if candidate in names), None)


def is_predicted(name: str) -> bool:
    """Whether a loss reads this feature, so that -100 in it may mean "ignore"."""
    return role_of(name) == LABEL or "target" in name or "label" in name or name == "masked_lm_ids"


def is_main_label(name: str) -> bool:
    """What a model is trained to give. It may be words or classes, so it needs an upper bound."""
    return name in ("labels", "targets")


def is_one_class(name: str) -> bool:
    return name == "label"


def is_answer(name: str) -> bool:
    """A test split may leave it empty."""
    return is_predicted(name) or name.startswith("decoder_")


def is_last_resort(name: str) -> bool:
    return name in LAST_RESORT_TOKENS


def is_fed_whole(name: str) -> bool:
    """Loaders cut other features to length, or they may not be what the model reads."""
    return name in ("input_ids", "decoder_input_ids")


def is_position_ids(name: str) -> bool:
    return name == "position_ids"


def points_into_record(name: str) -> bool:
    return name.endswith(POSITIONS_IN_RECORD)


def may_be_signal(name: str) -> bool:
    """tensor2tensor gives sound and images the same names as text."""
    return name in T2T_NAMES


def may_be_empty(name: str) -> bool:
    return name in ("context", "masked_lm_ids")
