"""What a feature is for, going by its name. docs/audit.md has the table.

A name is a usual one, perhaps with more around it: `enc.` `chosen_` `input_ids` `2`. Only whole words match.
"""

import re
from functools import lru_cache
from typing import Collection, FrozenSet, List, NamedTuple, Optional

TOKEN, LABEL, TYPE, POSITION = OF_IDS = "token", "label", "type", "position"
MASK, LOSS_MASK = MASKS = "mask", "loss_mask"
LENGTHS = "lengths"  # Of the sequences that are packed in a record.
ALIGNMENT = "alignment"  # Ties tokens to words or characters, with -1 for none.

POSITIONS_IN_RECORD = "masked_lm_positions"
_ANSWER_POSITIONS = ("start_positions", "end_positions")
_OF_PACKING = ("segmentation", "position")  # tensor2tensor's, as in `inputs_position`.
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
    POSITION: ("position_ids", POSITIONS_IN_RECORD, *_ANSWER_POSITIONS),
    MASK: ("attention_mask", "input_mask"),
    LOSS_MASK: ("loss_mask", "completion_mask", "assistant_masks", "decoder_loss_weights"),
    LENGTHS: ("seq_lengths",),
    ALIGNMENT: ("word_ids", "sequence_ids", "offset_mapping", "answer_start"),
}
USUAL_NAMES = sum(DEFAULT_NAMES.values(), ())
COMMONEST_NAMES = ("inputs", "targets", "input_ids", "labels")
T2T_NAMES = ("inputs", "targets", "context")
# Token features only where a dataset has no other, and a bound is given.
LAST_RESORT_TOKENS = ("text", "ids", "input", "target")
MOST_CLASSES = 512  # Labels that reach higher are more likely words.

_ROLE_OF_USUAL = {name: role for role, names in DEFAULT_NAMES.items() for name in names}
_ROLE_OF_USUAL.update(dict.fromkeys(_OF_PACKING, MASK))
_EVERYDAY_WORDS = (*T2T_NAMES, "tokens")  # After a prefix they may mean anything, as in `num_tokens`.
_NOT_TEXT = {"image", "pixel", "visual", "vision", "video", "audio", "speech"}
_OF_WORDS = {"lm", "mlm", "shift", "chosen", "rejected", "decoder", "target", "prompt", "completion"}
_NAME = re.compile(
    rf"(?P<path>(.*[./])?)(?P<prefix>([^./]*?[_-])??)(?P<usual>{'|'.join(_ROLE_OF_USUAL)})"
    r"(?P<suffix>(_?[0-9]+|_(chosen|rejected|[abjk]))?)(?P<end>(/ragged_flat_values)?)",
    re.I | re.S | re.A,
)


class Name(NamedTuple):
    path: str = ""
    prefix: str = ""
    usual: str = ""  # Empty if it holds none.
    suffix: str = ""
    end: str = ""  # TensorFlow Datasets stores a ragged tensor's values below its name.

    @property
    def plain(self) -> str:
        """The usual name, if no prefix or number tells it from a sibling."""
        return "" if self.prefix or self.suffix else self.usual

    @property
    def qualifiers(self) -> FrozenSet[str]:
        return words_of(f"{self.prefix} {self.suffix}")

    def sibling(self, usual: str) -> str:
        return "".join(self._replace(usual=usual))


@lru_cache(maxsize=8192)
def parse(name: str) -> Name:
    found = _NAME.fullmatch(name) if len(name) <= 1024 else None
    return Name(**{**found.groupdict(), "usual": found["usual"].lower()}) if found else Name()


def words_of(name: str) -> FrozenSet[str]:
    return frozenset(re.findall(r"[a-z]+", name.lower()))


def role_of(name: str) -> Optional[str]:
    parts = parse(name)
    if parts.usual in _OF_PACKING and not parts.prefix:
        return None
    if is_everyday_word(name) and parts.qualifiers & _NOT_TEXT:  # Codes with a table of their own.
        return None
    return LABEL if parts.usual == "targets" and parts.prefix else _ROLE_OF_USUAL.get(parts.usual)


