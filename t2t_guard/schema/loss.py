"""What a feature's name says about its part in the loss."""

from typing import List, Optional, Tuple

from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.schema.resolve import Schema
from t2t_guard.vocab import SpecialIds

# Lingvo's `target_id` is the decoder's input, and has no EOS.
_TARGETS = ("targets", "target", "target_label", "target_labels", "decoder_target_tokens", "labels")
_DOCUMENTS = ("input_ids", "tokens", "token_ids", "text", "ids")  # Not prompts, or an encoder's inputs.
_PADDED_WITH_ZERO = (*roles.T2T_NAMES, "encoder_input_tokens", "decoder_target_tokens")
_REPLIES = ("chosen", "rejected", "completion", "response")
_OF_ANSWERS = {"label", "target", "score", "class", "classe", "answer", "reward", "start"}


def stated_special(feature: Feature) -> Optional[SpecialIds]:
    """Without the ids that were only assumed. None if nothing states any."""
    if len(feature.assumed) == 2:
        return None
    return feature.special._replace(**dict.fromkeys(feature.assumed))  # type: ignore[arg-type]


def may_be_text(feature: Feature) -> bool:
    is_words = feature.role in (roles.TOKEN, roles.LABEL) and not feature.holds_classes
    return is_words and "masked" not in roles.words_of(feature.name)


def is_decoder_input(name: str) -> bool:
    """A copy of the targets, moved one place to the right."""
    return "decoder" in roles.words_of(name) and not roles.is_predicted(name)


def is_target(name: str) -> bool:
    return _last_part(name) in _TARGETS


def is_document(name: str) -> bool:
    return _last_part(name) in _DOCUMENTS


def may_be_an_answer(name: str) -> bool:
    """Of a feature that holds no ids: a score, say, or a class as text."""
    return any(word.rstrip("s") in _OF_ANSWERS for word in roles.words_of(name))


def padding_mask_of(schema: Schema, name: str) -> Optional[str]:
    """The feature that is 0 where this one is padding. `X_position` is also 0 at the first token, so it is not."""
    masks = (one for one in schema.others.values() if one.role == roles.MASK and one.partner == name)
    return next((mask.name for mask in masks if not roles.is_position_ids(mask.name)), None)


def masked_positions(schema: Schema) -> Optional[str]:
    """The feature that lists the places which a masked LM must predict."""
    return next((name for name in schema.ids if roles.parse(name).usual == roles.POSITIONS_IN_RECORD), None)


def loss_masks_of(schema: Schema, *names: str) -> List[str]:
    return [one.name for one in schema.others.values() if one.role == roles.LOSS_MASK and one.partner in names]


def may_be_one_place_early(mask: str) -> bool:
    """Some trainers set `loss_mask` at the token that predicts, and others at the one that is predicted."""
    return roles.parse(mask).usual == "loss_mask"


def may_be_shifted_again(labels: str) -> bool:
    """A transformers model shifts `labels` itself, but takes `shift_labels` as they are."""
    return "shift" not in roles.words_of(labels)


def is_padded_with_zero(name: str) -> bool:
    """By the convention of tensor2tensor and SeqIO."""
    return roles.parse(name).plain in _PADDED_WITH_ZERO


def is_prompt(name: str) -> bool:
    return "prompt" in roles.words_of(name)


def is_reply(name: str) -> bool:
    """It is learned whole, after a prompt that is stored apart."""
    parts = roles.parse(name)
    return not roles.words_of(name).isdisjoint(_REPLIES) and len(parts.qualifiers) <= (parts.usual == "input_ids")


def may_be_model_output(name: str) -> bool:
    """A model that samples its tokens need not split words as its tokenizer would."""
    return not roles.words_of(name).isdisjoint(("completion", "response", "logprobs", "logps", "advantages", "reward"))


def is_of_packed_records(feature: Feature) -> bool:
    return feature.role == roles.LENGTHS or roles.is_of_packing(feature.name)


def is_of_seqio_cache(name: str) -> bool:
    """SeqIO keeps each text beside its ids, and appends the EOS only as it reads its cache."""
    return "pretokenized" in roles.words_of(name)


def answer_span(schema: Schema) -> List[str]:
    """The features that hold the first and the last place of an answer."""
    return sorted(filter(roles.is_answer_position, schema.ids), reverse=True)


def preference_pairs(schema: Schema) -> List[Tuple[str, str]]:
    tokens = [name for name, one in schema.ids.items() if one.role == roles.TOKEN and not is_prompt(name)]
    pairs = ((name, name.replace("chosen", "rejected")) for name in tokens if "chosen" in roles.words_of(name))
    return [pair for pair in pairs if pair[1] in tokens and pair[0] != pair[1]]


def grid_of(medium: str) -> str:
    """The feature that holds three sizes, in patches, for each image or video."""
    return f"{medium}_grid_thw"


def _last_part(name: str) -> str:
    return roles.parse(name).plain or name