def partners_of(name: str, names: Collection[str]) -> List[str]:
    """Those of `names` that it may run beside or point into, likeliest first."""
    parts, role = parse(name), role_of(name)
    if parts.usual in _OF_PACKING:
        return [one for one in [parts.path + parts.prefix[:-1] + parts.end] if one in names]
    usual = ["input_ids", "input_word_ids", "ids" if parts.prefix else "token_ids"]
    if role in (TOKEN, None):
        usual = [POSITIONS_IN_RECORD] if parts.usual == "masked_lm_ids" else []
    elif parts.usual == "labels":
        usual.insert(0, "decoder_input_ids")
    elif parts.usual == "decoder_loss_weights":
        usual = ["decoder_target_tokens"]
    elif parts.usual == "completion_mask":
        usual += ["completion_ids", "completion_input_ids"]
    elif role in (LOSS_MASK, LENGTHS):
        usual += ["tokens", "labels", "targets", "response_ids"]
    return [one for one in map(parts.sibling, usual) if one in names]


def partner_of(name: str, names: Collection[str]) -> Optional[str]:
    return next(iter(partners_of(name, names)), None)


def is_target_side(name: str) -> bool:
    """Whether an encoder-decoder model gives it to its decoder."""
    return bool(words_of(name) & {"decoder", "target", "targets", "label", "labels"})


def is_predicted(name: str) -> bool:
    """Whether a loss reads this feature, so that -100 in it may mean "ignore"."""
    return bool(words_of(name) & {"target", "targets", "label", "labels"}) or parse(name).usual == "masked_lm_ids"


def is_answer(name: str) -> bool:
    """A test split may leave it empty."""
    return is_predicted(name) or is_target_side(name)


def is_main_label(name: str) -> bool:
    """What a model is trained to give. It may be words or classes, so it needs an upper bound."""
    return parse(name).plain in ("labels", "targets")


def is_word_label(name: str) -> bool:
    return parse(name).usual == "labels" and bool(parse(name).qualifiers & _OF_WORDS)


def is_next_sentence_label(name: str) -> bool:
    return role_of(name) == LABEL and parse(name).qualifiers == {"next", "sentence"}


def is_one_class(name: str) -> bool:
    return parse(name).usual == "label"


def may_be_metadata(name: str) -> bool:
    """Such as `cluster_label` or `entities.label`. It is a label only beside ids with the same prefix or path."""
    return is_one_class(name) and bool(parse(name).prefix or parse(name).path) and not is_next_sentence_label(name)


def is_everyday_word(name: str) -> bool:
    """Such a name holds ids only if it holds lists of integers."""
    return parse(name).usual in _EVERYDAY_WORDS and bool(parse(name).prefix)


def may_be_a_number(name: str) -> bool:
    """As one number it counts tokens, or names a record's source."""
    return is_everyday_word(name) or parse(name).usual in ("tokens", "source_id", "target_id", "target_label")


def may_be_signal(name: str) -> bool:
    """tensor2tensor gives sound and images the same names as text."""
    return parse(name).usual in T2T_NAMES


def may_be_empty(name: str) -> bool:
    return parse(name).usual in ("context", "masked_lm_ids")


def is_last_resort(name: str) -> bool:
    return name in LAST_RESORT_TOKENS


def is_of_packing(name: str) -> bool:
    return parse(name).usual in _OF_PACKING


def is_position_ids(name: str) -> bool:
    return parse(name).usual == "position_ids" or (parse(name).usual == "position" and role_of(name) == MASK)


def is_answer_position(name: str) -> bool:
    return parse(name).usual in _ANSWER_POSITIONS


def points_into_record(name: str) -> bool:
    return parse(name).usual == POSITIONS_IN_RECORD or is_answer_position(name)


def marks_real_records(name: str) -> bool:
    """BERT fills its last batch with empty records, in which this is 0."""
    return name == "is_real_example"


QUALIFIERS = ("", "lm_", "decoder_", "label_", "next_sentence_", "other_")


def representative(name: str) -> str:
    """A usual name after one of QUALIFIERS, to which a model or a tokenizer gives the same bound as to this one."""
    parts = parse(name)

    def traits(one: str) -> object:
        tests = (role_of, is_predicted, is_target_side, is_word_label, is_next_sentence_label)
        return [bool(parse(one).plain), parse(one).usual, *(test(one) for test in tests)]

    stand_ins = (f"{path}{qualifier}{parts.usual}" for path in ("", "decoder/") for qualifier in QUALIFIERS)
    return next((one for one in stand_ins if traits(one) == traits(name)), parts.usual)
